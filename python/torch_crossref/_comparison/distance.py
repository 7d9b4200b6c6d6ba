"""Measures how far one tensor is from another."""

import math
from dataclasses import dataclass

import torch

from .masks import without_padding
from .recording import Error

#: Large tensors are measured in parts, so that the copies in float64 stay small.
_PART_ELEMENTS = 1 << 18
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
    wide = part.to(torch.float64, copy=True)
    if dtype.is_floating_point and dtype.itemsize > 1:
        lowest = max(torch.finfo(dtype).min * 0.99, -1e37)
        if not wide.min() > lowest:
            wide.masked_fill_(wide <= lowest, -math.inf)
    return wide


def _same(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return (left == right) | (left.isnan() & right.isnan())


def _example(start: int, index: int, ours: torch.Tensor, theirs: torch.Tensor) -> tuple[int, float, float]:
    return start + index, ours.flatten()[index].item(), theirs.flatten()[index].item()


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
        start = number * height * ours.shape[1]
        size, error = theirs.abs(), (ours - theirs).abs_()
        valid = mask[0] if mask else None
        if not error.sum().isfinite():
            finite = ours.isfinite() & theirs.isfinite()
            wrong = ~finite & ~_same(ours, theirs) & ~_same(ours, _wide(usual, dtype))
            valid, wrong = (finite, wrong) if valid is None else (finite & valid, wrong & valid)
            if wrong.any() and found.nonfinite == 0:
                found.example = _example(start, int(wrong.flatten().byte().argmax()), ours, theirs)
            found.nonfinite += int(wrong.sum())
        if valid is not None:
            size, error = size.where(valid, 0), error.where(valid, 0)
        energy = torch.linalg.vecdot(size, size)[:, None]
        found.compared += error.numel() if valid is None else int(valid.sum())
        found.differing += int(error.count_nonzero())
        squares += error.flatten().dot(error.flatten()).item()
        signal += energy.sum().item()
        energy /= size.shape[1]
        scale = size.add_(energy.sqrt() + _LEAST_SCALE * energy.mean().sqrt())
        relative = error.div_(scale).nan_to_num_(0, 1e30)
        if (worst := relative.max().item()) > found.worst:
            found.worst = worst
            if found.nonfinite == 0:
                found.example = _example(start, int(relative.argmax()), ours, theirs)
    if found.compared > 0:
        found.rmse, found.signal = math.sqrt(squares / found.compared), math.sqrt(signal / found.compared)
    return found
