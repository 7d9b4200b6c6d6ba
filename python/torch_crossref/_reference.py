"""A user's reference, as a function of the kernel's arguments."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from . import _signature
from ._arguments import Call
from ._calls import flatten
from ._derivation.probe import Probe, Reference, same
from ._packed import has_floats
from ._pairing import pair
from ._report import InputError, Json
from ._signature import EMPTY, Parameter

#: Starts the message of a kernel's error that counts as a refusal.
SHARED_REFUSAL = "the reference does not take these strides either"


def _fits(theirs: Parameter, mine: Parameter) -> bool:
    """A parameter with a default takes only a value of that default's type."""
    return any(theirs.default is each for each in (EMPTY, None, ...)) or _signature.type_of_value(
        theirs.default
    ) == mine.type.rstrip("?")


class Adapted:
    """Calls the reference with the kernel's arguments, paired by name, by synonym, and then in order."""

    def __init__(self, function: Callable[..., Any], call: Call, written: Sequence[str]) -> None:
        self._function = function
        self._call = call
        self._bound = call.state.reference
        self._written = written
        own = _signature.declared(function)
        parameters = [each for each in call.as_given if each.name not in call.keywords]
        # A function may take a module's tensors as further arguments.
        if sum(each.default is EMPTY for each in own or []) > len(call.as_given) - len(call.defaults):
            parameters += [Parameter(name, "Tensor") for name in call.state.values]
        if own is None:
            names = [each.name for each in parameters]
            own = _signature.for_builtin(function, [name for name in names if name not in written] or names)
        pairs: dict[str, Parameter] = {}
        pair(own, parameters, "equal", pairs)
        pair(own, parameters, "synonym", pairs)
        spare = [mine for mine in parameters if mine not in pairs.values()]
        unpaired = [each for each in own if each.name not in pairs]
        surplus = sum(mine.type.startswith("Tensor") for mine in spare) - sum(
            each.default is EMPTY for each in unpaired
        )
        #: The written arguments that it does not take, and which are therefore only outputs.
        self.buffers = [mine.name for mine in spare if mine.name in written][: max(surplus, 0)]
        spare = [mine for mine in spare if mine.name not in self.buffers]
        pair(own, spare, "any", pairs, _fits)
        spare = [mine for mine in spare if mine not in pairs.values()]
        for each in unpaired:
            if each.name not in pairs and each.default is EMPTY:
                raise InputError(f"the kernel has no argument for the reference's '{each.name}'")
        self._pairs = {each: pairs[each.name].name for each in own if each.name in pairs}
        self._taken = [each for each in own if each in self._pairs]
        keywords = [each for each in call.parameters if each.name in call.keywords]
        for mine in keywords + spare * _signature.takes_keywords(function):
            if mine.by_name and mine.name not in call.state.values:
                self._pairs[mine] = mine.name
                self._taken.append(mine)

    def __call__(self, args: Json) -> list[Any]:
        """The reference's results, without the arguments that it has written in place."""
        args = self._call.with_nests(args)
        taken = [each for each in self._taken if self._pairs[each] in args]
        run = functools.partial(
            _signature.call, self._function, taken, [args[self._pairs[each]] for each in taken]
        )
        result = self._bound(args, run) if self._bound else run()
        targets = [args.get(name) for name in self._written]
        return [
            each
            for each in ([] if result is None else flatten(result))
            if each is None or not any(each is target for target in targets)
        ]

    def raises_alike(self, args: Json, error: Exception) -> bool:
        """Whether it raises the kernel's error on the kernel's own tensors. It usually gets dense copies."""
        try:
            with torch.no_grad():
                self(args)
        except Exception as own:
            return str(own) == str(error)
        return False

    def for_probing(self) -> Reference:
        """The reference for trial calls. A module is copied, and cast to the arguments' dtype."""
        twin = copy.copy(self)
        if not isinstance(self._function, torch.nn.Module):
            return twin
        module = twin._function = copy.deepcopy(self._function)
        twin._bound = self._bound and replace(self._bound, module=module)

        def probe(args: Json) -> list[Any]:
            floating = [each for each in args.values() if has_floats(each)]
            if floating:
                module.to(floating[0].dtype)
            return twin(args)

        return probe

    def uses_state(self) -> bool:
        """Whether the result depends on each of the module's tensors. A function may use its own copies."""
        state = self._call.state.values
        if not state or isinstance(self._function, torch.nn.Module):
            return True
        args = {**self._call.examples[0], **state}
        for name, each in args.items():
            if has_floats(each):
                args[name] = torch.rand(each.shape, generator=torch.Generator().manual_seed(0)) + 0.5
        probe = Probe(self, self._written, args)
        usual = probe.results(args)
        return bool(probe) and not any(
            same(usual, probe.results({**args, name: args[name].square()})) for name in state
        )

    def written_state(self) -> list[str]:
        """The module's tensors that a call changes."""
        state = self._call.state
        names = list(state.values)
        if not names:
            return []
        state.mark_written(names)
        example = {**self._call.examples[0], **state.values}
        probe = Probe(self.for_probing(), names, example)
        after = (probe.results(example) or [])[-len(names) :]
        return [
            name for name, each in zip(names, after) if not torch.equal(each, state.values[name].to(each))
        ]

    def own_results(self, example: Json) -> int:
        """How many of its results are the kernel's, and not the new content of a written argument."""
        args = {
            name: torch.full(each.shape, 1.5).to(each.dtype) if has_floats(each) else copy.deepcopy(each)
            for name, each in example.items()
        }
        before = copy.deepcopy(args)
        try:
            results = self.for_probing()(args)
        except Exception:
            return 0
        return max(len(results) - sum(torch.equal(args[name], before[name]) for name in self._written), 0)
