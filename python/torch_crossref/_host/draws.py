"""Gives eager and compiled code the same random numbers.

A seed is not enough, since a compiler may reorder draws, drop unused ones and change the layout that they
fill. So here a draw depends only on its distribution and its shape. This replaces ATen's kernels, and is
therefore only for a worker.
"""

import functools
import re
from typing import Any

import torch

from .._calls import find_op

#: Every other draw that depends on no tensor's values, such as `randn_like`, calls one of these.
_FILLS = (
    "uniform_",
    "normal_",
    "exponential_",
    "cauchy_",
    "log_normal_",
    "geometric_",
    "random_",
    "random_.to",
    "random_.from",
)

#: Their results depend on no tensor's values, so a recording can keep them as inputs.
_REPLAYED = re.compile(
    rf"aten::({'|'.join(_FILLS)}|bernoulli_\.float|bernoulli\.p|native_dropout|normal\.float_float"
    r"|rand(n|int)?(_like)?(\.\w+)?)"
)

#: Describes the draws so far. Equal descriptions stand for the same underlying numbers.
made: list[str] = []

_libraries: list[torch.library.Library] = []


def is_replayed(op: str) -> bool:
    """Whether a recorded op may draw. `multinomial`, for one, draws and then computes."""
    return _REPLAYED.fullmatch(op) is not None


def _seeded() -> torch.Generator:
    return torch.Generator().manual_seed(1)


def _mask(shape: torch.Size, chance: float) -> torch.Tensor:
    made.append(f"bernoulli_ of sizes {list(shape)}")
    return torch.rand(shape, dtype=torch.float64, device="cpu", generator=_seeded()) < chance


def _bernoulli(tensor: torch.Tensor, p: float = 0.5) -> torch.Tensor:
    return _mask(tensor.shape, p)


def _draw(name: str, tensor: torch.Tensor, *args: Any) -> torch.Tensor:
    made.append(f"{name}{list(args) or ''} of sizes {list(tensor.shape)} in {tensor.dtype}")
    values = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    find_op(f"aten::{name}")(values, *args, generator=_seeded())
    return values


def _dropout(keys: Any, tensor: torch.Tensor, p: float, train: bool | None) -> tuple[torch.Tensor, ...]:
    mask = torch.ones_like(tensor, dtype=torch.bool)
    if train is False:
        return tensor.clone(), mask
    mask.copy_(_mask(tensor.shape, 1 - p))
    return torch.ops.aten.native_dropout_backward(tensor, mask, 0.0 if p == 1 else 1 / (1 - p)), mask


def _replace(library: torch.library.Library, name: str, key: str, draw: Any) -> None:
    usual = torch.library.get_kernel(f"aten::{name}", key)

    def fill(keys: Any, tensor: torch.Tensor, *args: Any, generator: Any = None) -> Any:
        # Dynamo leaves a call with its own generator to eager code.
        if generator is not None:
            return usual.call_boxed(keys, tensor, *args, generator=generator)
        return tensor.copy_(draw(tensor, *args))

    library.impl(name, fill, key, with_keyset=True)


def fix(on_gpu: bool) -> None:
    """Ops that are not replaced, such as `multinomial`, still advance PyTorch's generators."""
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    for key in ("CPU", "CUDA") if on_gpu else ("CPU",):
        _replace(library, "bernoulli_.float", key, _bernoulli)
        for name in _FILLS:
            _replace(library, name, key, functools.partial(_draw, name))
    # The CPU's kernel calls bernoulli_.
    if on_gpu:
        library.impl("native_dropout", _dropout, "CUDA", with_keyset=True)
