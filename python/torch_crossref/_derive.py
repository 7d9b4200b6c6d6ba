"""Specs for callables that come with none: from one example call, or from their parameters' names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ._report import InputError, Json
from ._signature import EMPTY, Parameter

_ROW_VECTORS = ("weight", "bias", "w", "gamma", "beta")
_USUAL_VALUES = {"dim": -1, "axis": -1, "eps": 1e-5, "epsilon": 1e-5}
_SAMPLED = (torch.float32, torch.float16, torch.bfloat16)


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def from_example(example: Mapping[str, Any]) -> Json:
    """Equal sizes stay equal, and a size stays as it is if anything else may depend on it."""
    tensors = {name: value for name, value in example.items() if isinstance(value, torch.Tensor)}
    if not tensors:
        raise InputError("example: it holds no tensor")
    floating = [tensor for tensor in tensors.values() if tensor.is_floating_point() and tensor.itemsize > 1]
    main = (floating or list(tensors.values()))[0]
    # Integers may be indices, so they keep their values.
    kept = [t for t in tensors.values() if floating and not t.is_floating_point() and t.itemsize > 1]
    numbers = {
        n
        for value in example.values()
        for n in (value if isinstance(value, list | tuple) else [value])
        if type(n) is int
    }
    fixed = {0, 1} | numbers | {size for tensor in kept for size in tensor.shape}
    if kept:
        fixed |= {size for tensor in tensors.values() for size in tensor.shape[:-1]}
    free = [size for tensor in tensors.values() for size in tensor.shape if size not in fixed]
    symbols = {size: f"s{i}" for i, size in enumerate(dict.fromkeys(free))}
    sizes: Json = {symbol: {"min": size} for size, symbol in symbols.items() if kept}
    if (
        main.dim() > 1
        and main.shape[0] in symbols
        and not any(t.shape[-1:] == main.shape[:1] for t in tensors.values())
    ):
        sizes[symbols[main.shape[0]]] = {"min": 0}

    def describe(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor) for item in value):
                raise InputError("example: a spec cannot describe a list of tensors")
            return _name(value) if isinstance(value, torch.dtype) else value
        tensor: Json = {"sizes": [symbols.get(size, size) for size in value.shape]}
        if value.dtype != main.dtype:
            tensor["dtype"] = _name(value.dtype)
        if any(value is each for each in kept) or value.numel() == 1:
            tensor["values"] = value.flatten().tolist()
        return tensor

    return {
        "dtypes": [_name(dtype) for dtype in (_SAMPLED if main.dtype in _SAMPLED else [main.dtype])],
        "sizes": sizes,
        "args": {name: describe(value) for name, value in example.items()},
    }


def guess(parameters: Sequence[Parameter], reference: Callable[[dict[str, Any]], Any] | None) -> Json:
    """Matrices of one shape, with a weight or a bias for each column, or else the factors of a product."""
    required = [each for each in parameters if each.default is EMPTY]
    tensors = [each.name for each in required if each.type.rstrip("?") == "Tensor"]
    advice = "Give one call's arguments as example=(...), or a spec="
    others = {each.name: _USUAL_VALUES.get(each.name) for each in required if each.name not in tensors}
    for name, value in others.items():
        if value is None:
            raise InputError(f"no value is known for '{name}'. {advice}")
    vectors = [name for name in tensors[1:] if name in _ROW_VECTORS]
    shapes = [{name: ["n"] if name in vectors else ["rows", "n"] for name in tensors}]
    if len(tensors) > 1:
        for second in (["n", "m"], ["m", "n"]):
            shapes.append({**dict.fromkeys(tensors, ["m"]), tensors[0]: ["rows", "n"], tensors[1]: second})
    cause = "there is no tensor"
    for shape in shapes if tensors else []:
        sizes = {"rows": 3, "n": 8, "m": 5}
        probe = {
            name: torch.ones([sizes[size] for size in each], dtype=torch.float64)
            for name, each in shape.items()
        }
        try:
            result = reference({**probe, **others}) if reference else None
        except Exception as error:
            cause = f"the reference raises {type(error).__name__}: {error}"
            continue
        # A product with a vector, or of a matrix with a transposed one, also takes the first shapes.
        is_product = isinstance(result, torch.Tensor) and result.shape in ((3,), (3, 3))
        if not is_product or shape is not shapes[0] or not vectors:
            return {
                "sizes": {"rows": {"min": 0}},
                "args": {**{name: {"sizes": each} for name, each in shape.items()}, **others},
            }
    raise InputError(f"the arguments' shapes cannot be guessed ({cause}). {advice}")


def typed_by_name(parameters: list[Parameter] | None) -> list[Parameter]:
    """The parameters that have no default, as tensors unless their names say otherwise."""
    kinds = {name: type(value).__name__ for name, value in _USUAL_VALUES.items()}
    return [
        Parameter(each.name, each.type.rstrip("?") or kinds.get(each.name, "Tensor"), by_name=each.by_name)
        for each in parameters or [Parameter("x")]
        if each.default is EMPTY
    ]
