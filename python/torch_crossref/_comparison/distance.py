"""Measures how far one tensor is from another."""

import math
from dataclasses import dataclass

import torch

from .masks import without_padding
from .recording import Error

#: Large tensors are measured in parts, so that the copies in float64 stay small.
_PART_ELEMENTS = 1 << 20
#: An element in a row of zeros is measured against this share of the whole tensor's RMS.
_LEAST_SCALE = 0.01


@dataclass
class Distance:
    rmse: float = 0
    worst: float = 0  #: See Error.
    signal: float = 0  #: The RMS of the reference.
    compared: int = 0  #: The number of elements that are finite in both.
    differing: int = 0
    nonfinite: int = 0  #: The elements that are wrong as to NaN or infinity.
    #: The flat index of the worst element, its value, and the reference's.
    example: tuple[int, float, float] = (0, 0, 0)

    @property
    def error(self) -> Error:
        return Error(self.rmse, self.worst)

    @property
    def relative(self) -> float:
        if self.nonfinite > 0:
            return math.inf
        return self.rmse / self.signal if self.signal > 0 else math.inf if self.rmse > 0 else 0


def _rows(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().cpu()
    tensor = (
        torch.view_as_real(tensor.resolve_conj()).flatten(-2 if tensor.dim() else 0)
        if tensor.is_complex()
        else tensor
    )
    return tensor.reshape(
        -1, tensor.shape[-1] if tensor.dim() > 1 and tensor.shape[-1] >= 8 else tensor.numel()
    )


def _wide(part: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Masks are filled with the lowest number of their dtype, which means the same as minus infinity."""
    wide = part.double()
    if dtype.is_floating_point and dtype.itemsize > 1:
        return wide.masked_fill(wide <= max(torch.finfo(dtype).min * 0.99, -1e37), -math.inf)
    return wide


def _same(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return (left == right) | (left.isnan() & right.isnan())


def measure(
    got: torch.Tensor,
    want: torch.Tensor,
    padding: torch.Tensor | None = None,
    baseline: torch.Tensor | None = None,
) -> Distance:
    """They have equally many elements. A NaN or an infinity that the baseline has too is no error."""
    found = Distance()
    if want.numel() == 0:
        return found
    got = got.reshape(want.shape)
    dtype = (want if baseline is None else baseline).dtype
    real = None if want.is_complex() else without_padding(want.shape, padding)
    tables = [_rows(each) for each in (got, want, want if baseline is None else baseline)]
    tables += [] if real is None else [_rows(real.expand(want.shape))]
    height = max(_PART_ELEMENTS // tables[0].shape[1], 1)
    squares = signal = 0.0
    for number, (ours, theirs, usual, *mask) in enumerate(zip(*(each.split(height) for each in tables))):
        ours, theirs = _wide(ours, ours.dtype), _wide(theirs, dtype)
        valid = ours.isfinite() & theirs.isfinite()
        start = number * height * ours.shape[1]
        if not valid.all():
            wrong = (
                ~valid
                & ~_same(ours, theirs)
                & ~_same(ours, _wide(usual, dtype))
                & (mask[0] if mask else True)
            )
            if wrong.any() and found.nonfinite == 0:
                index = int(wrong.flatten().byte().argmax())
                found.example = (start + index, ours.flatten()[index].item(), theirs.flatten()[index].item())
            found.nonfinite += int(wrong.sum())
        if mask:
            valid &= mask[0]
        size = torch.where(valid, theirs, 0).abs()
        error = torch.where(valid, ours - theirs, 0).abs()
        energy = size.square()
        found.compared += int(valid.sum())
        found.differing += int(error.count_nonzero())
        squares += error.square().sum().item()
        signal += energy.sum().item()
        scale = size + energy.mean(1, keepdim=True).sqrt() + _LEAST_SCALE * energy.mean().sqrt()
        worst, index = (error / scale).nan_to_num(0, 1e30).flatten().max(0)
        if worst > found.worst:
            found.worst = worst.item()
            if found.nonfinite == 0:
                found.example = (
                    start + int(index),
                    ours.flatten()[index].item(),
                    theirs.flatten()[index].item(),
                )
    if found.compared > 0:
        found.rmse, found.signal = math.sqrt(squares / found.compared), math.sqrt(signal / found.compared)
    return found
