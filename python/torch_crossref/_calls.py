"""Calls of the dispatcher's ops, as libcrossref describes them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload


@functools.cache
def _aten(name: str) -> OpOverload:
    return _look_up(name)


def _look_up(name: str) -> OpOverload:
    space, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, space), packet), overload or "default")


def find_op(name: str) -> OpOverload:
    """By the dispatcher's name. A user's op may be defined anew, so only ATen's are remembered."""
    return _aten(name) if name.startswith("aten::") else _look_up(name)


def bind(op: OpOverload, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """From one value for each parameter, with dtypes, layouts and memory formats by name."""
    args, kwargs = [], {}
    for parameter, value in zip(op._schema.arguments, values):
        if isinstance(value, str) and "str" not in str(parameter.type):
            value = getattr(torch, f"{value}_format" if value in ("contiguous", "preserve") else value)
        if parameter.kwarg_only:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return args, kwargs


def flatten(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return flatten([value[key] for key in sorted(value)])
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flatten(item)]
    return [value]
