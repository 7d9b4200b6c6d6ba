"""like= with the functions of torch.nn.functional, whose names and spellings are not ATen's."""

import pytest
import torch
import torch.nn.functional as F
from torch_crossref import InputError, check

QUICK = {"dtypes": "float32", "raises": False, "args": ["-j", "1"]}


def row_losses(logits, labels, ignore_index=-100):
    kept = labels != ignore_index
    x = logits.float()
    return torch.where(kept, x.logsumexp(-1) - x.gather(1, (labels * kept)[:, None])[:, 0], 0)


def loss(logits, labels, ignore_index=-100, reduction="mean", label_smoothing=0.0):
    kept = labels != ignore_index
    losses = row_losses(logits, labels, ignore_index)
    if label_smoothing:
        even = -logits.float().log_softmax(-1).mean(-1)
        losses = (1 - label_smoothing) * losses + label_smoothing * torch.where(kept, even, 0)
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / kept.sum().clamp(min=1)}[reduction]


class GradientOfIgnoredRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, labels):
        ctx.save_for_backward(logits, labels)
        return row_losses(logits, labels)

    @staticmethod
    def backward(ctx, grad):
        logits, labels = ctx.saved_tensors
        return (logits.softmax(-1) - F.one_hot(labels.clamp(min=0), logits.shape[1])) * grad[:, None], None


@pytest.mark.parametrize("kernel", [loss, row_losses])
def test_a_sound_cross_entropy_passes(kernel):
    report = check(kernel, like=F.cross_entropy, **QUICK | {"dtypes": ["float32", "bfloat16"]})
    assert report.passed and report.summary["pass"] > 50, report


@pytest.mark.parametrize(
    ("kernel", "samples"),
    [
        (lambda logits, labels: row_losses(logits, labels).mean(), "ignore/*"),
        (lambda logits, labels, ignore_index=-100: loss(logits, labels.clamp(min=-1), -1), "ignore/*"),
        (lambda logits, labels, reduction="mean": loss(logits, labels, reduction="sum"), "size/*"),
        (lambda logits, labels, label_smoothing=0.0: loss(logits, labels), "smoothing/*"),
        (lambda logits, labels: loss(logits[:, :65536], labels % 65536), "vocabulary/*"),
        (lambda logits, labels: GradientOfIgnoredRows.apply(logits, labels), "layout/*"),
    ],
)
def test_a_faulty_cross_entropy_fails(kernel, samples):
    summary = check(kernel, like=F.cross_entropy, samples=samples, **QUICK).summary
    assert summary["fail"] > 0, summary


@pytest.mark.parametrize(
    ("function", "kernel"),
    [
        (F.nll_loss, lambda x, target, reduction="mean": F.nll_loss(x, target, reduction=reduction)),
        (F.mse_loss, lambda x, y, reduction="mean": F.mse_loss(x, y, reduction=reduction)),
        (F.mse_loss, lambda x, y: (x - y) ** 2),
        (F.logsigmoid, lambda x: F.logsigmoid(x)),
        (F.embedding, lambda ids, table: table[ids]),
        (
            F.unfold,
            lambda x, kernel_size, dilation, padding, stride: F.unfold(
                x, kernel_size, dilation, padding, stride
            ),
        ),
    ],
)
def test_a_function_finds_its_op(function, kernel):
    report = check(kernel, like=function, samples="layout/*contiguous", **QUICK)
    assert report.passed and "like aten::" in str(report), report


def test_a_value_for_an_argument_that_the_op_lacks_is_checked():
    with pytest.raises(InputError, match="got 'redution=none'"):
        check("aten::add.Tensor", like="aten::mse_loss(redution=none)", **QUICK)
