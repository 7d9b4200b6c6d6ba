"""The rule for eager PyTorch, and rounding="once"."""

import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from programs import failed_checks, report
from torch_crossref import CheckFailed, InputError, assert_close, check

HALVES = [torch.bfloat16, torch.float16]


def randn(dtype, *shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def run(kernel, **options):
    options = {"dtypes": "bfloat16", "samples": "layout/*/contiguous", **options}
    return check(kernel, settings={"gradients": False}, raises=False, **options)


def rotary(x, cos, sin):
    a, b = x.chunk(2, -1)
    return x * cos + torch.cat((-b, a), -1) * sin


def fused_rotary(x, cos, sin):
    a, b = x.chunk(2, -1)
    return torch.addcmul(x * cos, torch.cat((-b, a), -1), sin)


def attention(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1, dtype=torch.float32).to(q.dtype) @ v


def flash_attention(q, k, v):
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return (weights.to(v.dtype).float() @ v.float() / weights.sum(-1, keepdim=True)).to(q.dtype)


def mlp(x, gate, up, down):
    return (F.silu(x @ gate / 8) * (x @ up / 8)) @ down


def layer_norm(x, weight, bias):
    return F.layer_norm(x.float(), x.shape[-1:]).to(x.dtype) * weight + bias


def in_float32(function):
    return lambda *args: function(*(each.float() for each in args)).to(args[0].dtype)


def half_sum(x):
    total = x[:, 0]
    for column in x.unbind(1)[1:]:
        total = total + column
    return total


def gelu_in_steps(x):
    return x * 0.5 * (1 + torch.erf(x / 2**0.5))


def gpt2_gelu(x):
    return 0.5 * x * (1 + torch.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)))


def bloom_gelu(x):
    return x * 0.5 * (1 + torch.tanh(0.79788456 * x * (1 + 0.044715 * x * x)))


def tanh_gelu(x):
    return F.gelu(x, approximate="tanh")


def gru(x, state, *weights):
    return torch.gru(x, state, weights, False, 1, 0.0, False, False, True)[0]


def distances(a, b):
    return torch.cdist(a, b, compute_mode="use_mm_for_euclid_dist")


GRU = [(64, 5, 8), (1, 64, 12), (36, 8), (36, 12)]
ROTARY = [(8, 128, 64), (128, 64), (128, 64)]
ATTENTION = [(2, 128, 64)] * 3
MLP = [(32, 64), (64, 96), (64, 96), (96, 64)]


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("kernel", "reference", "shapes"),
    [
        (rotary, rotary, ROTARY),
        (fused_rotary, rotary, ROTARY),
        (attention, attention, ATTENTION),
        (attention, F.scaled_dot_product_attention, ATTENTION),
        (flash_attention, in_float32(attention), ATTENTION),
        (mlp, mlp, MLP),
        (gelu_in_steps, F.gelu, [(4096,)]),
        (gpt2_gelu, tanh_gelu, [(4096,)]),
        (bloom_gelu, tanh_gelu, [(4096,)]),
        (lambda x, y: gpt2_gelu(x * 3) * y, lambda x, y: tanh_gelu(x * 3) * y, [(4096,)] * 2),
        (lambda a, b: (F.normalize(a) * F.normalize(b)).sum(1), F.cosine_similarity, [(4096, 3)] * 2),
        (gru, gru, GRU),
        (distances, distances, [(512, 2), (64, 2)]),
        (layer_norm, lambda x, w, b: F.layer_norm(x, x.shape[-1:], w, b), [(64, 256), (256,), (256,)]),
        (lambda x: (x * 20 / 30).tanh() * 30 - 20, lambda x: (x * 20 / 30).tanh() * 30 - 20, [(4096,)]),
    ],
)
def test_a_kernel_as_accurate_as_eager_pytorch_passes(kernel, reference, shapes, dtype):
    args = randn(dtype, *shapes)
    assert_close(kernel(*args), reference, *args)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("kernel", "reference", "shapes"),
    [
        (half_sum, lambda x: x.sum(1), [(8, 64, 512)]),
        (lambda x, w: half_sum(x * w), lambda x, w: (x * w).sum(1), [(8, 64, 512)] * 2),
        (lambda a, b: a @ b * 1.02, lambda a, b: a @ b, [(64, 64)] * 2),
        (lambda *args: mlp(*args) * 1.02, mlp, MLP),
        (lambda *args: attention(*args) * 1.05, attention, ATTENTION),
        (lambda *args: attention(*args) * 1.05, F.scaled_dot_product_attention, ATTENTION),
        (lambda x: F.gelu(x, approximate="tanh"), F.gelu, [(4096,)]),
        (lambda x, y: F.gelu(x, approximate="tanh") * y, lambda x, y: F.gelu(x) * y, [(4096,)] * 2),
        (gpt2_gelu, F.gelu, [(4096,)]),
        (F.gelu, tanh_gelu, [(4096,)]),
        (lambda a, b: F.cosine_similarity(a, b) * 1.05, F.cosine_similarity, [(4096, 3)] * 2),
        (lambda *args: gru(*args) * 1.05, gru, GRU),
        (rotary, in_float32(rotary), ROTARY),
    ],
)
def test_a_kernel_less_accurate_than_eager_pytorch_fails(kernel, reference, shapes, dtype):
    args = randn(dtype, *shapes)
    with pytest.raises(CheckFailed, match="noise units"):
        assert_close(kernel(*args), reference, *args)


@pytest.mark.parametrize("narrow", [torch.bfloat16, torch.float16])
def test_float32_may_pass_through_a_half_type_only_if_its_reference_does(narrow):
    def kernel(a, b):
        return a.to(narrow).float() @ b.to(narrow).float()

    args = randn(torch.float32, (64, 64), (64, 64))
    assert_close(kernel(*args), kernel, *args)
    with pytest.raises(CheckFailed, match="noise units"):
        assert_close(kernel(*args), torch.matmul, *args)


@pytest.mark.parametrize("wide", [torch.float32, torch.float64])
def test_positions_that_the_reference_keeps_wide_must_not_be_rounded(wide):
    def angles(x, dtype):
        return x * (torch.arange(len(x)).to(dtype)[:, None] @ torch.ones(1, 1).to(dtype)).cos().to(x.dtype)

    (x,) = randn(torch.bfloat16, (1000, 8))
    with pytest.raises(CheckFailed, match="noise units"):
        assert_close(angles(x, torch.bfloat16), lambda x: angles(x, wide), x)


def test_an_overflow_that_eager_pytorch_shares_is_no_excuse():
    def norm(x):
        return x * x.pow(2).mean(-1, keepdim=True).rsqrt()

    x = randn(torch.float16, (8, 64))[0] * 300
    with pytest.raises(CheckFailed, match="noise units"):
        assert_close(norm(x), norm, x)


def test_huge_scores_are_skipped_only_if_they_overflow_in_the_reference_too():
    def attend(x):
        return attention(x, x, x)

    options = {"spec": {"args": {"x": [64, 512]}}, "dtypes": "float16", "samples": "huge/*"}
    shared = run(attend, reference=attend, **options)
    assert shared.summary["skip"] > 0 and not shared.failures
    wide = run(attend, reference=lambda x: in_float32(attend)(x), **options)
    assert "nonfinite" in failed_checks(wide.failures)


def test_assert_close_takes_rounding_in_both_forms():
    args = randn(torch.bfloat16, *ROTARY)
    args[0][0] *= 4
    for expected in [(rotary, *args), (rotary(*(each.double() for each in args)),)]:
        assert_close(rotary(*args), *expected)
        assert_close(in_float32(rotary)(*args), *expected, rounding="once")
        for actual, rounding in [(rotary(*args), "once"), (rotary(*args) * 1.02, "eager")]:
            with pytest.raises(CheckFailed, match="noise units"):
                assert_close(actual, *expected, rounding=rounding)
    with pytest.raises(InputError, match="rounding: expected 'eager' or 'once', got 'twice'"):
        assert_close(args[0], args[0], rounding="twice")


def test_the_report_says_which_rule_a_kernel_met():
    spec = {"args": {"x": [64, 64], "cos": [64, 64], "sin": [64, 64]}}
    eager = run(rotary, reference=rotary, spec=spec)
    assert eager.passed and any(each.get("eager_only") for each in eager.results)
    tight = run(in_float32(rotary), reference=rotary, spec=spec)
    assert tight.passed and not any(each.get("eager_only") for each in tight.results)
    assert failed_checks(run(rotary, reference=rotary, spec=spec, rounding="once").failures) == {"element"}


def test_the_large_elements_of_a_pointwise_result_lend_no_noise_to_the_small():
    result = run(
        lambda x: F.gelu(x, approximate="tanh"), reference=lambda x: F.gelu(x), spec={"args": {"x": [4096]}}
    )
    assert failed_checks(result.failures) == {"element"}


def test_under_like_a_plain_function_may_write_a_fused_op_in_steps():
    def kernel(x, dim):
        weights = (x - x.amax(dim, keepdim=True)).exp()
        return weights / weights.sum(dim, keepdim=True)

    options = {"like": torch.softmax, "samples": ["*wide*", "*huge*", "*tail*"]}
    assert run(kernel, **options).passed
    assert "element" in failed_checks(run(kernel, **options, rounding="once").failures)


def test_under_like_a_plain_function_may_write_gelu_in_steps():
    def kernel(x, approximate="none"):
        return gpt2_gelu(x) if approximate == "tanh" else gelu_in_steps(x)

    assert run(kernel, like="aten::gelu").passed
    assert not run(lambda x, approximate="none": gpt2_gelu(x), like="aten::gelu").passed


@pytest.mark.parametrize(("terms", "is_sound"), [(4, True), (64, False)])
def test_rounds_intermediate_excuses_a_step_but_no_whole_sum(terms, is_sound):
    spec = {"args": {"x": [8, terms, 512]}, "reduces": terms, "rounds_intermediate": "one rounding"}
    assert run(half_sum, reference=lambda x: x.sum(1), spec=spec).passed == is_sound


def test_index_add_may_not_stall_in_bfloat16():
    def tensor(dtype, size, value):
        return {"dtype": dtype, "sizes": [size], "fill": {"kind": "values", "values": [value]}}

    args = {
        "self": tensor("bfloat16", 1, 0),
        "dim": 0,
        "index": tensor("int64", 4096, 0),
        "source": tensor("bfloat16", 4096, 1),
    }
    Path("case.json").write_text(json.dumps({"format": 1, "op": "index_add", "args": args}))
    (result,) = report(1, "replay", "case.json", "--no-expect")["results"]
    assert "got 256, want 4096" in result["failures"][0]["message"]


@pytest.mark.parametrize(
    ("kernel", "found"),
    [
        (lambda x: x.float().logsumexp(-1), set()),
        (lambda x: x.logsumexp(-1).float(), set()),
        (lambda x: x.float().logsumexp(-1) * 1.05, {"element"}),
        (lambda x: x.double().logsumexp(-1), {"dtype"}),
    ],
)
def test_a_float32_loss_from_half_logits_is_right(kernel, found):
    result = run(kernel, reference=lambda x: x.logsumexp(-1), spec={"args": {"x": [6, 50]}})
    assert failed_checks(result.failures) == found


def test_float32_is_right_under_like_but_not_against_a_stated_dtype():
    assert run(lambda x, dim: x.float().logsumexp(dim), like=torch.logsumexp, samples="layout/5x40/*").passed
    assert failed_checks(run(lambda x: x.float() * 2, reference=lambda x: x * 2).failures) == {"dtype"}
    spec = {"args": {"x": [6, 50]}, "returns": [{"dtype": "bfloat16"}], "reference": "x.sum(-1)"}
    assert failed_checks(run(lambda x: x.float().sum(-1), spec=spec).failures) == {"dtype"}


def test_float32_may_flush_a_step():
    x = torch.linspace(-95, -85, 200)
    assert_close(F.silu(x) * 100, lambda x: F.silu(x) * 100, x)


def test_a_quantiser_may_round_where_its_reference_does():
    def quantise(x):
        return (x / (x.abs().amax(-1, keepdim=True) / 127)).round().clamp(-127, 127).to(torch.int8)

    def reference(x):
        return quantise(x.float())

    spec = {"args": {"x": [32, 64]}}
    assert run(quantise, reference=quantise, spec=spec).passed
    assert not run(quantise, reference=reference, spec=spec).passed


@pytest.mark.parametrize("then", [lambda x: x, lambda x: x @ x.new_ones(64, 16).triu()])
def test_a_value_that_is_quantised_on_the_way_may_take_either_side_of_a_boundary(then):
    def quantised(step):
        def function(x):
            scale = x.float().abs().amax(-1, keepdim=True) / 127
            return then(step(x.float(), scale) * scale).to(x.dtype)

        return function

    (x,) = randn(torch.bfloat16, (512, 64))
    reference = quantised(lambda x, scale: (x / scale).round())
    assert_close(quantised(lambda x, scale: (x * (1 / scale)).round())(x), reference, x, rounding="once")
    with pytest.raises(CheckFailed, match="noise units"):
        assert_close(quantised(lambda x, scale: (x / scale).trunc())(x), reference, x)
