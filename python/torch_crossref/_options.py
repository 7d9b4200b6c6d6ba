"""From what users pass to the names that libcrossref knows."""

import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from torch._ops import OpOverload, OpOverloadPacket

from ._library import ops

T = TypeVar("T")
Many: TypeAlias = T | list[T] | tuple[T, ...]

#: The functions of torch and torch.nn.functional whose op has another name.
_OPS_OF_FUNCTIONS = {
    "_threshold": "threshold",
    "affine_grid": "affine_grid_generator",
    "cdist": "_cdist_forward",
    "cross_entropy": "cross_entropy_loss",
    "fold": "col2im",
    "grid_sample": "grid_sampler_2d",
    "log_sigmoid": "log_sigmoid_forward",
    "multilabel_margin_loss": "multilabel_margin_loss_forward",
    "nll_loss": "nll_loss_forward",
    "pdist": "_pdist_forward",
    "unfold": "im2col",
}


def many(value: Any) -> list[Any]:
    if value is None:
        return []
    return (
        list(value)
        if isinstance(value, Iterable)
        and not isinstance(value, str | os.PathLike | Mapping | OpOverloadPacket)
        else [value]
    )


def strings(value: Any) -> list[str]:
    return [str(each) for each in many(value)]


def names(value: Any) -> list[str]:
    """Like `strings`, but one string may also list several names with commas, as a flag may."""
    return [name for each in strings(value) for name in each.split(",")]


def op_name(value: Any) -> str | None:
    """The dispatcher's name for an op, a `torch.library.custom_op` or a name. None for any other callable."""
    value = getattr(value, "_opoverload", value)
    if isinstance(value, OpOverloadPacket):
        overloads = value.overloads()
        value = getattr(value, "default" if "default" in overloads else overloads[0])
    if isinstance(value, OpOverload):
        return str(value.name())
    if not isinstance(value, str):
        return None
    name = value.strip().removesuffix(".default")
    if "::" in name:
        return name
    is_dotted = name.startswith(("torch.ops.", "aten."))
    return name.removeprefix("torch.ops.").replace(".", "::", 1) if is_dotted else f"aten::{name}"


def function_name(value: Any) -> str | None:
    """As `op_name`, but it adds no overload, and also takes a function such as `torch.relu`."""
    module = getattr(value, "__module__", None) or ""
    if isinstance(value, OpOverloadPacket):
        return str(value._qualified_op_name)
    is_torchs = module == "torch" or module.startswith(("torch._C", "torch.nn.functional"))
    if is_torchs and hasattr(value, "__name__"):
        return f"aten::{_OPS_OF_FUNCTIONS.get(value.__name__, value.__name__)}"
    return op_name(value)


def differs_from_its_op(value: Any) -> bool:
    """Whether a function of torch's orders or spells its arguments, or gives its results, unlike its op."""
    if op_name(value) is not None:
        return False
    takes_a_word = inspect.isfunction(value) and "reduction" in inspect.signature(value).parameters
    return takes_a_word or getattr(value, "__name__", "") in (*_OPS_OF_FUNCTIONS, "embedding", "batch_norm")


def registry_op(value: Any, any_overload: bool) -> str | None:
    """The op of the registry that a name, an op or a function stands for."""
    name = function_name(value)
    records = [str(record) for record in ops.records()]
    if name in records:
        return name
    overloads = [
        each for each in records if each.startswith(f"{name}.") and "out" not in each.split(".")[1].lower()
    ]
    return (
        min(overloads, key=lambda each: not each.endswith(".Tensor")) if overloads and any_overload else None
    )
