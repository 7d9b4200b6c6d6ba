"""Concrete calls on which plain PyTorch compares a kernel with its reference in float64.

They establish which kernels of the zoo are faulty, so nothing here uses crossref.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

#: Makes the arguments of one call.
Call = Callable[[], tuple]

#: The relative RMS error that is always allowed. So is three times the error of the reference in that dtype.
LIMITS = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def made(call: Call, dtype: torch.dtype, seed: int = 0) -> Any:
    """Runs the call with that seed, and with a floating dtype as the default one."""
    before = torch.get_default_dtype()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        torch.set_default_dtype(dtype if dtype.is_floating_point else before)
        try:
            return call()
        finally:
            torch.set_default_dtype(before)


def _tensors(values) -> list[torch.Tensor]:
    return [each for each in (values if isinstance(values, tuple) else [values]) if torch.is_tensor(each)]


def _widened(args: tuple) -> tuple:
    return tuple(a.double() if torch.is_tensor(a) and a.is_floating_point() else a for a in args)


def _prepared(function, dtype, wide):
    """A module is copied, and its parameters and buffers are moved away from their initial values."""
    if isinstance(function, type):
        return function.apply
    if not isinstance(function, nn.Module):
        return function
    module = copy.deepcopy(function)
    for seed, (_, tensor) in enumerate(sorted(module.state_dict().items())):
        if tensor.is_floating_point():
            tensor.add_(made(partial(torch.rand, tensor.shape), dtype, seed) / 4)
    return module.double() if wide else module


def _error(got: torch.Tensor, want: torch.Tensor) -> float:
    got, want = got.detach().double(), want.detach().double()
    finite = want.isfinite()
    if got.shape != want.shape or not torch.equal(got.isfinite(), finite):
        return math.inf
    return float((got - want)[finite].norm() / want[finite].norm().clamp(min=1e-30))


def _limit(dtype: torch.dtype, eager_error: float) -> float:
    """An eager error of 10% or more is an overflow and not rounding noise, so it excuses nothing."""
    return max(LIMITS[dtype], 3 * eager_error if eager_error < 0.1 else 0)


@dataclass(frozen=True)
class Witness:
    call: Call
    #: Takes a function and a maker of arguments, uses the function, and gives the tensors to compare.
    observe: Callable[..., list[torch.Tensor]]
    #: Where several results are right, this takes the arguments and then the results, and judges them.
    is_valid: Callable[..., bool] | None = None

    def agrees(self, kernel, reference, dtype: torch.dtype) -> bool:
        def seen(function, wide=False):
            def make(call=self.call, seed=0):
                args = made(call, dtype, seed)
                return _widened(args) if wide else args

            return self.observe(_prepared(function, dtype, wide), make)

        got = seen(kernel)
        if self.is_valid:
            return bool(self.is_valid(*got))
        triples = zip(got, seen(reference), seen(reference, wide=True), strict=True)
        return all(_error(mine, want) <= _limit(dtype, _error(eager, want)) for mine, eager, want in triples)


def forward(call: Call, is_valid: Callable[..., bool] | None = None) -> Witness:
    """Compares the arguments after the call, and its results."""

    def observe(function, make):
        args = make()
        with torch.no_grad():
            return _tensors(args) + _tensors(function(*args))

    return Witness(call, observe, is_valid)


def backward(call: Call, layout: Callable[[torch.Tensor], torch.Tensor] = lambda grad: grad) -> Witness:
    """Compares the gradients of arguments and parameters. `layout` rearranges each incoming gradient."""

    def observe(function, make):
        args = make()
        leaves = [each.requires_grad_() for each in _tensors(args) if each.is_floating_point()]
        leaves += function.parameters() if isinstance(function, nn.Module) else []
        results = [each for each in _tensors(function(*args)) if each.requires_grad]
        grads = [
            layout(made(partial(torch.randn, each.shape), torch.bfloat16, 7 + i).to(each.dtype))
            for i, each in enumerate(results)
        ]
        return list(torch.autograd.grad(results, leaves, grads, materialize_grads=True))

    return Witness(call, observe)


def refilled(call: Call, then: Call | None = None) -> Witness:
    """Calls twice with the same tensors, which get new values in between, and compares the second result."""

    def observe(function, make):
        args = make()
        with torch.no_grad():
            function(*args)
            for old, new in zip(_tensors(args), _tensors(make(then or call, seed=1))):
                old.copy_(new)
            return _tensors(function(*args))

    return Witness(call, observe)


def kept(call: Call) -> Witness:
    """Compares a result after the next call, which has other tensors."""

    def observe(function, make):
        with torch.no_grad():
            result = function(*make())
            function(*make(seed=1))
        return _tensors(result)

    return Witness(call, observe)


@dataclass(frozen=True)
class Raises:
    """A witness on which the kernel raises an error and the reference does not."""

    witness: Witness
    error: type[Exception]

    def agrees(self, kernel, reference, dtype: torch.dtype) -> bool:
        self.witness.agrees(reference, reference, dtype)
        try:
            self.witness.agrees(kernel, reference, dtype)
        except self.error:
            return False
        return True
