"""Random draws and discrete choices, which are recorded once so that every later run has the same."""

import math
from typing import Any

import torch

from .._state import is_plain
from .distance import measure
from .precision import same_but_for_rounding
from .recording import Event, Recording, Scope
from .schemas import Arguments, Facts, tensors_in
from .store import Store, fingerprint

#: The draws that do not depend on a tensor's values, by the name of their distribution.
_DRAWS = {
    "bernoulli": "bernoulli",
    "native_dropout": "bernoulli",
    "exponential": "exponential",
    "normal": "normal",
    "randn": "normal",
    "randn_like": "normal",
    "rand": "uniform",
    "rand_like": "uniform",
    "uniform": "uniform",
    "randint": "integers",
    "randint_like": "integers",
    "random": "integers",
    "randperm": "permutation",
    "multinomial": "multinomial",
}
_FROM_PROBABILITIES = ("aten::multinomial", "aten::bernoulli")
_PARAMETERS = ("p", "lambd", "mean", "std", "from", "to", "low", "high")
_STANDARD = {"normal": (0.0, 1.0), "uniform": (0.0, 1.0)}
_SELECTIONS = ("topk", "sort", "argmax", "argmin", "max", "min")
#: A float that is this close to an integer may be truncated to either side of it.
_INTEGER_MARGIN = 1e-5


def may_be_event(facts: Facts) -> bool:
    return facts.is_random or facts.family in _SELECTIONS or facts.family == "_to_copy"


def _describe(facts: Facts, bound: Arguments, result: Any) -> tuple[Event, torch.Tensor | None] | None:
    """The event without its value, and the tensor that holds the value."""
    results = list(tensors_in(result))
    if not results or not all(map(is_plain, results)):
        return None
    if not facts.is_random:
        source = bound["self"]
        is_choice = source.is_floating_point() and results[-1].dtype in (torch.int64, torch.int32)
        kind = "truncation" if facts.family == "_to_copy" else "selection"
        return (Event(kind, False, (), None), results[-1]) if is_choice and source.dim() else None
    if not bound.get("dropout_p", bound.get("dropout", True)) or False in (
        bound.get("train"),
        bound.get("training"),
    ):
        return None
    parameters = [bound[name] for name in _PARAMETERS if bound.get(name) is not None]
    if facts.family not in _DRAWS or not all(isinstance(each, int | float) for each in parameters):
        return Event(facts.name, True, (), None), None
    kind = _DRAWS[facts.family]
    if facts.family == "native_dropout":
        parameters = [1 - parameters[0]]
    return Event(kind, True, tuple(map(float, parameters)) or _STANDARD.get(kind, ()), None), results[-1]


def generator_state(args: tuple[Any, ...], kwargs: Arguments) -> str:
    """Activation checkpointing restores this to repeat a draw."""
    devices = [each.device for each in tensors_in(args)] + [torch.device(kwargs.get("device") or "cpu")]
    generator = kwargs.get("generator") or (
        torch.cuda.default_generators[devices[0].index or 0]
        if devices[0].type == "cuda"
        else torch.default_generator
    )
    return fingerprint(generator.get_state()).digest


class EventRecorder:
    def __init__(self, recording: Recording, store: Store) -> None:
        self._events = recording.events
        self._store = store

    def on_op(self, facts: Facts, bound: Arguments, result: Any) -> bool:
        """Returns whether the op drew numbers that cannot be replayed."""
        if (described := _describe(facts, bound, result)) is None:
            return False
        event, tensor = described
        if tensor is not None:
            probabilities = self._store.put(bound["self"]) if facts.name in _FROM_PROBABILITIES else None
            event = event._replace(value=self._store.put(tensor), probabilities=probabilities)
        self._events.append(event)
        return tensor is None


class EventReplayer:
    """An event takes the value of the first one that is left of its kind and size in the recorded call."""

    def __init__(self, recording: Recording, store: Store) -> None:
        self._events = recording.events
        self._store = store
        self._dtype = recording.dtype
        self._used = bytearray(len(self._events))
        self._by_state: dict[tuple[str, Event, int], Event] = {}

    def _take(self, span: tuple[int, int], wanted: Event, tensor: torch.Tensor | None) -> Event | None:
        size = None if tensor is None else tensor.numel()
        index = span[0] - 1
        while (index := self._used.find(0, index + 1, span[1])) >= 0:
            event = self._events[index]
            if event.kind == wanted.kind and size == (event.value and event.value.numel):
                self._used[index] = 1
                return event
        return None

    def finish(self, span: tuple[int, int]) -> bool:
        """Returns whether the recorded call has draws that its counterpart did not make."""
        start, end = span
        left = 0 in self._used[start:end] and any(
            self._events[i].is_draw and not self._used[i] for i in range(start, end)
        )
        self._used[start:end] = b"\1" * (end - start)
        return left

    def on_op(
        self, facts: Facts, bound: Arguments, result: Any, scope: Scope, state: str, is_in_model: bool
    ) -> None:
        """Changes the result in place, and notes in the scope what could not be replayed."""
        if (described := _describe(facts, bound, result)) is None:
            return
        # The code around the model gets the recorded results, so the model's rounding explains nothing there.
        tolerance = same_but_for_rounding(self._dtype if is_in_model else torch.float32)
        wanted, tensor = described
        memo = (state, wanted, 0 if tensor is None else tensor.numel())
        repeats = wanted.is_draw and torch._C._current_autograd_node() is not None
        event = (repeats and self._by_state.get(memo)) or self._take(scope.events, wanted, tensor)
        if event is None:
            scope.drew_unrecorded |= wanted.is_draw
            return
        # Another rate of dropout is a difference between the models, and must show as one.
        if (
            tensor is None
            or event.value is None
            or not all(map(math.isclose, event.parameters, wanted.parameters))
        ):
            return
        if event.probabilities is not None:
            recorded = self._store.get(event.probabilities)
            if (
                bound["self"].numel() != recorded.numel()
                or measure(bound["self"], recorded).relative > 4 * tolerance
            ):
                scope.traits.has_other_probabilities = True
        value = self._store.get(event.value).view(tensor.shape).to(tensor.device)
        if wanted.is_draw:
            self._by_state[memo] = event
            tensor.copy_(value)
            if facts.family == "native_dropout":
                result[0].copy_(bound["input"] * tensor * (1 / (1 - bound["p"]) if bound["p"] < 1 else 0))
        elif not torch.equal(value.to(tensor.dtype), tensor):
            if wanted.kind == "truncation":
                _follow_truncation(bound["self"], tensor, value.to(tensor.dtype))
            else:
                self._follow_selection(bound, list(tensors_in(result)), value.long(), tolerance)

    def _follow_selection(
        self, bound: Arguments, results: list[torch.Tensor], recorded: torch.Tensor, tolerance: float
    ) -> None:
        """Near a tie, rounding may flip a choice, which changes the output more than a serious bug does."""
        source, dim = bound["self"], bound.get("dim")
        if dim is None:
            source, dim = source.flatten(), 0
        if recorded.min() < 0 or recorded.max() >= source.shape[dim]:
            return
        shape = list(source.shape)
        shape[dim] = -1
        own, recorded = results[-1].reshape(shape), recorded.reshape(shape)
        values = source.gather(dim, recorded)
        scale = source.double().nan_to_num(0, 0, 0).square().mean(dim, keepdim=True).sqrt()
        gap = (values.double() - source.gather(dim, own).double()).nan_to_num(0).abs()
        is_tie = (gap <= tolerance * scale).all(dim, keepdim=True)
        indices = torch.where(is_tie, recorded, own)
        results[-1].copy_(indices.reshape(results[-1].shape))
        if len(results) > 1:
            results[0].copy_(source.gather(dim, indices).reshape(results[0].shape))


def _follow_truncation(source: torch.Tensor, own: torch.Tensor, recorded: torch.Tensor) -> None:
    wide = source.double().to(own.device)
    is_tie = ((wide - wide.round()).abs() <= _INTEGER_MARGIN * wide.abs()) & ((own - recorded).abs() == 1)
    own.copy_(
        torch.where(is_tie & (wide.round().abs() == torch.maximum(own.abs(), recorded.abs())), recorded, own)
    )
