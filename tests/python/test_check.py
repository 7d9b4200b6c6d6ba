"""check(), assert_close() and capture()."""

import ctypes
import functools
import math
import os
import subprocess
import sys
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


def test_a_plain_function_is_held_to_more_than_values_only_on_request():
    passes(lambda x: x.contiguous(), lambda x: x + 0)
    passes(lambda a, b: torch.mm(a, b.to(a.dtype)), like=torch.mm, dtypes="float32")
    assert faults(lambda a, b: torch.mm(a, b.to(a.dtype)), like=torch.mm, strict=True) == {"error"}
    passes(lambda x: x.contiguous().tanh(), like=torch.tanh, dtypes="float32")
    assert "stride" in faults(lambda x: x.contiguous().tanh(), like=torch.tanh, strict=True)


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


def test_a_fake_kernel_with_a_size_that_the_data_decides_is_checked():
    @torch.library.custom_op("check::nonzero", mutates_args=())
    def nonzero(x: torch.Tensor) -> torch.Tensor:
        return x.nonzero().contiguous()

    def fake(x, dtype=torch.int64):
        return x.new_empty((torch.library.get_ctx().new_dynamic_size(), x.dim()), dtype=dtype)

    nonzero.register_fake(fake)
    assert all("meta" in each["passed"] for each in check(nonzero, like="nonzero", dtypes="float32").results)
    nonzero.register_fake(lambda x: fake(x, torch.int32))
    assert faults(nonzero, like="nonzero") == {"meta"}


def test_a_refusal_is_a_failure_until_it_is_named():
    def kernel(x):
        if not x.is_contiguous():
            raise ValueError("needs contiguous input")
        return x.tanh()

    assert faults(kernel, like=torch.tanh) == {"error"}
    assert check(kernel, like=torch.tanh, refuses="needs contiguous").summary["skip"] > 0


def test_a_reference_that_takes_few_samples_or_does_nothing_is_refused():
    with pytest.raises(InputError, match=r"usual sizes \(x \[37\]\), the reference raises"):
        check(lambda x: x, lambda x: x.view(2, -1).flatten(), spec={"args": {"x": ["n"]}})
    with pytest.raises(InputError, match="returns nothing and changes no argument"):
        check(lambda x: None, lambda x: None, mutates="x")


def swiglu(x):
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def test_the_reference_shows_which_sizes_are_even_tied_or_fixed():
    def even_only(x):
        assert x.shape[-1] % 2 == 0
        return swiglu(x)

    passes(even_only, swiglu, dtypes="float32")
    assert faults(lambda x: swiglu(x).nan_to_num(), swiglu) == {"nonfinite"}
    result = check(
        rotate,
        rotate,
        example=(torch.ones(2, 3, 5, 16), torch.ones(5, 8), torch.ones(5, 8)),
        dtypes="float32",
    )
    assert result.summary["skip"] == 0 and "x[s0, s1, s2, 2 * s4]" in str(result)
    norm = torch.nn.LayerNorm(768)
    passes(norm, norm, example=torch.ones(4, 768))
    assert "element" in faults(
        lambda x: (x - x.mean(-1, keepdim=True)) / (one_pass_variance(x)[:, None] + 1e-5).sqrt(),
        norm,
        example=torch.ones(4, 768),
    )


def test_the_reference_gets_an_argument_that_it_names_otherwise():
    def reference(x, weight, epsilon=1e-6):
        return rms_norm(x, weight, epsilon)

    example = (torch.ones(4, 9), torch.ones(9), 1e-2)
    passes(rms_norm, reference, example=example)
    assert "element" in faults(lambda x, weight, eps: rms_norm(x, weight), reference, example=example)
    assert "element" in faults(
        lambda x, weight, eps=1e-6: rms_norm(x, weight), reference, samples="argument/*"
    )
    unshared = check(rms_norm, lambda x, weight: reference(x, weight), dtypes="float32", samples="layout/*")
    assert "left at their defaults: eps" in str(unshared)


def test_an_output_that_comes_first_is_not_the_references_input():
    passes(lambda out, x: out.copy_(F.silu(x)), F.silu, mutates="out", example=(torch.ones(3, 9),) * 2)
    assert faults(lambda out, x: out.copy_(F.silu(out)), lambda t: t * t.sigmoid(), mutates="out")


def test_a_function_may_both_write_and_return():
    passes(lambda x, total: (x * 2, total.add_(x)), lambda x, total: (x * 2, total + x), mutates="total")
    assert "element" in faults(
        lambda x, total: (x * 2, total.sub_(x)), lambda x, total: (x * 2, total + x), mutates="total"
    )


def test_a_sort_may_order_equal_elements_in_any_way():
    def top(x, shift=0):
        values, places = x.flip(-1).softmax(-1).sort(stable=True, descending=True)
        return values[:, :2], (x.shape[-1] - 1 - places[:, :2] + shift)

    spec = {"sizes": {"n": {"min": 2, "max": 300}}, "args": {"x": {"sizes": ["m", "n"], "finite": True}}}
    passes(top, lambda x: x.softmax(-1).topk(2), spec=spec, dtypes="float32")
    assert faults(lambda x: top(x, 1), lambda x: x.softmax(-1).topk(2), spec=spec, samples="layout/*") == {
        "element"
    }


def test_a_dtype_that_is_asked_for_is_sampled():
    passes(lambda x: x * 2, "x + x", dtypes=["float64", torch.int32])


def test_the_captured_calls_of_its_model_go_to_the_kernel_and_no_others():
    with capture("calls.jsonl"):
        F.gelu(torch.randn(5, 8) @ torch.randn(8, 9))
    assert check(lambda x: F.gelu(x), like="aten::gelu", cases="calls.jsonl").summary["pass"] == 1
    assert "element" in faults(lambda x: x * 0, like="aten::gelu", cases="calls.jsonl", dtypes=())
    with pytest.raises(InputError, match="no case of python::function"):
        check(lambda x: x * 0, lambda x: x + 1, cases="calls.jsonl")


def test_capture_finds_the_ops_that_are_meant_or_says_why_not():
    with capture(ops=["aten::add", F.gelu]) as calls:
        F.gelu(torch.ones(2) + 1).exp()
    assert [case["op"] for case in calls] == ["aten::add.Tensor", "aten::gelu"]
    for op, message in [("aten::geul", "no op aten::geul"), (F.linear, "only calls other ops")]:
        with pytest.raises(InputError, match=message), capture(ops=op):
            pass


def test_assert_close_does_not_loosen_with_the_size_of_a_pointwise_result():
    x = torch.randn(1 << 20, generator=torch.Generator().manual_seed(0))
    assert_close({"y": F.gelu(x), "unused": None}, {"unused": None, "y": F.gelu(x.double())})
    assert_close(F.gelu(x), F.gelu, x)
    for actual, *expected in [
        (x.half().float(), x.double()),
        (x.exp() * 1.00001, torch.exp, x),
        (torch.ones(1), torch.log, torch.zeros(1)),
    ]:
        with pytest.raises(CheckFailed):
            assert_close(actual, *expected)


def test_assert_close_pairs_tensors_by_their_places():
    x = torch.ones(3)
    assert_close(x, (x.double(),))
    for actual, expected in [
        ({"a": x}, {"b": x}),
        ((x, None), (None, x)),
        ((x, None), lambda: (None, x)),
        (None, None),
    ]:
        with pytest.raises(CheckFailed, match="got . tensors"):
            assert_close(actual, expected)


def test_assert_close_passes_on_what_its_reference_raises():
    x = torch.ones(3)
    with pytest.raises(KeyError, match="scale"):
        assert_close(x, lambda x: x * {}["scale"], x)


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


PRECISIONS = """
import torch, torch_crossref
b = torch.backends
places = [b, b.cudnn, b.mkldnn, b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul, b.mkldnn.conv]

def state():
    def older(ask):
        try:
            return ask()
        except RuntimeError:
            return "raises"
    asks = torch.get_float32_matmul_precision, lambda: b.cudnn.allow_tf32, lambda: b.cuda.matmul.allow_tf32
    return [each.fp32_precision for each in places], *map(older, asks), b.cuda.matmul.allow_fp16_accumulation

def with_inheritance():
    own, b.fp32_precision = b.fp32_precision, "ieee"
    inherited = state()
    b.fp32_precision = own
    return state(), inherited

for change in (
    "",
    "b.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('medium'); b.cuda.matmul.allow_fp16_accumulation = True",
):
    exec(change)
    before, seen = with_inheritance(), []
    kernel = lambda x: seen.append(state()) or -x
    torch_crossref.check(kernel, like="neg", samples="size/scalar", isolate=False)
    assert with_inheritance() == before, change
    precisions, *older = seen[0]
    assert precisions[3:] == ["ieee"] * 5 and older == ["highest", False, False, False], (change, seen[0])
"""


def test_float32_has_its_full_precision_and_the_callers_choices_come_back_exactly():
    subprocess.run([sys.executable, "-c", PRECISIONS], check=True)


def test_it_forks_after_a_parallel_op_and_keeps_workers_at_one_thread():
    torch.set_num_threads(2)
    torch.randn(1 << 22).exp()
    passes(lambda x: x.tanh() * torch.get_num_threads(), reference=lambda x: x.tanh(), dtypes="float16")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spec": {"args": ["x"]}}, 'an object "args"'),
        ({"reference": torch.ones(2)}, "expected a callable"),
        ({"reference": torch.mul, "example": 3}, "example: expected a tuple"),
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


def decode(write, positions, **options):
    cache = torch.zeros(1, 2, 1024, 4)
    with capture(ops=write, **options) as calls:
        for position in positions:
            write(cache, 2, torch.tensor([position]), torch.ones(1, 2, 1, 4))
    return calls


def test_capture_keeps_a_late_decode_step():
    @torch.library.custom_op("check::write", mutates_args=())
    def write(self: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        return self.index_copy(dim, torch.where(index == 20, 19, index), source)

    calls = decode(write, [position for position in range(16, 24) for _ in range(3)])
    assert len(calls) == 16
    assert calls.left_out == {"it repeats an earlier call's sizes and arguments": 8}
    assert check(write, like="aten::index_copy", cases=calls, raises=False).summary["fail"] == 2


def test_capture_thins_out_a_long_generation_and_says_so():
    calls = decode(torch.ops.aten.index_copy, range(1000))
    kept = [case["args"]["index"]["values"][0] for case in calls]
    assert kept[:128] == list(range(128)) and kept[-1] > 990 and len(kept) < 128 * 3
    assert {position % 16 for position in kept if position > 500} == set(range(16))
    (line,) = calls.not_covered
    assert line.startswith(f"{1000 - len(kept)} calls that capture() dropped") and "repeats=" in line
    assert len(decode(torch.ops.aten.index_copy, range(200), repeats=200)) == 200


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
    assert "element" in faults(tanh, like="aten::tanh", cases=calls, dtypes=())
    calls.save("addmm/cases.jsonl", "aten::addmm")
    assert len(list(Path("addmm").glob("*.safetensors"))) == 1
    assert report(0, "replay", "addmm/cases.jsonl")["summary"]["pass"] == 1
