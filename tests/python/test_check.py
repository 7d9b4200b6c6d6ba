"""check(), assert_close() and capture()."""

import ctypes
import functools
import math
import os
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from programs import failed_checks, report
from torch_crossref import CheckFailed, InputError, assert_close, capture, check


def faults(kernel, *args, **options):
    with pytest.raises(CheckFailed) as caught:
        check(kernel, *args, dtypes=options.pop("dtypes", torch.float32), **options)
    return failed_checks(caught.value.report.failures)


def passes(kernel, *args, **options):
    summary = check(kernel, *args, **options).summary
    assert summary["pass"] > 50 and summary["skip"] <= summary["pass"] // 20, summary


def in_float32(function):
    @functools.wraps(function)
    def kernel(*args, **kwargs):
        wide = {name: value.float() if torch.is_tensor(value) else value for name, value in kwargs.items()}
        return function(**wide).to(next(iter(kwargs.values())).dtype)

    return kernel


def rms_norm(x, weight, eps=1e-6):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps) * weight).to(x.dtype)


def layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (F.silu, lambda x: x * torch.sigmoid(x)),
        (
            lambda x: F.gelu(x).where(x.isfinite(), x * (x > 0)),
            lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))),
        ),
        (in_float32(lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))), lambda x: F.gelu(x)),
        (lambda x: x.softmax(-1), lambda x: x.exp() / x.exp().sum(-1, keepdim=True)),
        (lambda x: F.softplus(x, threshold=50), lambda x: (1 + x.exp()).log()),
        (lambda x, weight: F.rms_norm(x, x.shape[-1:], weight, 1e-6), rms_norm),
        (in_float32(layer_norm), lambda x, weight, bias: F.layer_norm(x, x.shape[-1:], weight, bias)),
        (in_float32(lambda a, b: a @ b), lambda a, b: a @ b),
        (lambda x: (x.float().sum(-1), x.amax(-1)), lambda x: (x.float().sum(-1), x.amax(-1))),
    ],
)
def test_sound_kernels_pass_against_references_as_users_write_them(kernel, reference):
    passes(kernel, reference=reference)


def one_pass_variance(x):
    return x.square().mean(-1) - x.mean(-1).square()


@pytest.mark.parametrize(
    ("kernel", "reference", "found"),
    [
        (lambda x: F.gelu(x, approximate="tanh"), lambda x: F.gelu(x), "element"),
        (
            lambda x: x[:, : max(x.shape[1] // 256 * 256, min(x.shape[1], 256))].sum(-1),
            lambda x: x.sum(-1),
            "element",
        ),
        (
            lambda x: x.as_strided(x.shape, (x.shape[1] * (x.stride(0) != 0), 1 * (x.stride(1) != 0))) * 2,
            lambda x: x * 2,
            "element",
        ),
        (one_pass_variance, lambda x: x.var(-1, correction=0), "element"),
        (lambda x: x.where(x > 0, 0), lambda x: x.relu(), "nonfinite"),
        (lambda x: x.bfloat16().float() * 3, lambda x: x * 3, "rmse"),
        (lambda x: x.mul_(2).clone(), lambda x: x * 2, "mutation"),
        (lambda x: torch.empty_like(x), lambda x: x * 2, "memory"),
        (lambda x: (x * 2).half(), lambda x: x * 2, "dtype"),
        (lambda x: ctypes.string_at(0) if x.shape[0] == 7 else x * 2, lambda x: x * 2, "crash"),
    ],
)
def test_faulty_kernels_are_caught(kernel, reference, found):
    assert found in faults(kernel, reference=reference)


def test_a_reference_that_converts_to_float32_still_runs_in_float64():
    assert "element" in faults(
        lambda x: x.float().sin().double(),
        reference=lambda x: x.float().sin(),
        spec={"dtypes": ["float64"], "args": {"x": ["n"]}},
        dtypes=(),
    )


@pytest.mark.parametrize(
    "like", ["aten::_softmax", "torch.ops.aten._softmax.default", torch.ops.aten._softmax]
)
def test_like_takes_each_spelling_of_an_op(like):
    passes(lambda x, dim: torch.softmax(x, dim), like=like, dtypes="float32")


def test_a_function_may_give_only_the_first_results_of_its_model():
    def norm(x, weight, bias, eps):
        return F.layer_norm(x, x.shape[-1:], weight, bias, eps)

    passes(norm, like="aten::native_layer_norm", dtypes="float32", samples=["size/*", "layout/*"])
    assert "element" in faults(
        lambda x, weight, bias, eps: norm(x, weight, bias, 2 * eps), like="aten::native_layer_norm"
    )


def test_a_plain_function_is_held_to_strides_only_on_request():
    passes(lambda x: x.contiguous().tanh(), like=torch.tanh, dtypes="float32")
    assert "stride" in faults(lambda x: x.contiguous().tanh(), like=torch.tanh, strides=True)


def test_an_example_keeps_indices_valid_and_integers_fixed():
    example = (torch.randn(6, 11), torch.tensor([0, 10, 3, 3, 7, 1]), 2)
    passes(
        in_float32(lambda x, target, power: x.gather(1, target.long()[:, None]) ** power),
        reference=lambda x, target, power: x[range(6), target, None] ** power,
        example=example,
    )


def test_an_in_place_function_takes_a_reference_that_returns_the_new_value():
    passes(lambda x, y: x.add_(y), reference=lambda x, y: x + y, mutates="x")
    assert "element" in faults(lambda x, y: x.sub_(y), reference=lambda x, y: x + y, mutates="x")


def test_a_custom_op_is_held_to_its_fake_kernel():
    @torch.library.custom_op("check::softmax", mutates_args=())
    def softmax(x: torch.Tensor, dim: int) -> torch.Tensor:
        return torch.softmax(x, dim)

    assert "meta" in check(softmax, like="aten::_softmax", dtypes="float32").results[0]["skipped"]
    softmax.register_fake(lambda x, dim: torch.empty_like(x))
    assert "meta" in faults(softmax, like="aten::_softmax")
    softmax.register_fake(lambda x, dim: x.new_empty(x.shape))
    assert "meta" in check(softmax, like="aten::_softmax", dtypes="float32").results[0]["passed"]


def test_a_refusal_is_a_failure_until_it_is_named():
    def kernel(x):
        if not x.is_contiguous():
            raise ValueError("needs contiguous input")
        return x.tanh()

    assert faults(kernel, like=torch.tanh) == {"error"}
    assert check(kernel, like=torch.tanh, refuses="needs contiguous").summary["skip"] > 0


def test_a_reference_that_always_raises_is_no_pass():
    with pytest.raises(
        CheckFailed, match="(?s)the reference raises: .*ZeroDivisionError.*nothing was checked"
    ):
        check(lambda x: x * 2, reference=lambda x: 1 / 0, example=torch.ones(3, 4))


def test_a_failure_replays_from_its_file():
    def kernel(x):
        return x * 2 + (x.shape[0] == 7)

    failure = check(kernel, reference=lambda x: x * 2, raises=False).failures[0]
    path = failure["replay"].split('"')[1]
    assert check(kernel, reference=lambda x: x * 2, cases=path, raises=False).summary["fail"] == 1
    assert check(kernel, reference=kernel, cases=path).summary["pass"] == 1


def test_without_isolation_it_says_so_and_gives_the_settings_back():
    callers = []
    torch.set_num_threads(2)
    torch.set_default_dtype(torch.float64)
    try:
        result = check(lambda x: callers.append(os.getpid()) or x.tanh(), like=torch.tanh, isolate=False)
        assert (torch.get_num_threads(), torch.get_default_dtype()) == (2, torch.float64)
    finally:
        torch.set_default_dtype(torch.float32)
    assert set(callers) == {os.getpid()} and "ran in this process" in str(result)


def test_it_forks_after_a_parallel_op_and_keeps_workers_at_one_thread():
    torch.set_num_threads(2)
    torch.randn(1 << 22).exp()
    passes(lambda x: x.tanh() * torch.get_num_threads(), reference=lambda x: x.tanh(), dtypes="float16")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say what the function should equal"),
        ({"like": "aten::sofmax"}, "no op aten::sofmax"),
        ({"like": "aten::tanh", "dtypes": "flaot32"}, "did you mean 'float32'"),
        ({"reference": lambda x, k: x, "example": (torch.ones(2),)}, "no value for 'k'"),
        ({"reference": lambda x, k: x, "mutates": "y"}, "no parameter 'y'"),
        (
            {"spec": {"args": {"x": ["n +"], "k": 1}, "reference": "x * k"}},
            r"spec: args.x\[0\]: expected a number",
        ),
    ],
)
def test_bad_input_says_what_is_wrong(options, message):
    with pytest.raises(InputError, match=message):
        check(lambda x, k: x * k, **options)


def test_assert_close_follows_the_dtype():
    x = torch.randn(8, 1000, generator=torch.Generator().manual_seed(0))
    assert_close(x.half().exp(), x.half().double().exp())
    with pytest.raises(CheckFailed, match="noise units"):
        assert_close(x.half().float().exp(), x.double().exp())
    with pytest.raises(CheckFailed, match="shape"):
        assert_close(x[0], x.double())
    with pytest.raises(CheckFailed, match="nonfinite"):
        assert_close(x.where(x < 3, math.nan), x.double())


def test_assert_close_allows_for_cancellation_only_with_a_function():
    x = torch.tensor([1e4, 1e-3, -1e4])
    got = (x[0] + x[1]) + x[2]
    with pytest.raises(CheckFailed, match="element"):
        assert_close(got, x.double().sum())
    with pytest.raises(CheckFailed, match="nothing was checked: uninformative"):
        assert_close(got, torch.sum, x)
    y = torch.randn(64, 500, generator=torch.Generator().manual_seed(0)) + 100
    assert_close(y.var(1), lambda y, dim: y.var(dim), y, 1)
    with pytest.raises(CheckFailed, match="noise units"):
        assert_close(one_pass_variance(y + 4000), lambda y: y.var(1, correction=0), y + 4000)


def test_capture_keeps_real_values_and_the_backward_pass():
    @torch.library.custom_op("check::tanh", mutates_args=())
    def tanh(x: torch.Tensor) -> torch.Tensor:
        return x.tanh().where(x != 1234.5, 0)

    check(tanh, like="aten::tanh", dtypes="float32")
    model = torch.nn.Sequential(torch.nn.Linear(100, 60), torch.nn.LayerNorm(60))
    with capture("calls/all.jsonl") as calls:
        model(torch.randn(5, 100)).square().sum().backward()
        for _ in range(3):
            tanh(torch.full((70, 70), 1234.5))
    ops = [case["op"] for case in calls]
    assert "aten::native_layer_norm_backward" in ops and ops.count("check::tanh") == 2
    assert sum(calls.left_out.values()) == 1
    assert "element" in faults(tanh, like="aten::tanh", cases=calls)
    calls.save("addmm/cases.jsonl", "aten::addmm")
    assert len(list(Path("addmm").glob("*.safetensors"))) == 1
    assert report(0, "replay", "addmm/cases.jsonl")["summary"]["pass"] == 1
