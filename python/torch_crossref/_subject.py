"""Makes an op of whatever is to be checked, and a spec of whatever it is to be held to."""

import contextlib
import copy
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from . import _derive, _host, _signature
from ._calls import find_op, flatten
from ._library import PathLike, ops
from ._options import op_name, registry_op
from ._report import InputError, Json
from ._signature import EMPTY, Parameter


@dataclass(frozen=True)
class Subject:
    """The arguments of `check` that say what is checked against what."""

    kernel: Any
    like: Any = None
    reference: Any = None
    spec: PathLike | Mapping[str, Any] | None = None
    example: Any = None
    mutates: Sequence[str] = ()
    strides: bool = False

    @property
    def name(self) -> str:
        function = getattr(self.kernel, "func", self.kernel)
        plain = re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__), flags=re.ASCII)
        return (
            op_name(self.kernel) or f"python::{'function' if plain in ('', 'lambda') else plain.strip('_')}"
        )


def _schema_of(name: str, what: str) -> torch.FunctionSchema:
    try:
        return find_op(name)._schema
    except AttributeError:
        raise InputError(f"{what}: there is no op {name}") from None


def _settle(subject: Subject) -> Subject:
    """Puts an op of the registry in `like`, and anything else in `reference`."""
    if subject.like is not None and (subject.reference is not None or subject.spec is not None):
        raise InputError("give like=, or else reference= or spec=")
    model = subject.reference if subject.like is None else subject.like
    is_bare = subject.spec is None and subject.example is None
    if model is not None and is_bare and (record := registry_op(model)):
        return replace(subject, like=record, reference=None)
    if isinstance(subject.like, str) and is_bare and not op_name(subject.kernel):
        _schema_of(str(op_name(model)), "like")
    # A plug-in may have a record of this name, and only libcrossref will know.
    if isinstance(subject.like, str) and is_bare:
        return replace(subject, like=op_name(model))
    return replace(subject, like=None, reference=model)


def _read_spec(spec: PathLike | Mapping[str, Any]) -> Json:
    if isinstance(spec, Mapping):
        return {"format": 1, **copy.deepcopy(dict(spec))}
    try:
        content = json.loads(ops.read_json(str(spec)) or "{}")
    except RuntimeError as error:
        raise InputError(str(error)) from None
    if not isinstance(content, dict):
        raise InputError(f"{spec}: expected an object")
    return {key.lower(): value for key, value in content.items()}


def _roles(spec: Json) -> dict[str, str]:
    described = {name: value for name, value in spec.get("args", {}).items() if isinstance(value, Mapping)}
    return {
        name: re.sub(r"\W", "_", str(value.get("role", "input")).lower()) for name, value in described.items()
    }


def _adapt_reference(
    reference: Callable[..., Any], names: list[str], buffers: list[str]
) -> Callable[[Json], Any]:
    """The reference as a function of the op's arguments, of which it may take only some."""
    own = _signature.declared(reference)
    required = [each.name for each in own or [] if each.default is EMPTY]
    if own is not None and set(required) <= set(names) and all(each.by_name for each in own):
        taken = [each.name for each in own if each.name in names]
        return lambda values: reference(**{name: values[name] for name in taken if name in values})
    if own is None or len(own) < len(names):
        names = [name for name in names if name not in buffers][: None if own is None else len(own)]
    return lambda values: reference(*(values[name] for name in names if name in values))


class _Definitions:
    """The ops of one check. They go when it ends."""

    def __init__(self) -> None:
        self._library = torch.library.Library("python", "FRAGMENT")

    def add(
        self,
        name: str,
        parameters: Sequence[Parameter],
        written: Sequence[str],
        returns: str,
        body: Callable[..., Any],
    ) -> None:
        def spell(index: int, each: Parameter) -> str:
            kind = each.type.replace("Tensor", f"Tensor(a{index}!)") if each.name in written else each.type
            return f"{kind} {each.name}"

        self._library.define(
            f"{name.split('::')[1]}({', '.join(spell(*each) for each in enumerate(parameters))}) -> {returns}"
        )
        self._library.impl(name.split("::")[1], body, "CompositeImplicitAutograd")

    def close(self) -> None:
        self._library._destroy()
        _host.open_layouts.clear()


def _as_tensors(result: Any) -> list[torch.Tensor | None]:
    values = [] if result is None else flatten(result)
    return [each if each is None else torch.as_tensor(each) for each in values]


def _define_kernel(
    subject: Subject, parameters: list[Parameter], written: list[str], returns: int, into: _Definitions
) -> None:
    """`returns` counts only beside written arguments, whose number would otherwise not be known."""

    def body(*values: Any) -> Any:
        results = _as_tensors(_signature.call(subject.kernel, parameters, values))
        if not written:
            return results
        targets = [value for each, value in zip(parameters, values) if each.name in written]
        fresh = [result for result in results if not any(result is target for target in targets)]
        if len(fresh) != returns:
            raise TypeError(f'it returns {len(fresh)} new tensors, and the spec\'s "returns" has {returns}')
        return tuple(fresh) if returns > 1 else fresh[0] if fresh else None

    into.add(
        subject.name,
        parameters,
        written,
        f"({', '.join(['Tensor'] * returns)})" if written else "Tensor?[]",
        body,
    )
    if not subject.strides:
        _host.open_layouts.add(subject.name)


def _parameters_and_spec(subject: Subject) -> tuple[list[Parameter], Json | None]:
    """The spec is None if it is still to be guessed, or there is none."""
    is_op = op_name(subject.kernel) is not None
    own = (
        _signature.of_schema(_schema_of(subject.name, "kernel"))
        if is_op
        else _signature.declared(subject.kernel)
    )
    if subject.spec is not None:
        if subject.example is not None:
            raise InputError("give spec= or example=, not both")
        spec = _read_spec(subject.spec)
        return own if own and is_op else _signature.from_spec(own, spec.get("args", {})), spec
    if subject.example is not None:
        example = (subject.example,) if isinstance(subject.example, torch.Tensor) else subject.example
        bound = _signature.from_example(own, example)
        return own if own and is_op else list(bound), _derive.from_example(
            {each.name: value for each, value in bound.items()}
        )
    if own and is_op:
        return own, None
    if subject.like is not None:
        return _signature.like(own, _signature.of_schema(_schema_of(subject.like, "like"))), None
    model = _signature.declared(subject.reference) if own is None and callable(subject.reference) else None
    return _derive.typed_by_name(own or [replace(each, by_name=False) for each in model or []]), None


def _define(subject: Subject, into: _Definitions) -> Json | None:
    """Gives the spec, if the op is held to one."""
    parameters, spec = _parameters_and_spec(subject)
    names = [each.name for each in parameters]
    if unknown := set(subject.mutates) - set(names):
        raise InputError(f"mutates: there is no parameter '{unknown.pop()}', only {', '.join(names)}")
    roles = _roles(spec or {})
    if op_name(subject.kernel) is None:
        written = [name for name in names if name in subject.mutates or roles.get(name, "input") != "input"]
        _define_kernel(subject, parameters, written, len((spec or {}).get("returns", [])), into)
    if subject.reference is None:
        return spec
    name = op_name(subject.reference)
    adapted = None
    if name is None:
        buffers = [each for each, role in roles.items() if role in ("output", "scratch")]
        function = adapted = _adapt_reference(subject.reference, names, buffers)
        name = "python::reference"
        into.add(
            name, parameters, [], "Tensor?[]", lambda *values: _as_tensors(function(dict(zip(names, values))))
        )
    return {"format": 1, **(spec or _derive.guess(parameters, adapted)), "reference": name}


@contextlib.contextmanager
def described(subject: Subject) -> Iterator[list[str]]:
    """Gives the flags that say what the op `subject.name` is held to. The op exists meanwhile."""
    subject = _settle(subject)
    if op_name(subject.kernel) is None:
        if hasattr(subject.kernel, "arg_names"):
            raise InputError(
                "a Triton kernel needs a grid and its outputs, so give the function that launches it"
            )
        if not callable(subject.kernel):
            raise InputError(f"expected a callable or an op's name, got {type(subject.kernel).__name__}")
        if subject.like is None and subject.reference is None and subject.spec is None:
            raise InputError("say what the function should equal, with like=, reference= or spec=")
    elif subject.reference is None and not isinstance(subject.spec, Mapping):
        # Its library may still have to be loaded.
        yield [f"--like={subject.like}"] * (subject.like is not None) + [f"--spec={subject.spec}"] * (
            subject.spec is not None
        )
        return
    with (
        contextlib.closing(_Definitions()) as definitions,
        tempfile.TemporaryDirectory(prefix="crossref-") as folder,
    ):
        spec = _define(subject, definitions)
        if spec is None:
            yield [f"--like={subject.like}"]
            return
        path = Path(folder) / "spec"
        path.write_text(json.dumps({**spec, "op": subject.name}, default=lambda dtype: str(dtype)))
        try:
            yield [f"--spec={path}"]
        except InputError as error:
            shown = "spec" if subject.spec is None or isinstance(subject.spec, Mapping) else str(subject.spec)
            raise InputError(str(error).replace(str(path), shown)) from None
