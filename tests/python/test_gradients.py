"""The `gradient` check on backward passes that are written in Python."""

import pytest
import torch
from programs import failed_checks
from torch_crossref import CheckFailed, check


def slope(x, *, whole):
    s = x.double().sigmoid()
    return s * (1 + x * (1 - s)) if whole else s


def custom_op(whole):
    @torch.library.custom_op(f"gradients::silu_{int(whole)}", mutates_args=())
    def silu(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(x)

    silu.register_autograd(
        lambda ctx, grad: (grad * slope(*ctx.saved_tensors, whole=whole)).to(grad.dtype),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return silu


def autograd_function(whole):
    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.nn.functional.silu(x)

        @staticmethod
        def backward(ctx, grad):
            return (grad * slope(*ctx.saved_tensors, whole=whole)).to(grad.dtype)

    return lambda x: Silu.apply(x)


def plain_function(whole):
    return lambda x: x * (x.sigmoid() if whole else x.sigmoid().detach())


@pytest.mark.parametrize("make", [custom_op, autograd_function, plain_function])
@pytest.mark.parametrize("standard", [{"like": "aten::silu"}, {"reference": lambda x: x * x.sigmoid()}])
def test_a_missing_term_is_caught_and_the_whole_formula_passes(make, standard):
    options = {"dtypes": torch.float32, "samples": ["layout/*", "size/*"], **standard}
    results = check(make(whole=True), **options).results
    assert sum("gradient" in result["passed"] for result in results) > 10
    with pytest.raises(CheckFailed) as caught:
        check(make(whole=False), **options)
    assert failed_checks(caught.value.report.failures) == {"gradient"}


def test_the_callers_no_grad_does_not_turn_it_off():
    with torch.no_grad(), pytest.raises(CheckFailed, match="gradient"):
        check(autograd_function(whole=False), like="aten::silu", dtypes=torch.float32, samples="layout/*")


def test_a_custom_op_without_a_formula_is_neither_accused_nor_passed():
    @torch.library.custom_op("gradients::forward_only", mutates_args=())
    def silu(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(x)

    results = check(silu, like="aten::silu", dtypes=torch.float32, samples="layout/*").results
    assert not any("gradient" in result["passed"] for result in results)
