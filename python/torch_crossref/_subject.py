"""Makes an op of whatever is to be checked, and a spec of whatever it is to be held to."""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from . import _derive, _host, _signature
from ._calls import find_op, flatten
from ._library import PathLike, ops
from ._options import many, op_name, registry_op
from ._reference import Adapted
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
    strict: bool = False
    dtypes: Sequence[Any] = ()
    #: What the user should know of how the samples came about.
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        function = getattr(self.kernel, "func", self.kernel)
        plain = re.sub(
            r"^[\W\d_]+|\W", "", getattr(function, "__name__", type(function).__name__), flags=re.ASCII
        )
        return op_name(self.kernel) or f"python::{'function' if plain in ('', 'lambda') else plain}"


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
    if model is not None and not callable(model) and not isinstance(model, str):
        raise InputError(f"expected a callable or an op's name to compare with, got {type(model).__name__}")
    is_bare = subject.spec is None and subject.example is None
    record = None if model is None else registry_op(model, any_overload=subject.like is not None and is_bare)
    if record is not None:
        return (
            replace(subject, like=record, reference=None)
            if is_bare
            else replace(subject, like=None, reference=record)
        )
    # A plug-in may have a record of this name, and only libcrossref will know.
    if isinstance(subject.like, str) and is_bare:
        return replace(subject, like=op_name(model))
    return replace(subject, like=None, reference=model)


def _read_spec(spec: PathLike | Mapping[str, Any]) -> Json:
    try:
        content = (
            {"format": 1, **spec}
            if isinstance(spec, Mapping)
            else json.loads(ops.read_json(str(spec)) or "0")
        )
    except RuntimeError as error:
        raise InputError(str(error)) from None
    plain = {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    if not isinstance(plain.get("args"), Mapping):
        raise InputError(
            f'{"spec" if isinstance(spec, Mapping) else spec}: expected an object with an object "args"'
        )
    return plain


def _written(subject: Subject, spec: Json | None) -> list[str]:
    if op_name(subject.kernel) is not None:
        return [each.name for each in _schema_of(subject.name, "kernel").arguments if each.is_write]
    described = {
        name: value for name, value in (spec or {}).get("args", {}).items() if isinstance(value, Mapping)
    }
    roles = {
        name: {key.lower(): each for key, each in value.items()}.get("role", "input")
        for name, value in described.items()
    }
    return list(
        dict.fromkeys(
            [*subject.mutates, *(name for name, role in roles.items() if str(role).lower() != "input")]
        )
    )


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
        _host.plain_functions.clear()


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
    if not subject.strict:
        _host.plain_functions.add(subject.name)


def _parameters(subject: Subject, spec: Json | None) -> tuple[list[Parameter], Json | None]:
    """Those that the kernel is given, and the example's values by their names."""
    is_op = op_name(subject.kernel) is not None
    own = (
        _signature.of_schema(_schema_of(subject.name, "kernel"))
        if is_op
        else _signature.declared(subject.kernel)
    )
    example = None
    if spec is not None:
        given = _signature.from_spec(own, spec)
    elif subject.example is not None:
        if not isinstance(subject.example, torch.Tensor | tuple | list | Mapping):
            raise InputError(
                f"example: expected a tuple or a dict of arguments, got {type(subject.example).__name__}"
            )
        bound = _signature.from_example(
            own, (subject.example,) if torch.is_tensor(subject.example) else subject.example
        )
        given, example = list(bound), {each.name: value for each, value in bound.items()}
    elif subject.like is not None:
        given = _signature.like(own, _signature.of_schema(_schema_of(subject.like, "like")))
    else:
        model = (
            _signature.declared(subject.reference) if own is None and callable(subject.reference) else None
        )
        given = _derive.typed_by_name(own or [replace(each, by_name=False) for each in model or []])
    names = [each.name for each in given]
    if left := [each.name for each in own or [] if each.default is not EMPTY and each.name not in names]:
        subject.notes.append(f"Never passed, so left at their defaults: {', '.join(left)}")
    if unknown := set(subject.mutates) - set(names):
        raise InputError(f"mutates: there is no parameter '{unknown.pop()}', only {', '.join(names)}")
    return own if own and is_op else given, example


def _derived_spec(
    subject: Subject,
    parameters: list[Parameter],
    example: Json | None,
    adapted: Adapted | None,
    written: list[str],
) -> Json:
    probe = adapted.for_probing() if adapted else None
    is_guess = example is None
    example = example or _derive.guess(parameters, probe)
    spec = _derive.from_example(example, probe, _derive.GUESSED_SIZES if is_guess else None)
    for name in adapted.buffers if adapted else []:
        spec["args"][name] = {key: value for key, value in spec["args"][name].items() if key != "values"} | {
            "role": "output"
        }
    if adapted and written and op_name(subject.kernel) is None:
        spec["returns"] = [{}] * adapted.own_results(example)
    weights = list(subject.kernel.parameters()) if isinstance(subject.kernel, torch.nn.Module) else []
    spec["dtypes"] = [*([weights[0].dtype] if weights else spec["dtypes"]), *subject.dtypes]
    shapes = (
        f"{name}[{', '.join(map(str, each['sizes']))}]"
        for name, each in spec["args"].items()
        if isinstance(each, dict)
    )
    source = "guessed, for want of an example=" if is_guess else "from the example"
    subject.notes.append(f"Shapes {source}: {', '.join(shapes)}")
    return spec


def _define(subject: Subject, into: _Definitions) -> Json | None:
    """Gives the spec, if the op is held to one."""
    if subject.spec is not None and subject.example is not None:
        raise InputError("give spec= or example=, not both")
    spec = None if subject.spec is None else _read_spec(subject.spec)
    parameters, example = _parameters(subject, spec)
    names = [each.name for each in parameters]
    written = [name for name in names if name in _written(subject, spec)]
    if subject.reference is not None:
        # A string is an op's name, or lines as in a spec.
        reference = subject.reference if isinstance(subject.reference, str) else op_name(subject.reference)
        adapted = None
        if reference is None:
            function = adapted = Adapted(subject.reference, parameters, written)
            reference = "python::_reference"
            into.add(
                reference,
                parameters,
                [],
                "Tensor?[]",
                lambda *values: _as_tensors(function(dict(zip(names, values)))),
            )
        spec = {
            "format": 1,
            **(spec or _derived_spec(subject, parameters, example, adapted, written)),
            "reference": reference,
        }
    if op_name(subject.kernel) is None:
        _define_kernel(subject, parameters, written, len(many((spec or {}).get("returns"))), into)
    return spec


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
