"""Reads and writes tensors of 4-bit codes, for references and examples."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from . import _library  # noqa: F401 - it defines the ops.
from ._report import InputError, Json


@dataclass(frozen=True)
class PackedCall:
    """One call of `dequantize` or `pack`."""

    words: torch.Tensor
    values: torch.Tensor
    keys: Json  #: What a spec's "packed" says of it, with tensors in place of their names.


_listeners: list[list[PackedCall]] = []


@contextlib.contextmanager
def recorded() -> Iterator[list[PackedCall]]:
    """Yields a list that gets each call."""
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def is_encoded(tensor: torch.Tensor) -> bool:
    """Whether PyTorch calls its dtype floating, but crossref treats its elements as bytes."""
    return tensor.dtype in (torch.float8_e8m0fnu, torch.float4_e2m1fn_x2)


def has_floats(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and not is_encoded(value)


def dequantize(
    packed: torch.Tensor,
    format: str,
    scales: torch.Tensor | None = None,
    zeros: torch.Tensor | None = None,
    *,
    global_scale: torch.Tensor | None = None,
    offset: int = 0,
    dim: int = -1,
    order: str = "low_first",
    swizzled: bool = False,
    dtype: torch.dtype | None = None,
) -> torch.Tensor:
    """The values of a packed tensor: `(code - zeros - offset) * scales * global_scale`.

    Args:
        packed: Words of any integer dtype, or of float4_e2m1fn_x2.
        format: "int4", "uint4", "mxfp4" or "nvfp4".
        scales: One for each block. Their sizes say how large the blocks are.
        zeros: One for each block. They may be packed as the values are, along any dimension.
        dim: The dimension along which a word's values lie.
        order: "low_first", "high_first" or "awq".
        swizzled: The scales lie in the tiles of 128 by 4 that cuBLAS and CUTLASS read.
        dtype: That of the result. By default that of the scales if it has 16 bits or more, or else
            PyTorch's default dtype.

    Raises:
        InputError: The arguments do not fit each other.
    """
    try:
        values: torch.Tensor = torch.ops.crossref.dequantize(
            packed, format, scales, zeros, global_scale, offset, dim, order, swizzled, dtype
        )
    except RuntimeError as error:
        raise InputError(f"dequantize: {error}") from None
    keys = {"format": format, "dim": dim, "order": order, "scales": scales, "zeros": zeros}
    keys |= {"global_scale": global_scale, "offset": offset or None, "swizzled": swizzled or None}
    for calls in _listeners:
        calls.append(
            PackedCall(packed, values, {key: each for key, each in keys.items() if each is not None})
        )
    return values


def pack(
    values: torch.Tensor,
    format: str,
    *,
    dim: int = -1,
    order: str = "low_first",
    dtype: torch.dtype = torch.uint8,
) -> torch.Tensor:
    """Rounds each value to the nearest code, ties to even, saturates, and packs the codes into `dtype`.

    It applies no scale. The other arguments are those of `dequantize`.

    Raises:
        InputError: The arguments do not fit each other.
    """
    try:
        words: torch.Tensor = torch.ops.crossref.pack(values, format, dtype, dim, order)
    except RuntimeError as error:
        raise InputError(f"pack: {error}") from None
    for calls in _listeners:
        calls.append(PackedCall(words, values, {"format": format, "dim": dim, "order": order}))
    return words
