"""Which values an example's floating tensors may take."""

import math
from collections.abc import Callable

import torch

from .._report import Json
from .probe import Results, Trace, is_finite

#: Ops that are meant for a limited range of inputs. A decay, for example, is at most 1.
_SIGNED = {
    "exp",
    "exp2",
    "cumprod",
    "prod",
    "log",
    "log2",
    "log1p",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "div",
    "xlogy",
}
_TAKE_MASKS = ("_softmax", "_safe_softmax", "logsumexp")
_LOWEST = -1e4
#: Fewer values than this may have one sign, or any other property, by chance.
_TELLING = 8


def _some_rows(tensor: torch.Tensor) -> torch.Tensor:
    rows = tensor.detach().reshape(-1, tensor.shape[-1]) if tensor.dim() else tensor.detach()[None, None]
    return rows[:: max(1, rows.numel() >> 20)].cpu().double()


def kind_of_rows(tensor: torch.Tensor) -> str | None:
    """A property that every row has, and that rows of random values would not have."""
    if not tensor.is_floating_point() or tensor.numel() == 0:
        return None
    values, roundoff = _some_rows(tensor), torch.finfo(tensor.dtype).eps
    width = values.shape[-1]
    if width < 2 or values.numel() < _TELLING or values.unique().numel() < 4:
        return None
    if width % 2 == 0 and torch.equal(*values.chunk(2, -1)):
        return "equal_halves"
    if width % 2 == 0 and torch.equal(values[..., ::2], values[..., 1::2]):
        return "equal_pairs"
    totals = {
        "probabilities": values.where(values >= 0, math.nan),
        "log_probabilities": values.exp(),
        "unit_norm": values.square(),
    }
    close = (
        name
        for name, each in totals.items()
        if bool(((each.sum(-1) - 1).abs() <= min(max(4 * roundoff, 1e-4), 0.03)).all())
    )
    return next(close, None)


def _range(values: torch.Tensor) -> list[float]:
    """A range with the sign of the values. Zeros count as positive, like those of a fresh second moment."""
    if float(values.min()) < 0:
        return [2 * float(values.min()), 0]
    low, high = float(values.min()), float(values.max())
    return (
        [min(low, 2**-7) or 2**-7, 1 - 2**-7]
        if high < 1
        else [low / 2 or 2**-7, 1 if high == 1 > low else 2 * high]
    )


def describe_floats(
    name: str,
    tensor: torch.Tensor,
    is_main: bool,
    trace: Trace,
    with_fill: Callable[[Callable[[torch.Tensor], torch.Tensor]], Results | None],
) -> Json:
    """The spec's keys for the tensor's values. `with_fill(f)` calls the reference on `f(tensor)`."""
    if tensor.numel() == 0 or tensor.itemsize == 1:
        return {}
    values = _some_rows(tensor)
    is_zero_or_one = (values == 0) | (values == 1)
    if bool(is_zero_or_one.all()) and values.unique().numel() == 2 and not is_main:
        return {"among": [0, 1, 1]}
    as_mask = trace.reached_as_mask[name]
    is_additive_mask = bool((values <= _LOWEST).any()) and bool(((values == 0) | (values <= _LOWEST)).all())
    if is_additive_mask or any(each in as_mask for each in _TAKE_MASKS):
        return {"masked": True}
    if not bool(values.isfinite().all()):
        return {}
    if kind := kind_of_rows(tensor):
        return {"rows": kind}
    if bool((values >= 0).all()) or bool((values <= 0).all()):
        is_deliberate = (
            not is_main
            and values.unique().numel() >= _TELLING // 2
            and values.numel() >= _TELLING
            and trace.reached[name] & _SIGNED
        )
        low, high = _range(values)
        inside = with_fill(lambda each: torch.linspace(low, high, each.numel()).reshape(each.shape))
        outside = with_fill(lambda each: torch.linspace(-3, 3, each.numel()).reshape(each.shape))
        if is_deliberate or (is_finite(inside) and not is_finite(outside)):
            return {"range": [low, high]}
    size = float(values.square().mean().sqrt())
    # A weight is small so that a deep product stays within the range of float16.
    if not is_main and tensor.dim() > 1 and 0 < size < 0.25:
        return {"scale": 2.0 ** max(round(math.log2(size)), -8)}
    return {}
