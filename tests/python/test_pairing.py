"""Which parameter of a kernel goes with which of its reference, or of the op that it is like."""

import pytest
import torch
import torch.nn.functional as F
from torch_crossref import check

QUICK = {"dtypes": "float32", "raises": False, "args": ["-j1"]}
ROWS = torch.linspace(-2, 2, 12).reshape(3, 4)
INDICES = torch.tensor([2, 0, 1])


@pytest.mark.parametrize(
    ("kernel", "reference", "example"),
    [
        (
            lambda labels, logits: logits.gather(1, labels[:, None].long()),
            lambda x, target: x.gather(1, target[:, None].long()),
            (INDICES, ROWS),
        ),
        (lambda ids, rows: rows[ids], lambda x, indices: x[indices], (INDICES, ROWS)),
        (lambda mu, y: y - mu, lambda x, mean: x - mean, (ROWS, ROWS.flip(0))),
        (lambda beta, y: y - beta, lambda x, bias: x - bias, (ROWS, ROWS.flip(0))),
    ],
    ids=["labels", "ids", "mu", "beta"],
)
def test_a_synonym_pairs_with_a_reference_in_another_order(kernel, reference, example):
    report = check(kernel, reference, example=example, samples="example*", **QUICK)
    assert report.passed, report


def test_tokens_are_not_taken_for_indices_between_two_functions():
    def kernel(tokens, order):
        return tokens[order]

    report = check(kernel, lambda x, ids: x[ids], example=(ROWS, INDICES), samples="example*", **QUICK)
    assert report.passed, report


def test_a_parameter_with_a_default_is_passed_if_the_op_has_a_synonym_of_it():
    options = {"like": "aten::_softmax", "samples": "layout/*contiguous", **QUICK}
    report = check(lambda x, axes=-1: x.softmax(axes), **options)
    assert report.passed and "axes as dim" in str(report), report


@pytest.mark.parametrize(
    ("kernel", "like", "pairs"),
    [
        (lambda a, b: F.linear(a, b), "aten::linear", "a as input, b as weight"),
        (lambda tokens, table: table[tokens], "aten::embedding", "table as weight, tokens as indices"),
    ],
)
def test_an_ambiguous_name_pairs_with_an_op_as_users_mean_it(kernel, like, pairs):
    report = check(kernel, like=like, samples="layout/*contiguous", **QUICK)
    assert report.passed and pairs in str(report), report
