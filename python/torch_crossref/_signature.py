"""The parameters of a Python callable, with the types that an op's schema needs."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ._report import InputError

EMPTY = inspect.Parameter.empty

_USUAL_NAMES = {
    "w": "weight",
    "gamma": "weight",
    "b": "bias",
    "beta": "bias",
    "axis": "dim",
    "epsilon": "eps",
}
_ANNOTATIONS = {
    "Tensor": "Tensor",
    "dtype": "ScalarType",
    "bool": "bool",
    "float": "float",
    "int": "int",
    "str": "str",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str = ""  #: As a schema spells it. Empty while it is not known.
    default: Any = field(default=EMPTY, compare=False)
    by_name: bool = False  #: Whether it can be passed by its name.


def _annotated_type(annotation: Any) -> str:
    words = annotation if isinstance(annotation, str) else str(annotation)
    found = [kind for word, kind in _ANNOTATIONS.items() if re.search(rf"(\b|Supports){word}\b", words, re.I)]
    if annotation is EMPTY or not found:
        return ""
    is_list = re.search(r"\b(list|sequence|tuple)\b", words, re.I)
    return found[0] + "[]" * bool(is_list) + "?" * bool(re.search(r"Optional|None", words))


def type_of_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return (type_of_value(value[0]) if value else "int") + "[]"
    kinds = {
        torch.Tensor: "Tensor",
        torch.dtype: "ScalarType",
        bool: "bool",
        int: "int",
        float: "float",
        str: "str",
    }
    return next((name for kind, name in kinds.items() if isinstance(value, kind)), "")


def _from_docstring(function: Callable[..., Any]) -> list[Parameter] | None:
    """pybind11 starts a docstring with the signature."""
    found = re.match(r"\w+\((.*)\) -> ", function.__doc__ or "")
    if found is None or type(getattr(function, "__self__", None)).__name__ in ("NoneType", "module"):
        return None
    parameters = []
    for name, rest in re.findall(r"(\w+): (.*?)(?=, (?:\*, |/, )?\w+: |$)", found[1]):
        annotation, has_default, _ = rest.partition(" = ")
        parameters.append(
            Parameter(
                name,
                _annotated_type(annotation),
                ... if has_default else EMPTY,
                not re.fullmatch(r"arg\d+", name),
            )
        )
    return parameters


def declared(function: Callable[..., Any]) -> list[Parameter] | None:
    """None if it does not say."""
    try:
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError):
        return _from_docstring(function)
    parameters = [
        Parameter(
            each.name, _annotated_type(each.annotation), each.default, each.kind != each.POSITIONAL_ONLY
        )
        for each in signature.parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return parameters or None


def of_schema(schema: torch.FunctionSchema) -> list[Parameter]:
    def spelt(argument: Any) -> str:
        kind = str(argument.real_type).replace("Optional[", "?").replace("List[", "*").replace("]", "")
        marks = kind[: len(kind) - len(kind.lstrip("?*"))]
        plain = {"number": "Scalar"}.get(kind.lstrip("?*"), kind.lstrip("?*"))
        return plain + "".join("?" if mark == "?" else f"[{argument.N or ''}]" for mark in reversed(marks))

    return [
        Parameter(each.name, spelt(each), each.default_value if each.has_default_value() else EMPTY, True)
        for each in schema.arguments
    ]


def like(parameters: list[Parameter] | None, model: list[Parameter]) -> list[Parameter]:
    """Types from the model's parameters, by name and then in order. What it lacks keeps its default."""
    if parameters is None:
        return [
            replace(each, by_name=False) for each in model if each.default is EMPTY and each.type != "bool"
        ]
    theirs = {each.name: each for each in model}
    named = {each.name: theirs.pop(each.name, None) for each in parameters}
    for name in (name for name, other in named.items() if other is None):
        # `causal` is `is_causal`, and `sm_scale` is `scale`.
        word = _USUAL_NAMES.get(name, name).split("_")[-1]
        named[name] = theirs.pop(
            next((each for each in theirs if each.split("_")[-1] == word != "size"), ""), None
        )
    typed = []
    for each in parameters:
        other = named[each.name]
        if other is None and each.default is not EMPTY:
            continue
        if other is None:
            fitting = (name for name, free in theirs.items() if free.type.startswith(each.type.rstrip("[]?")))
            other = theirs.pop(next(fitting, ""), Parameter("", "Tensor"))
        kind = other.type.removesuffix("?") + "?" * (each.default is None)
        if isinstance(each.default, int) and "[" in kind:
            kind = "int"
        typed.append(replace(each, type=each.type or kind))
    return typed


def from_example(
    parameters: list[Parameter] | None, example: Sequence[Any] | Mapping[str, Any]
) -> dict[Parameter, Any]:
    """The example's values by their parameters. The others keep their defaults."""
    if parameters is None:
        names = list(example) if isinstance(example, Mapping) else [f"arg{i}" for i in range(len(example))]
        parameters = [Parameter(name, by_name=isinstance(example, Mapping)) for name in names]
    known = [each.name for each in parameters]
    values = dict(example) if isinstance(example, Mapping) else dict(zip(known, example))
    if len(values) != len(example) or not set(values) <= set(known):
        raise InputError(f"example: the function takes {', '.join(known)}")
    bound = {}
    for each in parameters:
        if each.name in values:
            kind = "Tensor?" if values[each.name] is None else type_of_value(values[each.name])
            if not kind:
                raise InputError(f"example: no case can hold '{each.name}'. Bind it with functools.partial")
            bound[Parameter(each.name, kind, by_name=each.by_name)] = values[each.name]
        elif each.default is EMPTY:
            raise InputError(f"example: it has no value for '{each.name}'")
    return bound


def _described_type(name: str, description: Any, sizes: set[str]) -> str:
    """`sizes` has the names that an expression can hold."""
    if isinstance(description, Mapping):
        keys = {key.lower(): value for key, value in description.items()}
        if "sizes" in keys:
            return "Tensor" + "?" * bool(keys.get("optional"))
        values = keys.get("among") or keys.get("range")
        values = values if isinstance(values, list | tuple) else [0]
        kinds = {_described_type(name, value, sizes) for value in values if value is not None}
        return ("float" if "float" in kinds else min(kinds, default="int")) + "?" * (None in values)
    if isinstance(description, list | tuple):
        return "int[]" if re.search(r"dims?$|axes|shape|size|stride|pad|dilation", name) else "Tensor"
    if isinstance(description, str):
        return "Scalar" if set(re.findall(r"\b[A-Za-z_]\w*\b(?!\()", description)) <= sizes else "str"
    return "Tensor?" if description is None else type_of_value(description)


def from_spec(parameters: list[Parameter] | None, spec: Mapping[str, Any]) -> list[Parameter]:
    """Types from the descriptions of a spec's arguments. What it leaves out keeps its default."""
    args = spec["args"]
    shapes = [each for each in args.values() if not isinstance(each, str) and "among" not in str(each)]
    sizes = set(re.findall(r"\w+", str([spec.get("sizes"), shapes]))) | {"inf", "nan"}
    if parameters is None or all(re.fullmatch(r"arg\d+", each.name) for each in parameters):
        types = [each.type for each in parameters or []] + [""] * len(args)
        parameters = [Parameter(name, kind) for name, kind in zip(args, types) if name != "comment"]
    typed = []
    for each in parameters:
        if each.name in args:
            described = _described_type(each.name, args[each.name], sizes)
            kind = each.type.removesuffix("?") + "?" * described.endswith("?") if each.type else described
            typed.append(replace(each, type=kind))
        elif each.default is EMPTY:
            typed.append(replace(each, type=each.type or "Tensor"))
    return typed


def call(function: Callable[..., Any], parameters: Sequence[Parameter], values: Sequence[Any]) -> Any:
    args = [value for each, value in zip(parameters, values) if not each.by_name]
    return function(*args, **{each.name: value for each, value in zip(parameters, values) if each.by_name})
