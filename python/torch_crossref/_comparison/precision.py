"""Runs one op in float64, or with another rounding, without a change to the model that calls it."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._state import is_plain
from .recording import Traits
from .schemas import Arguments, Facts, map_tensors, tensors_in

HALF_TYPES = (torch.float16, torch.bfloat16)
_WIDER = {
    **dict.fromkeys((*HALF_TYPES, torch.float32), torch.float64),
    torch.complex64: torch.complex128,
}
#: They read a few rows of a table, which is therefore not converted.
_LOOKUPS = ("embedding", "index_select")
#: A larger weight is converted a part at a time, which is faster and needs little memory.
_PART_ELEMENTS = 1 << 19


def roundoff(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps / 2 if dtype.is_floating_point or dtype.is_complex else 0.0


def same_but_for_rounding(dtype: torch.dtype) -> float:
    """The relative difference up to which two values count as one quantity. It is far above any limit."""
    return 2 * math.sqrt(max(roundoff(dtype), roundoff(torch.float32)))


def wider(dtype: torch.dtype) -> torch.dtype:
    return _WIDER.get(dtype, dtype)


def mixes_float64(args: tuple[Any, ...]) -> bool:
    return any(each.dtype in (torch.float64, torch.complex128) and each.dim() for each in tensors_in(args))


class WideningOnRefusal(torch.overrides.TorchFunctionMode):
    """Some functions, such as conv2d, refuse mixed dtypes before any of their ops reaches call_wide()."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return function(*args, **(kwargs or {}))
        except RuntimeError:
            if getattr(function, "__name__", "").endswith("_"):
                raise
        args, kwargs = map_tensors(lambda each: each.to(wider(each.dtype)), (args, kwargs or {}))
        return function(*args, **kwargs)


def _widened(tensor: torch.Tensor, traits: Traits) -> torch.Tensor:
    wide = tensor.to(_WIDER[tensor.dtype])
    if tensor.dtype in HALF_TYPES and is_plain(wide):
        traits.constants += wide.abs().sum().item()
    return wide


def _product_in_parts(left: torch.Tensor, right: torch.Tensor, traits: Traits) -> torch.Tensor:
    columns = max(_PART_ELEMENTS // right.shape[0], 1)
    return torch.cat([left @ _widened(part, traits) for part in right.split(columns, dim=1)], dim=1)


def call_wide(op: Any, facts: Facts, args: tuple[Any, ...], kwargs: Arguments, traits: Traits) -> Any:
    """Only the tensors of this one op are converted, so the model's weights are never all in float64."""
    copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def widen(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype not in _WIDER:
            return tensor
        if id(tensor) not in copies:
            copies[id(tensor)] = (tensor, _widened(tensor, traits))
        return copies[id(tensor)][1]

    if facts.family == "_assert_tensor_metadata":
        return None
    if facts.is_view:
        if op is torch.ops.aten.view.dtype and args[0].dtype != args[1]:
            raise NotImplementedError("it reinterprets the bits of a float")
        return op(*args, **kwargs)
    if facts.family in _LOOKUPS and not facts.written:
        return widen(op(*args, **kwargs))
    if op is torch.ops.aten.mm.default and args[1].numel() > _PART_ELEMENTS and args[1].dtype in _WIDER:
        return _product_in_parts(widen(args[0]), args[1], traits)

    def convert(name: str, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return wider(value)
        return False if name == "half_to_float" else map_tensors(widen, value)

    wide_args = tuple(convert(name, value) for name, value in zip(facts.parameters, args))
    wide_kwargs = {name: convert(name, value) for name, value in kwargs.items()}
    if facts.family == "_grouped_mm":
        result = _grouped_product(*wide_args, **wide_kwargs)
    else:
        result = op(*wide_args, **wide_kwargs)
    originals = {}
    for target in facts.targets(args, kwargs):
        if id(target) in copies:
            originals[id(copies[id(target)][1])] = target.copy_(copies[id(target)][1])
    return map_tensors(lambda each: originals.get(id(each), each), result)


def _grouped_product(
    left: torch.Tensor,
    right: torch.Tensor,
    offs: torch.Tensor | None = None,
    bias: Any = None,
    out_dtype: Any = None,
) -> torch.Tensor:
    """ATen's `_grouped_mm`, which mixtures of experts call, has no kernel for float64."""
    if offs is None:
        return left @ right
    ends = offs.tolist()
    groups = [slice(start, end) for start, end in zip([0, *ends], ends)]
    if left.dim() == right.dim():
        return torch.stack([left[:, group] @ right[group] for group in groups])
    result = left.new_zeros(left.shape[-2], right.shape[-1])
    for i, group in enumerate(groups):
        if left.dim() == 2:
            result[group] = left[group] @ right[i]
        else:
            result[:, group] = left[i] @ right[:, group]
    return result


@contextlib.contextmanager
def attention_in_steps() -> Iterator[None]:
    """Attention then rounds its scores, as eager attention does. Large scores make that error large."""
    usual = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(usual)


def jitter(tensor: torch.Tensor, generator: torch.Generator) -> None:
    """Moves some elements to a neighbouring number, as another order of rounding might."""
    if not (is_plain(tensor) and tensor.dtype in (*HALF_TYPES, torch.float32, torch.float64)):
        return
    if any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride())):
        return
    noise = torch.rand(tensor.shape, generator=generator, dtype=torch.float32, device="cpu").to(tensor.device)
    wide = tensor.double()
    moved = (wide + wide * (2 * noise - 1) * roundoff(tensor.dtype)).to(tensor.dtype)
    # A mask's huge numbers must stay equal, or they would decide where a fully masked row attends.
    tensor.copy_(torch.where(moved.abs() < torch.finfo(tensor.dtype).max / 2, moved, tensor))
