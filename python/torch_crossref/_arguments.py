"""The arguments that a kernel is given, and the examples' values for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils import _pytree

from ._derivation.scalars import in_place_of_none, is_uniform
from ._modules import ModuleState
from ._pairing import usual_name
from ._report import InputError, Json
from ._signature import EMPTY, Parameter, type_of_value


def _type_of(values: Sequence[Any]) -> str:
    """The schema type of these values. It is empty if no case can hold them."""
    kinds = {type_of_value(each) for each in values if each is not None}
    kind = "float" if kinds == {"int", "float"} else "" if len(kinds) > 1 else min(kinds, default="Tensor")
    return kind and kind + "?" * any(each is None for each in values)


def can_vary(parameter: Parameter) -> bool:
    """Whether its default is no tensor, and other values are known for it."""
    default = parameter.default
    if default is None:
        return bool(parameter.literals or in_place_of_none(parameter.name)) and "Tensor" not in parameter.type
    return type(default) in (bool, int, float, str) or (type(default) is tuple and is_uniform(default))


@dataclass(frozen=True)
class Nest:
    """A tuple, a list or a dict that holds tensors. Each of its leaves is an argument of its own."""

    parameter: Parameter
    structure: _pytree.TreeSpec
    leaves: list[str]


@dataclass
class Call:
    parameters: list[Parameter] = field(default_factory=list)
    examples: list[Json] = field(default_factory=list)  #: Each has a value for each parameter.
    state: ModuleState = field(default_factory=ModuleState)
    nests: list[Nest] = field(default_factory=list)
    defaults: list[str] = field(default_factory=list)  #: The parameters that no example gives.
    keywords: list[str] = field(default_factory=list)  #: Those that the reference takes but does not declare.

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.parameters]

    @property
    def as_given(self) -> list[Parameter]:
        """The parameters as the user's functions have them."""
        whole = {leaf: nest.parameter for nest in self.nests for leaf in nest.leaves}
        return list(
            dict.fromkeys(
                whole.get(each.name, each) for each in self.parameters if each.name not in self.state.values
            )
        )

    def on_host(self) -> list[str]:
        """The tensors that an example keeps on the CPU while others are on a device, such as lengths."""
        tensors = [item for example in self.examples for item in example.items() if torch.is_tensor(item[1])]
        on_device = {name for name, each in tensors if not each.is_cpu}
        return [name for name, _ in tensors if on_device and name not in on_device]

    def leaves_of(self, names: Sequence[str]) -> list[str]:
        nests = {nest.parameter.name: nest.leaves for nest in self.nests}
        return [leaf for name in names for leaf in nests.get(name, [name])]

    def with_nests(self, args: Json) -> Json:
        """Rebuilds nested arguments, and restores the tuples that the dispatcher has turned into lists."""
        tuples = {
            name: tuple(args[name])
            for example in self.examples[:1]
            for name, each in example.items()
            if isinstance(each, tuple) and isinstance(args.get(name), list)
        }
        return (
            args
            | tuples
            | {
                nest.parameter.name: _pytree.tree_unflatten(
                    [args[leaf] for leaf in nest.leaves], nest.structure
                )
                for nest in self.nests
            }
        )

    def add(self, parameter: Parameter, values: Sequence[Any]) -> None:
        """Adds a parameter, with its value in each example."""
        leaves, structures = zip(*map(_pytree.tree_flatten, values))
        if not torch.is_tensor(values[0]) and any(map(torch.is_tensor, leaves[0])):
            if any(each != structures[0] for each in structures):
                raise InputError(f"examples: '{parameter.name}' must hold as many tensors in each")
            nest = Nest(
                replace(parameter, type="Tensor"),
                structures[0],
                [f"{parameter.name}_{i}" for i in range(len(leaves[0]))],
            )
            self.nests.append(nest)
            for name, own in zip(nest.leaves, zip(*leaves)):
                self.add(Parameter(name), own)
            return
        if not (kind := _type_of(values)):
            raise InputError(f"example: no case can hold '{parameter.name}'. Bind it with functools.partial")
        self.parameters.append(replace(parameter, type=kind))
        for example, value in zip(self.examples, values):
            example[parameter.name] = value

    def can_add(self, parameter: Parameter) -> bool:
        """Whether it can be passed by name, and no argument of the call has that name yet."""
        taken = [*self.names, *self.state.values, *(each.name for each in self.as_given)]
        return parameter.by_name and parameter.name not in taken

    def add_default(self, parameter: Parameter) -> None:
        """Passes a parameter that the examples leave out. A copy of this call is left as it was."""
        name, default = parameter.name, parameter.default
        value = float(default) if parameter.type == "float" and type(default) is int else default
        self.parameters = [*self.parameters, Parameter(name, _type_of([value]), by_name=True)]
        self.examples = [example | {name: value} for example in self.examples]
        self.defaults = [*self.defaults, name]

    def add_shared_defaults(self, own: Sequence[Parameter], theirs: Sequence[Parameter]) -> None:
        """Passes the scalars that have one default in the kernel and the reference, so that they vary."""
        shared = {usual_name(each.name): each.default for each in theirs}
        for each in own:
            other = shared.get(usual_name(each.name), EMPTY)
            if self.can_add(each) and can_vary(each) and not torch.is_tensor(other) and other == each.default:
                self.add_default(each)

    def retype(self, described: Json) -> None:
        """Widens the types to what a spec gives these arguments."""
        for i, each in enumerate(self.parameters):
            keys = described.get(each.name)
            if isinstance(keys, Mapping) and "sizes" not in keys:
                self.parameters[i] = replace(
                    each, type=_type_of([*keys["among"], *(one[each.name] for one in self.examples)])
                )
            elif isinstance(keys, Mapping) and keys.get("optional"):
                self.parameters[i] = replace(each, type="Tensor?")


def _by_name(parameters: Sequence[Parameter], example: Any) -> Json:
    known = [each.name for each in parameters]
    values = dict(example) if isinstance(example, Mapping) else dict(zip(known, example))
    if len(values) != len(example) or not set(values) <= set(known):
        raise InputError(f"example: the function takes {', '.join(known)}")
    return values


def from_examples(parameters: list[Parameter] | None, examples: Sequence[Any]) -> Call:
    """The parameters that some example gives. The others keep their defaults."""
    for example in examples:
        if not isinstance(example, torch.Tensor | tuple | list | Mapping):
            raise InputError(
                f"example: expected a tuple or a dict of arguments, got {type(example).__name__}"
            )
    examples = [(each,) if torch.is_tensor(each) else each for each in examples]
    if not examples:
        return Call()
    if parameters is None:
        first = examples[0]
        names = list(first) if isinstance(first, Mapping) else [f"arg{i}" for i in range(len(first))]
        parameters = [Parameter(name, by_name=isinstance(first, Mapping)) for name in names]
    given = [_by_name(parameters, each) for each in examples]
    call = Call(examples=[{} for _ in given])
    for each in parameters:
        values = [one.get(each.name, each.default) for one in given]
        if any(value is EMPTY for value in values):
            advice = ". Each of examples= is one call, and a single call goes in example=" * (len(given) > 1)
            raise InputError(f"example: it has no value for '{each.name}'{advice}")
        if any(each.name in one for one in given):
            call.add(Parameter(each.name, by_name=each.by_name), values)
    return call
