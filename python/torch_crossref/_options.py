"""From what users pass to the names that libcrossref knows."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

from torch._ops import OpOverload, OpOverloadPacket

from ._library import ops

T = TypeVar("T")
Many: TypeAlias = T | list[T] | tuple[T, ...]


def many(value: Any) -> list[Any]:
    if value is None:
        return []
    return (
        list(value)
        if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike | OpOverloadPacket)
        else [value]
    )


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


def registry_op(value: Any) -> str | None:
    """The op of the registry that a name, an op or a function such as `torch.softmax` stands for."""
    module = getattr(value, "__module__", None) or ""
    is_torchs = module == "torch" or module.startswith(("torch._C", "torch.nn.functional"))
    name = f"aten::{value.__name__}" if is_torchs and hasattr(value, "__name__") else op_name(value)
    if isinstance(value, OpOverloadPacket):
        name = value._qualified_op_name
    records = [str(record) for record in ops.records()]
    overloads = [
        each for each in records if each.startswith(f"{name}.") and "out" not in each.split(".")[1].lower()
    ]
    return (
        name
        if name in records
        else next(iter(sorted(overloads, key=lambda each: not each.endswith(".Tensor"))), None)
    )
