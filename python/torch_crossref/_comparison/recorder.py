"""Runs the old model, and keeps what each of its modules took and gave."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from .._state import replaced
from .boundary import Boundary, final_values, split, substitute, takes_gradient
from .events import EventRecorder
from .masks import assign_padding, padding_in
from .pairing import enclosing_paths
from .precision import roundoff
from .recording import RUN, Call, Key, Recording, Scope
from .schemas import Arguments, Facts
from .store import Store, Stored
from .subject import Subject, class_name
from .watch import Forward, Watcher, in_backward, unwatched


class _Recorder(Watcher):
    def __init__(self, subject: Subject, store: Store) -> None:
        super().__init__(subject)
        self.store = store
        modules = {path: class_name(module) for path, module in subject.modules.items()}
        self.recording = Recording(subject.describe(), [Call(RUN, "", modules[""])], modules=modules)
        self._events = EventRecorder(self.recording, store)
        self._current = self.recording.calls[RUN]
        self._steps: Counter[str] = Counter()
        self._padding: dict[str, Stored] = {}  #: By the masks' names, in the outermost call under way.
        self._last: dict[str, Call] = {}
        #: For activation checkpointing, which makes a call again in the backward pass.
        self._by_inputs: dict[tuple[Any, ...], Call] = {}

    def on_event(self, facts: Facts, bound: Arguments, result: Any, state: str) -> None:
        if not in_backward():
            self.scope.traits.opaque |= self._events.on_op(facts, bound, result)

    def on_parameter_gradient(self, names: list[str], nth: int, gradient: torch.Tensor) -> None:
        stored = self.store.put(gradient.to_dense())
        key = Key("parameter", names[0], nth)
        # A tied weight's gradient is a sum, for which only the modules that hold all its uses answer.
        paths = set.intersection(*(set(enclosing_paths(name)) for name in names))
        owners = [self._last[path] for path in paths if path in self._last]
        is_covered = any(call.depth == 1 for call in owners)
        for call in owners + [self.recording.calls[RUN]] * (not is_covered):
            call.results[key] = stored

    def _start(self, path: str, boundary: Boundary, inputs: dict[str, Stored]) -> Call:
        parent = self._current
        call = Call(
            len(self.recording.calls), path, self.recording.modules[path], parent.index, parent.depth + 1
        )
        call.inputs, call.scalars = inputs, boundary.scalars
        call.step = parent.step
        if parent.index == RUN:
            call.step = self._steps[path]
            self._steps[path] += 1
            self._padding = {}
        for name, each in boundary.inputs.items():
            if name not in self._padding and (real := padding_in(name, each)) is not None:
                self._padding[name] = self.store.put(real)
        self.recording.calls.append(call)
        self._last[path] = self._by_inputs[(path, *inputs.values())] = call
        return call

    def _gate(self, tensor: torch.Tensor, name: str, gradients: dict[Key, Stored]) -> torch.Tensor:
        """A copy whose gradient is recorded. That of the tensor itself would include its other uses."""

        def keep(nth: int, gradient: torch.Tensor) -> None:
            gradients[Key("gradient", name, nth)] = self.store.put(gradient.to_dense())

        return substitute(tensor, on_gradient=keep) if takes_gradient(tensor) else tensor

    def on_call(self, path: str, module: torch.nn.Module, forward: Forward, *, args: Any, kwargs: Any) -> Any:
        with unwatched():
            boundary = Boundary(module, args, kwargs, self.writes)
            inputs = {name: self.store.put(each) for name, each in boundary.inputs.items()}
            repeats = in_backward()
            call = (
                self._by_inputs.get((path, *inputs.values()))
                if repeats
                else self._start(path, boundary, inputs)
            )
            for name, each in boundary.inputs.items():
                if call is not None and not boundary.has_given(each):
                    boundary.give(each, self._gate(each, name, call.results), inputs[name])
        if call is None:
            return forward(*args, **kwargs)
        scope, first_event = Scope(), len(self.recording.events)
        parent, self._current = self._current, call
        try:
            with self.inside(scope, module):
                result = boundary.call(forward)
        finally:
            self._current = parent
        self.scope.traits.absorb(scope.traits)
        with unwatched():
            written = boundary.written_inputs()
            for name in written:
                result = boundary.write_back(name, result)
            outputs, held, _ = split(result)
            if not repeats:
                call.end, call.events = len(self.recording.calls), (first_event, len(self.recording.events))
                call.ops, call.opaque, call.training = scope.ops, scope.traits.opaque, module.training
                written |= {
                    k: each for k, each in boundary.state(held).items() if boundary.has_written(k, each)
                }
                self.keep(call, "output", outputs | (final_values(result) if call.depth == 1 else {}))
                self.keep(call, "write", written)
                call.length = len(result) if isinstance(result, tuple) else 0
                if call.depth == 1:
                    assign_padding(self.recording.calls[call.index :], self._padding)
            distinct = {id(each): (name, each) for name, each in reversed(outputs.items())}
            gates = {key: self._gate(each, name, call.incoming) for key, (name, each) in distinct.items()}
            return replaced(result, {key: each for key, each in gates.items() if id(each) != key})

    def keep(self, call: Call, role: Any, tensors: dict[str, torch.Tensor]) -> None:
        call.results.update({Key(role, name): self.store.put(each) for name, each in tensors.items()})


def record(subject: Subject, store: Store, watched: Callable[[str], bool]) -> Recording:
    """An exception of the model passes through."""
    recorder = _Recorder(subject, store)
    recording, run = recorder.recording, recorder.recording.calls[RUN]
    with subject.fresh():
        result = recorder.run(watched)
        recorder.keep(run, "output", split(result)[0] | final_values(result))
    run.end, run.events, run.opaque = len(recording.calls), (0, len(recording.events)), True
    run.padding = next((call.padding for call in recording.outermost() if call.padding), None)
    computed = recorder.dtypes | {each.dtype for call in recording.calls for each in call.results.values()}
    usual = computed & {torch.bfloat16, torch.float16, torch.float32}
    recording.dtype = max(usual, key=roundoff, default=torch.float64)
    return recording
