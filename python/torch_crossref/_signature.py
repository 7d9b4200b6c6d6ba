"""The parameters of a Python callable, with the types that an op's schema needs."""

import ast
import contextlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx.operator_schemas import get_signature_for_torch_op

from ._pairing import pair

EMPTY = inspect.Parameter.empty

#: ATen takes an int for these, and Python a word.
_ENUMS = ("reduction", "interpolation_mode", "padding_mode")
_LITERAL = re.compile(r"Literal(\[.*?\])")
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
    literals: tuple[Any, ...] = field(default=(), compare=False)  #: The values that a `Literal` allows it.


def _literals(annotation: Any) -> tuple[Any, ...]:
    """The values of a `Literal`, read from the annotation's text, since it may be only a string."""
    found = _LITERAL.search(str(getattr(annotation, "__value__", annotation)))
    with contextlib.suppress(ValueError, SyntaxError):
        return tuple(ast.literal_eval(found[1])) if found else ()
    return ()


def _annotated_type(annotation: Any) -> str:
    words = _LITERAL.sub("", str(annotation))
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
    """The function's parameters, or None if it declares none."""
    try:
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError):
        return _from_docstring(function)
    parameters = [
        Parameter(
            each.name,
            _annotated_type(each.annotation),
            each.default,
            each.kind != each.POSITIONAL_ONLY,
            _literals(each.annotation),
        )
        for each in signature.parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return parameters or None


def for_builtin(function: Callable[..., Any], names: Sequence[str]) -> list[Parameter]:
    """Parameters for a builtin. Those whose names it knows go by name, since some may be left out."""
    known = {name for each in get_signature_for_torch_op(function) or [] for name in each.parameters}
    return [Parameter(name, by_name=i > 0 and known >= {*names[i:]}) for i, name in enumerate(names)]


def takes_keywords(function: Callable[..., Any]) -> bool:
    """Whether it has `**kwargs` beside parameters of its own."""
    try:
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError):
        return False
    return declared(function) is not None and any(
        each.kind == each.VAR_KEYWORD for each in signature.parameters.values()
    )


def tables_of(function: Any) -> list[list[str]]:
    """The keys of each dict that its code uses, and the words of each tuple or set."""
    function = getattr(function, "func", function)
    owner = function if isinstance(function, torch.nn.Module) else getattr(function, "__self__", None)
    function = function.forward if isinstance(function, torch.nn.Module) else function
    try:
        function = inspect.unwrap(function)
        names, code = inspect.getclosurevars(function), function.__code__
    except (TypeError, ValueError):
        return []
    held = [*names.nonlocals.values(), *names.globals.values(), *code.co_consts]
    held += [inspect.getattr_static(owner, name, None) for name in code.co_names]
    tables = (each for each in held if isinstance(each, dict | tuple | list | set | frozenset))
    return [sorted(word for word in each if type(word) is str) for each in tables]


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
    """Takes types from the parameters of the op `model`. A parameter that it lacks keeps its default."""
    if parameters is None:
        return [
            replace(each, by_name=False) for each in model if each.default is EMPTY and each.type != "bool"
        ]
    pairs: dict[str, Parameter] = {}
    pair(parameters, model, "equal", pairs)
    pair(parameters, model, "last_word", pairs)
    required = [each for each in parameters if each.default is EMPTY]
    pair(required, model, "any", pairs, lambda our, their: their.type.startswith(our.type.rstrip("[]?")))
    typed = []
    for each in parameters:
        if each.name not in pairs and each.default is not EMPTY:
            continue
        other = pairs.get(each.name, Parameter("", "Tensor"))
        kind = other.type.removesuffix("?") + "?" * (each.default is None)
        if isinstance(each.default, int) and "[" in kind:
            kind = "int"
        if other.name in _ENUMS and not isinstance(each.default, int):
            kind = "str"
        typed.append(replace(each, type=each.type or kind))
    return typed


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
