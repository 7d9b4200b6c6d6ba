"""Approximate instructions pass on a GPU, by named allowances. Larger errors fail, as these do on the CPU."""

import pytest
import torch
import triton
import triton.language as tl
from torch_crossref import check


@triton.jit
def pointwise_kernel(a, b, y, n, error, PTX: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    u, v = tl.load(a + i, i < n, 1), tl.load(b + i, i < n, 1)
    w = u / v if PTX == "" else tl.inline_asm_elementwise(PTX, "=r,r,r", [u, v], tl.float32, True, 1)
    tl.store(y + i, tl.where(error == 0, w, w + error * (w if PTX == "" else 1)), i < n)


def launch(ptx, error, a, b):
    a, b = (each.to("cuda", torch.float32).contiguous() for each in torch.broadcast_tensors(a, b))
    y = torch.empty_like(a)
    pointwise_kernel[(triton.cdiv(y.numel(), 128),)](a, b, y, y.numel(), error, ptx)
    return y


def division(ptx="", error=0.0):
    return lambda a, b: launch(ptx, error, a, b)


def sine(error=0.0):
    """As __sinf."""
    return lambda x: launch("sin.approx.ftz.f32 $0, $1;", error, x, x)


def cosine(error):
    class Cosine(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return launch("cos.approx.ftz.f32 $0, $1;", 0.0, x, x)

        @staticmethod
        def backward(context, gradient):
            return -gradient * sine(error)(*context.saved_tensors)

    return lambda x: Cosine.apply(x)


def run(kernel, **options):
    return check(kernel, **{"backend": "simcuda", **options}, dtypes="float32", isolate=False, raises=False)


def used(report):
    assert report.passed, report
    return {name for row in report.results for name in row.get("allowances", [])}


def failed(report):
    return {each["check"] for row in report.failures for each in row["failures"]}


QUOTIENTS = {"like": "aten::div.Tensor", "samples": ["size/129", "special_values/*"]}
FAST_DIVISION = "div.approx.ftz.f32 $0, $1, $2;"


@pytest.mark.parametrize("ptx", ["", FAST_DIVISION], ids=["triton", "fast_math"])
def test_an_approximate_division_passes(ptx):
    assert "approximate_division" in used(run(division(ptx), **QUOTIENTS))


def test_fast_math_may_flush_an_input_and_lose_a_huge_divisor():
    example = (torch.tensor([1e-39, 4e37, 1], device="cuda"), torch.tensor([1e-9, 9e37, 3], device="cuda"))
    options = {"like": "aten::div.Tensor", "example": example, "samples": "example*"}
    assert used(run(division(FAST_DIVISION), **options)) == {"approximate_division", "flushed_input"}


def test_a_division_that_is_worse_or_on_the_cpu_fails():
    quotients = {**QUOTIENTS, "samples": "size/129"}
    assert "element" in failed(run(division(error=2.0**-21), **quotients))
    assert "element" in failed(run(lambda a, b: a * b.reciprocal(), **quotients, backend="cpu"))


def near_zero(device="cuda"):
    return {"example": torch.linspace(-0.01, 0.01, 200, device=device), "samples": "example*"}


def test_an_approximate_sine_passes():
    assert "approximate_sine" in used(run(sine(), like="aten::sin", samples=["size/129", "tiny/*", "wide/*"]))
    assert "approximate_sine" in used(
        run(lambda x: 3 * sine()(x), reference=lambda x: 3 * x.sin(), **near_zero())
    )
    assert "approximate_sine" in used(run(cosine(0.0), reference=torch.cos, **near_zero()))


def test_a_sine_that_is_worse_or_on_the_cpu_fails():
    assert "element" in failed(run(sine(2.0**-16), like="aten::sin", samples="size/129"))
    assert "element" in failed(run(sine(2.0**-16), reference=torch.sin, **near_zero()))
    assert failed(run(cosine(2.0**-15), reference=torch.cos, **near_zero())) == {"gradient"}
    assert "element" in failed(
        run(lambda x: x.sin() + 2.0**-22, reference=torch.sin, **near_zero("cpu"), backend="cpu")
    )
