"""A user's reference, as a function of the kernel's arguments."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _signature
from ._calls import flatten
from ._report import InputError, Json
from ._signature import EMPTY, Parameter


def _fits(theirs: Parameter, mine: Parameter) -> bool:
    """A parameter with a default takes only a value of that default's type."""
    return any(theirs.default is each for each in (EMPTY, None, ...)) or _signature.type_of_value(
        theirs.default
    ) == mine.type.rstrip("?")


class Adapted:
    """Arguments match by name, and the rest in order."""

    def __init__(
        self, function: Callable[..., Any], parameters: Sequence[Parameter], written: Sequence[str]
    ) -> None:
        self._function = function
        self._written = written
        own = _signature.declared(function)
        if own is None:
            own = [Parameter(each.name) for each in parameters if each.name not in written] or [
                Parameter(each.name) for each in parameters
            ]
        self._pairs = {each: each.name for each in own if any(each.name == mine.name for mine in parameters)}
        spare = [mine for mine in parameters if mine.name not in self._pairs.values()]
        unpaired = [each for each in own if each not in self._pairs]
        surplus = sum(mine.type.startswith("Tensor") for mine in spare) - sum(
            each.default is EMPTY for each in unpaired
        )
        #: The written arguments that it does not take, and which are therefore only outputs.
        self.buffers = [mine.name for mine in spare if mine.name in written][: max(surplus, 0)]
        spare = [mine for mine in spare if mine.name not in self.buffers]
        for each in unpaired:
            mine = next((mine for mine in spare if _fits(each, mine)), None)
            if mine is not None:
                self._pairs[each] = mine.name
                spare.remove(mine)
            elif each.default is EMPTY:
                raise InputError(f"the kernel has no argument for the reference's '{each.name}'")
        self._taken = [each for each in own if each in self._pairs]

    def __call__(self, args: Json) -> list[Any]:
        """What it returns, but for the arguments that it has written in place."""
        taken = [each for each in self._taken if self._pairs[each] in args]
        result = _signature.call(self._function, taken, [args[self._pairs[each]] for each in taken])
        targets = [args.get(name) for name in self._written]
        return [
            each
            for each in ([] if result is None else flatten(result))
            if each is None or not any(each is target for target in targets)
        ]

    def for_probing(self) -> Callable[[Json], Any]:
        """The same, on a copy of a module that has the arguments' dtype. It gives the first result."""
        twin = copy.copy(self)
        if isinstance(self._function, torch.nn.Module):
            twin._function = copy.deepcopy(self._function).cpu()

        def probe(args: Json) -> Any:
            floating = [each for each in args.values() if torch.is_tensor(each) and each.is_floating_point()]
            if isinstance(twin._function, torch.nn.Module) and floating:
                twin._function.to(floating[0].dtype)
            return next(iter(twin(args)), None)

        return probe

    def own_results(self, example: Json) -> int:
        """How many of its results are the kernel's, and not the new content of a written argument."""
        args = {
            name: torch.full(each.shape, 1.5).to(each.dtype)
            if torch.is_tensor(each) and each.is_floating_point()
            else copy.deepcopy(each)
            for name, each in example.items()
        }
        before = copy.deepcopy(args)
        try:
            results = self(args)
        except Exception:
            return 0
        return max(len(results) - sum(torch.equal(args[name], before[name]) for name in self._written), 0)
