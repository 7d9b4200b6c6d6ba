"""What varies although the example does not show it: integers, words, flags and optional tensors."""

import math
from typing import Literal

import pytest
import torch
import torch.nn.functional as F
from torch_crossref import check

ARGUMENTS = {"samples": ["example/*", "argument/*"]}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def run(kernel, reference, *example, **options):
    options = {"dtypes": "float32", **options}
    return check(kernel, reference, example=example, raises=False, args=["-j1"], **options)


def tells_apart(sound, faulty, reference, *example, **options):
    result = run(sound, reference, *example, **options)
    assert result.passed and result.summary["skip"] <= result.summary["pass"] // 10, str(result)
    failed = {each["sample"] for each in run(faulty, reference, *example, **options).failures}
    assert failed and "example/0" not in failed


def test_timesteps_are_positions():
    def reference(t):
        return (t[:, None].float() / 10000 ** (torch.arange(32) / 32)).sin()

    def sound(t):
        return (t[:, None].float() * torch.exp(-math.log(10000) * torch.arange(32) / 32)).sin()

    tells_apart(sound, lambda t: sound(t.half()), reference, torch.randint(1000, (5,)), dtypes=())


def test_integers_that_give_integers_get_their_extremes():
    x = torch.randint(100, (5, 9))
    tells_apart(lambda x: x >> 1, lambda x: x.int().long() >> 1, lambda x: x // 2, x, dtypes=())


def test_ids_that_are_counted_stay_below_the_number_of_bins():
    def reference(ids, bins):
        return torch.bincount(ids.flatten(), minlength=bins)

    def sound(ids, bins):
        return F.one_hot(ids.flatten(), bins).sum(0)

    ids = torch.randint(8, (20, 2))
    tells_apart(sound, lambda ids, bins: sound(ids % 8, bins), reference, ids, 8, dtypes=())


def test_ids_are_not_negative_where_the_reference_refuses_that():
    def count(ids):
        return torch.bincount(ids)

    assert run(count, count, torch.randint(8, (20,)), dtypes=()).passed


def test_offsets_that_are_all_zero_vary():
    def reference(x, offsets):
        return x * ((torch.arange(x.shape[1]) + offsets[:, None]) * 0.01).cos()

    example = torch.randn(3, 7), torch.zeros(3, dtype=torch.long)
    tells_apart(reference, lambda x, offsets: reference(x, offsets[:1]), reference, *example)


def test_a_mask_that_is_all_zero_gets_ones_and_nothing_larger():
    tells_apart(
        lambda x, drop: x * (drop == 0),
        lambda x, drop: x.clone(),
        lambda x, drop: x * (1 - drop),
        torch.randn(3, 7),
        torch.zeros(3, 7, dtype=torch.long),
    )


def test_a_flag_varies_against_a_builtin():
    attention = F.scaled_dot_product_attention

    def sound(query, key, value, dropout_p=0.0, is_causal=False, scale=None, block=64):
        return attention(query, key, value, None, dropout_p, is_causal, scale=scale)

    def faulty(query, key, value, is_causal=False):
        return attention(query, key, value)

    tells_apart(sound, faulty, attention, torch.randn(2, 9, 16), *torch.randn(2, 2, 11, 16), **ARGUMENTS)


def test_a_flag_varies_against_a_reference_with_kwargs():
    def reference(x, other=False, **kwargs):
        return x * (2 if kwargs.get("twice") else 1) + other

    sound, faulty = (lambda x, twice=False: x * (1 + twice)), (lambda x, twice=False: x * 1)
    tells_apart(sound, faulty, reference, torch.randn(4, 9), **ARGUMENTS)


def test_a_default_that_is_not_the_references_is_not_passed_to_it():
    def kernel(x, eps=1e-8):
        return F.normalize(x, eps=eps)

    result = run(kernel, lambda x, **kwargs: F.normalize(x, **kwargs), torch.randn(4, 9), samples="example/*")
    assert "left at their defaults: eps" in str(result)


def test_what_a_kernels_kwargs_did_not_get_is_reported():
    result = run(lambda x, **kwargs: x * 2, lambda x, factor=2: x * factor, torch.randn(4, 9))
    assert result.passed and "left at their defaults: factor" in str(result)


def test_the_keys_of_a_dict_are_tried():
    table = {"silu": F.silu, "tanh": torch.tanh, "relu2": lambda x: x.relu() ** 2}

    def reference(x, activation="silu"):
        return table[activation](x)

    def faulty(x, activation="silu"):
        return (table | {"relu2": F.relu})[activation](x)

    tells_apart(reference, faulty, reference, torch.randn(4, 9), **ARGUMENTS)


def test_the_words_of_a_literal_are_tried_and_no_others():
    def reference(x, mode="silu"):
        return F.silu(x) if mode == "silu" else x.tanh()

    def sound(x, mode: Literal["silu", "float"] = "silu"):
        return {"silu": F.silu, "float": torch.tanh}[mode](x)

    def faulty(x, mode: "Literal['silu', 'float']" = "silu"):
        return F.silu(x)

    tells_apart(sound, faulty, reference, torch.randn(4, 9), **ARGUMENTS)


@pytest.mark.parametrize("given", [[(2, 2)], []])
def test_equal_items_of_a_tuple_come_to_differ(given):
    def reference(x, stride=(1, 1)):
        return F.avg_pool2d(x, 2, () + stride)

    def faulty(x, stride=(1, 1)):
        return F.avg_pool2d(x, 2, stride[0])

    tells_apart(reference, faulty, reference, torch.randn(3, 9, 10), *given, **ARGUMENTS)


def test_an_integer_gets_large_values():
    def top(x, k):
        return x.topk(k).values

    def unsorted(x, k):
        return torch.cat([top(x, k)[:, :8], top(x, k)[:, 8:].flip(-1)], -1)

    def corrected(m, step):
        return m / (1 - 0.999**step)

    tells_apart(top, unsorted, top, torch.randn(7, 64), 2, **ARGUMENTS)
    tells_apart(
        corrected, lambda m, step: corrected(m, step % 256), corrected, torch.randn(40), 3, **ARGUMENTS
    )


def test_a_large_integer_meets_a_longer_row():
    def least_kept(x, k):
        return x.sort(descending=True).values[:, min(k, x.shape[1]) - 1]

    def capped(x, k):
        return least_kept(x, min(k, 256))

    tells_apart(least_kept, capped, least_kept, torch.randn(4, 50), 5, **ARGUMENTS)


def test_a_convolutions_samples_stay_within_the_budget():
    def kernel(x, weight, padding):
        windows = math.prod(x.shape[dim] + 2 * padding - weight.shape[dim] + 1 for dim in (2, 3))
        assert len(x) * windows * weight[0].numel() < 2e7
        return F.conv2d(x, weight, padding=padding)

    example = torch.randn(2, 4, 9, 11), torch.randn(6, 4, 3, 3), 1
    samples = ["size/*", "argument/*", "layout/aligned/contiguous"]
    assert run(kernel, F.conv2d, *example, samples=samples).passed


def test_a_loop_over_a_size_counts_as_work():
    def reference(x, taps):
        return sum(x.roll(i, -1) * taps[:, i, None] for i in range(taps.shape[1]))

    def kernel(x, taps):
        assert x.numel() * taps.shape[1] < 1e7
        return reference(x, taps)

    options = {"samples": "size/all_past*", "settings": {"gradients": False}}
    assert run(kernel, reference, torch.randn(2, 6, 9), torch.randn(6, 4), **options).passed


def test_the_attention_within_a_fused_layer_counts_as_work():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, dropout=0.0, batch_first=True).eval()
    result = run(layer, layer, torch.randn(2, 5, 16), samples="size/*", settings={"gradients": False})
    assert result.passed and not result.summary["skip"], str(result)


def test_a_bias_that_the_example_omits_is_passed():
    def reference(x, w, bias=None):
        return F.linear(x, w, bias).relu()

    def faulty(x, w, bias=None):
        return F.linear(x, w).relu() + (0 if bias is None else bias)

    samples = ["example/*", "absent/*", "layout/usual/*"]
    tells_apart(reference, faulty, reference, torch.randn(6, 20), torch.randn(12, 20), samples=samples)


def test_class_weights_are_positive_and_of_the_dtype_that_the_reference_needs():
    def reference(x, target, weight=None):
        return F.cross_entropy(x.float(), target, weight)

    def faulty(x, target, weight=None):
        return F.cross_entropy(x.float(), target, weight, reduction="sum") / (target != -100).sum()

    options = {"dtypes": "bfloat16", "samples": ["example/*", "size/*"]}
    tells_apart(reference, faulty, reference, torch.randn(6, 50), torch.randint(50, (6,)), **options)


def test_a_norm_gets_its_weight_and_its_residual():
    def reference(x, weight=None, residual=None):
        x = x if residual is None else x + residual
        return x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * (1 if weight is None else weight)

    for faulty in (
        lambda x, weight=None, residual=None: reference(x, weight),
        lambda x, weight=None, residual=None: reference(x, None, residual),
    ):
        tells_apart(reference, faulty, reference, torch.randn(4, 9), samples=["example/*", "layout/usual/*"])


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x, bias=None: (x if bias is None else x + bias).softmax(-1), "bias"),
        (lambda x, weight=None: (x.square() * (1 if weight is None else weight)).mean(), "weight"),
        (lambda x, residual=None: x * 2 if residual is None else residual.add_(x) * 2, "residual"),
        (lambda x, gamma=None: x * (2 if gamma is None else gamma) / x.square().sum().sqrt(), "gamma"),
    ],
)
def test_a_tensor_that_would_be_a_guess_is_not_passed(function, name):
    result = run(function, function, torch.randn(4, 9), samples="example/*")
    assert f"left at their defaults: {name}" in str(result)


def test_the_report_names_the_mode_that_was_not_checked():
    def report(module):
        return str(run(module, module, torch.randn(9, 6), samples="example/*"))

    assert "Not covered: the module in training mode" in report(torch.nn.BatchNorm1d(6).eval())
    assert "the module in" not in report(torch.nn.Sequential(torch.nn.Linear(6, 4), torch.nn.Dropout(0)))


def test_the_report_names_sizes_that_only_the_example_made_equal():
    def scores(q, k):
        return q @ k.T

    line = "Not covered: calls with q.shape[0] != k.shape[0]."
    assert line in str(run(scores, scores, *torch.randn(2, 4, 9), samples="example/*"))
    assert "calls with" not in str(
        run(scores, scores, torch.randn(4, 9), torch.randn(5, 9), samples="example/*")
    )


def test_a_dim_that_is_a_size_varies_as_one():
    def reference(t, dim):
        return F.pad((t[:, None] / (1 + torch.arange(dim // 2 * 2))).sin(), (0, dim % 2))

    def faulty(t, dim):
        return reference(t, dim).roll(dim % 2, -1)

    tells_apart(reference, faulty, reference, torch.randn(5), 32, **ARGUMENTS)


def test_a_builtin_gets_its_arguments_by_name_where_one_is_left_out():
    def sound(x, weight, stride):
        return F.conv1d(x, weight, stride=stride)

    def faulty(x, weight, stride):
        return sound(x, weight, min(stride, 2))

    tells_apart(sound, faulty, F.conv1d, torch.randn(2, 4, 19), torch.randn(6, 4, 3), 2, **ARGUMENTS)


@pytest.mark.parametrize("held", [lambda weight: weight, torch.Tensor.detach])
def test_what_pytorch_takes_for_a_constant_needs_no_gradient(held):
    def sound(x, target, weight):
        return F.nll_loss(x.log_softmax(-1) * held(weight), target, reduction="sum")

    def reference(x, target, weight):
        return F.cross_entropy(x, target, weight, reduction="sum")

    def faulty(x, target, weight):
        return sound(x.detach() + (x - x.detach()) * 1.05, target, weight)

    example = torch.randn(6, 11), torch.randint(11, (6,)), torch.rand(11)
    options = {"samples": ["example/*", "layout/usual/*"]}
    result = run(sound, reference, *example, **options)
    assert result.passed and all("gradient" in each["passed"] for each in result.results), str(result)
    assert not run(faulty, reference, *example, **options).passed


def test_a_frozen_parameter_needs_no_gradient():
    frozen = torch.nn.LayerNorm(9).requires_grad_(False)
    result = run(frozen, torch.nn.LayerNorm(9), torch.randn(4, 9), samples="example/*")
    assert result.passed and "the gradients of weight, bias, which the kernel does not train" in str(result)


@pytest.mark.parametrize("sizes", [(16, 256, 512), (8, 128, 300), (4, 512, 512), (8, 64, 128)])
def test_block_scales_follow_the_sizes_that_they_divide(sizes):
    def reference(a, a_s, b, b_s):
        (n, k), b_s = b.shape, b_s.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return (a.float() * a_s.repeat_interleave(128, 1)[:, :k]) @ (b.float() * b_s[:n, :k]).T

    def by_blocks(a, a_s, b, b_s, blocks=lambda k: -(-k // 128)):
        (n, k), result = b.shape, torch.zeros(len(a), len(b), dtype=torch.float64)
        assert a_s.shape[1] == -(-k // 128) and b_s.shape == (-(-n // 128), a_s.shape[1])
        for i in range(blocks(k)):
            part = a[:, 128 * i : 128 * i + 128].double() @ b[:, 128 * i : 128 * i + 128].double().T
            result += part * a_s[:, i, None] * b_s[torch.arange(n) // 128, i]
        return result.float()

    m, n, k = sizes
    a, b = (torch.randn(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    example = (a, torch.rand(m, -(-k // 128)) + 0.5, b, torch.rand(-(-n // 128), -(-k // 128)) + 0.5)
    options = {"example": example, "samples": ["example/*", "size/*"], "raises": False, "args": ["-j1"]}
    result = check(by_blocks, reference, **options)
    assert result.passed and result.summary["pass"] > 30, str(result)
    whole_blocks = check(lambda *args: by_blocks(*args, lambda k: k // 128), reference, **options)
    assert any(each["sample"].startswith("size/") for each in whole_blocks.failures)
