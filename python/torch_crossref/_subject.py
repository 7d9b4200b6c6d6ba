"""Makes an op of whatever is to be checked, and a spec of whatever it is to be held to."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from . import _examples, _host, _signature
from ._arguments import Call, from_examples
from ._calls import find_op
from ._definitions import Definitions
from ._derivation import guess
from ._derivation.derive import Derivation, Roles, describe_state
from ._derivation.omitted import Omitted
from ._derivation.scalars import Hints
from ._library import PathLike, ops
from ._modules import as_function, mode_left_out, module_of, on_cpu, shared_state
from ._options import differs_from_its_op, many, op_name, registry_op, strings
from ._reference import Adapted
from ._report import InputError, Json
from ._request import Request, attachment
from ._signature import EMPTY, Parameter
from ._triton import interprets_triton


@dataclass(frozen=True)
class Subject:
    """The arguments of `check` that say what is checked against what."""

    kernel: Any
    like: Any = None
    reference: Any = None
    spec: PathLike | Mapping[str, Any] | None = None
    examples: Sequence[Any] = ()
    mutates: Sequence[str] = ()
    strict: bool = False
    dtypes: Sequence[Any] = ()
    accepts: Sequence[str] = ()
    #: What the user should know of how the samples came about, and of what they leave out.
    notes: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    #: What trial calls are made of. It is the reference as the user gave it.
    probed: Any = None

    @classmethod
    def of(cls, kernel: Any, reference: Any, options: Mapping[str, Any]) -> "Subject":
        """From the keywords of `check`."""
        example, examples = options.get("example"), options.get("examples", ())
        if not isinstance(examples, list | tuple):
            raise InputError(f"examples: expected a list of calls, got {type(examples).__name__}")
        return cls(
            as_function(kernel),
            options.get("like"),
            as_function(reference),
            options.get("spec"),
            [*([] if example is None else [example]), *examples],
            many(options.get("mutates")),
            options.get("strict", False),
            many(options.get("dtypes")),
            many(options.get("accepts")),
        )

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
    is_bare = subject.spec is None and not subject.examples
    if isinstance(subject.like, str) and "(" in subject.like and not is_bare:
        raise InputError(f"like: with example=, give only the op's name, not {subject.like}")
    model = on_cpu(model)
    subject = replace(subject, probed=model)
    record = None if model is None else registry_op(model, any_overload=subject.like is not None and is_bare)
    if record is not None and (is_bare or not differs_from_its_op(model)):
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
            else json.loads(ops.strict_json(str(spec)) or "0")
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


def _declared(subject: Subject) -> list[Parameter] | None:
    if op_name(subject.kernel) is None:
        return _signature.declared(subject.kernel)
    return _signature.of_schema(_schema_of(subject.name, "kernel"))


def _call(subject: Subject, spec: Json | None) -> Call:
    """The parameters that the user gives the kernel, and the examples' values for them."""
    own = _declared(subject)
    keywords = dict.fromkeys(name for each in subject.examples if isinstance(each, Mapping) for name in each)
    if own and op_name(subject.kernel) is None and _signature.takes_keywords(subject.kernel):
        own += [Parameter(name, by_name=True) for name in keywords if all(each.name != name for each in own)]
    call = from_examples(own, subject.examples)
    if call.nests and (spec is not None or op_name(subject.kernel) is not None):
        raise InputError(
            f"example: '{call.nests[0].parameter.name}' holds several tensors, "
            "which only a plain function without a spec can take"
        )
    if spec is not None:
        call.parameters = _signature.from_spec(own, spec)
    elif subject.like is not None:
        schema = _schema_of(subject.like.partition("(")[0], "like")
        call.parameters = _signature.like(own, _signature.of_schema(schema))
    elif not subject.examples:
        model = (
            _signature.declared(subject.reference) if own is None and callable(subject.reference) else None
        )
        call.parameters = guess.typed_by_name(own or [replace(each, by_name=False) for each in model or []])
    if unknown := set(call.leaves_of(subject.mutates)) - set(call.names):
        raise InputError(f"mutates: there is no parameter '{unknown.pop()}', only {', '.join(call.names)}")
    return call


def _passable(subject: Subject) -> list[Parameter]:
    """The kernel's inputs. Where an op stands in for the reference, only those that it has too."""
    name = op_name(subject.reference)
    known = None if name is None else [each.name for each in _schema_of(name, "reference").arguments]
    return [
        each
        for each in _declared(subject) or []
        if each.name not in _written(subject, None) and (known is None or each.name in known)
    ]


def _hints(own: Sequence[Parameter], theirs: Sequence[Parameter], reference: Any) -> Hints:
    """The kernel's `Literal` comes before the reference's, since it states what the kernel is meant for."""
    literals: dict[str, Sequence[Any]] = {
        each.name: each.literals for each in (*theirs, *own) if each.literals
    }
    return Hints(literals, _signature.tables_of(reference))


def _derived_spec(subject: Subject, call: Call, written: list[str]) -> Json:
    """It adds shared defaults to `call`, and the buffers that a module updates to `written`."""
    function = subject.probed if callable(subject.probed) else None
    own = _declared(subject) or []
    if not call.examples:
        probe = Adapted(function, call, written).for_probing() if function else None
        weights = list(call.state.values.values()) or _weights(subject.kernel) or _weights(function)
        call.examples = [guess.guess(call.parameters, probe, call.state.values, weights)]
    theirs = (_signature.declared(function) if function else None) or []
    call.add_shared_defaults(own, theirs)
    tensors: list[Json] = [{} for _ in call.examples]
    keys: dict[str, Json] = {}
    adapted = Adapted(function, call, written) if function else None
    if function and adapted:
        call.state = call.state if adapted.uses_state() else call.state.frozen()
        call.state.mark_written(updated := Adapted(function, call, written).written_state())
        written += updated
        omitted = Omitted(function, call, written)
        omitted.add_keywords(passable := _passable(subject))
        omitted.add_tensors(passable)
        tensors, keys = omitted.tensors, omitted.keys
        adapted = Adapted(function, call, written)
    examples = [each | added | call.state.values for each, added in zip(call.examples, tensors)]
    derivation = Derivation(
        sorted(examples, key=lambda each: -sum(map(torch.is_tensor, each.values()))),
        adapted.for_probing() if adapted else None,
        Roles(written, adapted.buffers if adapted else [], call.state.values, call.defaults),
    )
    optional = [each.name for each in own if each.default is None]
    spec = derivation.spec(
        {} if subject.examples else guess.GUESSED_SIZES, optional, _hints(own, theirs, function)
    )
    for name, each in keys.items():
        spec["args"][name] |= each
    call.retype(spec["args"])
    if adapted and written and op_name(subject.kernel) is None:
        spec["returns"] = [{}] * adapted.own_results(derivation.call(derivation.sizes.values()))
    if call.state.fixed and (weights := _weights(subject.kernel)):
        spec["dtypes"] = [weights[0].dtype]
    spec["dtypes"] += subject.dtypes
    shapes = (
        f"{name}[{', '.join(map(str, each['sizes']))}]"
        for name, each in spec["args"].items()
        if isinstance(each, dict) and "sizes" in each
    )
    source = "from the example" if subject.examples else "guessed, for want of an example="
    subject.notes.append(f"Shapes {source}: {', '.join(shapes)}")
    if interprets_triton():
        subject.not_covered.append("more than 600 rows, since Triton's interpreter is slow")
    if unequal := derivation.needlessly_equal():
        subject.not_covered.append(f"calls with {' or '.join(unequal)}. Give an example in which they differ")
    if derivation.kept:
        subject.not_covered.append(
            f"other values than the example's for {', '.join(derivation.kept)}. A spec can vary them"
        )
    return spec


def _weights(function: Any) -> list[torch.Tensor]:
    module = module_of(function)
    return [] if module is None else list(module.parameters())


def _trainable(call: Call) -> list[str]:
    """The tensors that require a gradient in an example, or in the kernel's module."""
    given = [item for example in call.examples for item in example.items()]
    if bound := call.state.kernel:
        own = bound.module.state_dict(keep_vars=True)
        given += [(name, own[path]) for name, path in bound.paths.items()]
    return sorted({name for name, value in given if torch.is_tensor(value) and value.requires_grad})


def _define(subject: Subject, into: Definitions, files: dict[str, torch.Tensor]) -> Json | None:
    """Defines the ops, and returns the spec if any. It adds the examples' side files to `files`."""
    spec = None if subject.spec is None else _read_spec(subject.spec)
    call = _call(subject, spec)
    written = [name for name in call.names if name in call.leaves_of(_written(subject, spec))]
    # A string is an op's name, or lines as in a spec.
    reference = subject.reference if isinstance(subject.reference, str) else op_name(subject.reference)
    is_python = subject.reference is not None and reference is None
    if is_python:
        call.state = shared_state(subject.kernel, subject.reference, call.names)
    trainable = _trainable(call)
    if spec is not None:
        call.state = call.state if module_of(subject.reference) is not None else call.state.frozen()
        spec["args"] = {
            **spec["args"],
            **{name: describe_state(each) for name, each in call.state.values.items()},
        }
    elif subject.reference is not None:
        spec = {"format": 1, **_derived_spec(subject, call, written)}
    own = _declared(subject)
    # The kernel's `**kwargs` may or may not be meant for the reference's further parameters.
    is_open = is_python and op_name(subject.kernel) is None and _signature.takes_keywords(subject.kernel)
    further = (_signature.declared(subject.reference) if is_open else None) or []
    if left := [
        each.name
        for each in {each.name: each for each in (*(own or []), *further)}.values()
        if each.default is not EMPTY and not set(call.leaves_of([each.name])) <= set(call.names)
    ]:
        subject.not_covered.append(f"parameters that were left at their defaults: {', '.join(left)}")
    if mode := mode_left_out(subject.kernel, subject.reference):
        subject.not_covered.append(f"the module in {mode} mode")
    if frozen := call.state.frozen_in_kernel_alone():
        subject.not_covered.append(
            f"the gradients of {', '.join(frozen[:8])}, which the kernel does not train"
        )
    if call.state.fixed:
        subject.not_covered.append(
            f"other values and the gradients of {', '.join(call.state.fixed[:8])}. "
            "They vary if the kernel and the reference are modules that both have them"
        )
    function = Adapted(subject.reference, call, written) if is_python else None
    if own and op_name(subject.kernel) is not None:
        call.parameters = own
    call.parameters += [Parameter(name, "Tensor") for name in call.state.values]
    if function is not None:
        reference = into.add_reference(function, call.parameters)
    if op_name(subject.kernel) is None:
        returns = len(many((spec or {}).get("returns")))
        into.add_kernel(subject.name, subject.kernel, call, written, returns, function)
        if not subject.strict:
            _host.plain_functions.add(subject.name)
    if spec is None:
        return None
    if subject.examples:
        examples = [each | call.state.values for each in call.examples]
        spec["examples"] = [
            *many(spec.get("examples")),
            *_examples.store(examples, spec, subject.dtypes, files),
        ]
    spec["accepts"] = [*many(spec.get("accepts")), *subject.accepts]
    spec["trainable"] = [*many(spec.get("trainable")), *(name for name in trainable if name in spec["args"])]
    return spec | ({"reference": reference} if reference else {})


@contextlib.contextmanager
def described(subject: Subject) -> Iterator[Request]:
    """Yields the options that select the op and say what it should equal. The op exists meanwhile."""
    subject = _settle(subject)
    if op_name(subject.kernel) is None:
        if hasattr(subject.kernel, "arg_names"):
            raise InputError(
                "a Triton kernel needs a grid and its outputs, so give the function that launches it"
            )
        for each in (subject.kernel, subject.reference):
            if isinstance(each, type) and issubclass(each, torch.nn.Module):
                raise InputError(
                    f"{each.__name__} is a class. Give a module that is made from it, as {each.__name__}(...)"
                )
        if not callable(subject.kernel):
            raise InputError(f"expected a callable or an op's name, got {type(subject.kernel).__name__}")
    is_plain = op_name(subject.kernel) is None
    if (
        (is_plain or subject.examples)
        and subject.like is None
        and subject.reference is None
        and subject.spec is None
    ):
        raise InputError("say what the function should equal, with like=, reference= or spec=")
    if (
        not is_plain
        and subject.reference is None
        and not isinstance(subject.spec, Mapping)
        and not subject.examples
    ):
        # Its library may still have to be loaded, so its schema cannot be read here.
        yield {"ops": [subject.name], "like": subject.like or "", "specs": strings(subject.spec)}
        return
    with contextlib.closing(Definitions()) as definitions:
        files: dict[str, torch.Tensor] = {}
        spec = _define(subject, definitions, files)
        if spec is None:
            yield {"ops": [subject.name], "like": subject.like}
            return
        # The completed spec keeps the name of the user's file, so that errors point there.
        name = "spec" if subject.spec is None or isinstance(subject.spec, Mapping) else str(subject.spec)
        files = {str(Path(name).parent / file): content for file, content in files.items()}
        files[name] = attachment(json.dumps({**spec, "op": subject.name}, default=str))
        yield {"ops": [subject.name], "specs": [name], "attachments": files}
