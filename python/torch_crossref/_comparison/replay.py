"""Runs either model again, with recorded tensors in place of those that its modules take and give.

The model makes its own calls, so each module gets its masks and caches in the form that it expects.
"""

import bisect
import functools
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from .._state import replaced
from . import precision
from .boundary import Boundary, OnGradient, final_values, gradient_like, split, substitute, takes_gradient
from .events import EventReplayer
from .inputs import InputMatcher, Inputs
from .pairing import is_last_position, may_lack, pair_outputs, pair_writes
from .recording import RUN, Call, Key, Precision, Recording, Scope, Seen
from .schemas import Arguments, Facts
from .store import Store, Stored, fingerprint
from .subject import Subject
from .watch import Forward, Watcher, in_backward, positional_names, raising_line, unwatched


@dataclass
class Plan:
    """What one run does. Calls and paths are those of the recording."""

    depth: int  #: Calls down to this depth get the recorded inputs, and pass on the recorded results.
    kept: Collection[int] = ()  #: The calls whose results are kept.
    precision: Precision = "own"  #: That of the kept calls.
    seed: int = 0
    keeps_own_inputs: bool = False  #: Whether the outermost calls keep theirs.
    #: The modules that the old ones stand in for. With None, their recorded results do.
    replacements: Mapping[str, torch.nn.Module | None] = field(default_factory=dict)
    #: It sees the first floating-point output of every call, at any depth.
    on_output: Callable[[Call, Key, torch.Tensor], None] | None = None
    #: It gets each kept call, its module and its arguments. The source lines of their ops are then noted too.
    on_arguments: Callable[..., None] | None = None


@dataclass
class Outcome:
    seen: dict[int, Seen] = field(default_factory=dict)  #: By the recorded call.
    parameter_gradients: dict[Key, Stored] = field(default_factory=dict)
    called: Counter[str] = field(default_factory=Counter)  #: By the model's own paths.
    error: Exception | None = None


class Replayer(Watcher):
    def __init__(
        self,
        subject: Subject,
        recording: Recording,
        store: Store,
        to_old: Callable[[str], str | None],
        plan: Plan,
    ) -> None:
        """`to_old` gives the recorded path of each module or parameter that takes part."""
        super().__init__(subject, plan.precision, plan.seed)
        self._recording = recording
        self._store = store
        self._to_old = to_old
        self._plan = plan
        self._matcher = InputMatcher(store, recording.dtype)
        self._events = EventReplayer(recording, store)
        self._outcome = Outcome({RUN: Seen("", 0, traits=self.scope.traits)})
        self._current = recording.calls[RUN]
        self.scope.events = self._current.events
        self.scope.precision = plan.precision if RUN in plan.kept else "own"
        self._indices: dict[str, list[int]] = {}
        for call in recording.calls[1:]:
            self._indices.setdefault(call.path, []).append(call.index)
        # A cache must keep its dtype from step to step, so all of a module's calls change precision together.
        self._changed_paths = {recording.calls[i].path for i in plan.kept if i != RUN}
        owners = [call for call in recording.calls if call.depth <= max(plan.depth, 1)]
        self._gradients = {
            key: each for call in owners for key, each in call.results.items() if key.role == "parameter"
        }
        #: For activation checkpointing, which makes a call again in the backward pass.
        self._by_inputs: dict[tuple[Any, ...], tuple[Call, Precision]] = {}
        self._has_gradients = recording.has_gradients
        self._padding = functools.cache(lambda stored: stored and store.get(stored))

    def replay(self, is_watched: Callable[[str], bool]) -> Outcome:
        run = self._outcome.seen[RUN]
        with self.subject.fresh():
            try:
                result = self.run(is_watched)
            except Exception as error:
                self._outcome.error = error
                _note_error(run, error)
                return self._outcome
            outputs = split(result)[0] | final_values(result)
            pairs = pair_outputs(self._recording.calls[RUN].results, outputs)
            run.results.update({key: self._store.put(outputs[name]) for key, name in pairs.items()})
            run.lacks = _lacking(self._recording.calls[RUN], pairs, result)
            run.finished = True
        return self._outcome

    def on_event(self, facts: Facts, bound: Arguments, result: Any, state: str) -> None:
        self._events.on_op(facts, bound, result, self.scope, state, self._current.index != RUN)

    def on_parameter_gradient(
        self, names: list[str], nth: int, gradient: torch.Tensor
    ) -> torch.Tensor | None:
        keys = (Key("parameter", self._to_old(name) or "", nth) for name in names)
        key = next((key for key in keys if key in self._gradients), None)
        if key is None:
            return None
        own = self._outcome.parameter_gradients[key] = self._store.put(gradient.to_dense())
        # An optimizer then takes the same step in both models.
        is_right = own == self._gradients[key] or own.shape != self._gradients[key].shape
        return None if is_right else gradient_like(gradient, self._store.get(self._gradients[key]))

    def _counterpart(self, path: str) -> Call | None:
        """The next call of that module inside the recorded call that is being repeated."""
        indices = self._indices.get(path, [])
        for position in range(bisect.bisect(indices, self._current.index), len(indices)):
            if indices[position] >= self._current.end:
                break
            if indices[position] not in self._outcome.seen:
                return self._recording.calls[indices[position]]
        return None

    def on_call(self, path: str, module: torch.nn.Module, forward: Forward, *, args: Any, kwargs: Any) -> Any:
        if in_backward():
            return self._repeat(path, module, forward, args, kwargs)
        number = self._outcome.called[path]
        self._outcome.called[path] += 1
        old_path = self._to_old(path)
        call = None if old_path is None else self._counterpart(old_path)
        if call is None:
            return forward(*args, **kwargs)
        seen = self._outcome.seen[call.index] = Seen(path, number, training=module.training)
        is_changed = call.path in self._changed_paths and call.depth <= self._plan.depth
        return self._visit(
            call, seen, module, forward, args, kwargs, self.changed if is_changed else self.scope.precision
        )

    def _identify(self, path: str, module: torch.nn.Module, args: Any, kwargs: Any) -> tuple[Any, ...]:
        return path, *map(fingerprint, Boundary(module, args, kwargs, self.writes).inputs.values())

    def _repeat(self, path: str, module: torch.nn.Module, forward: Forward, args: Any, kwargs: Any) -> Any:
        with unwatched():
            found = self._by_inputs.get(self._identify(path, module, args, kwargs))
        if found is None:
            return forward(*args, **kwargs)
        first = self._outcome.seen[found[0].index]
        # Only the gradients are new.
        again = Seen(
            path, first.number, took_gradient=first.took_gradient, wants_gradient=first.wants_gradient
        )
        return self._visit(found[0], again, module, forward, args, kwargs, found[1])

    def _visit(
        self, call: Call, seen: Seen, module: Any, forward: Forward, args: Any, kwargs: Any, wanted: Precision
    ) -> Any:
        plan = self._plan
        stand_in = plan.replacements.get(call.path)
        is_forced = call.depth <= plan.depth or (call.path in plan.replacements and stand_in is None)
        scope = Scope(wanted, call.events, seen.ops, traits=seen.traits)
        function = forward if stand_in is None else functools.partial(self._call_old, call, stand_in)
        if not is_forced:
            if self._has_gradients:
                with unwatched():
                    self._by_inputs[self._identify(seen.path, module, args, kwargs)] = (call, wanted)
            result = self._run(call, seen, scope, module, functools.partial(function, *args, **kwargs))
            with unwatched():
                self._show_output(call, result)
            return result
        with unwatched():
            boundary = Boundary(module, args, kwargs, self.writes)
            inputs = self._enter(call, seen, boundary, scope)
        result = self._run(call, seen, scope, module, functools.partial(boundary.call, function))
        with unwatched():
            self._show_output(call, result)
            return self._leave(call, seen, boundary, inputs, result)

    def _call_old(self, call: Call, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        """It gets the new module's arguments, but a mask in the form that it expects."""
        if module.training != call.training:
            module.train(call.training)

        def fitted(name: str, own: Any) -> Any:
            stored = call.inputs.get(name)
            if stored is not None and len(stored.shape) == 4 and getattr(own, "dtype", None) != stored.dtype:
                return self._store.get(stored).to(self.subject.device)
            return None if call.scalars.get(name, 0) is None and getattr(own, "ndim", 0) == 4 else own

        with unwatched():
            args = tuple(map(fitted, positional_names(module, len(args)), args))
            kwargs = {name: fitted(name, own) for name, own in kwargs.items()}
        return type(module)._call_impl(module, *args, **kwargs)

    def _run(self, call: Call, seen: Seen, scope: Scope, module: Any, function: Callable[[], Any]) -> Any:
        parent, self._current = self._current, call
        try:
            with self.inside(scope, module):
                result = function()
        except Exception as error:
            _note_error(seen, error)
            raise
        finally:
            self._current = parent
        # Where the old module drew and this one did not, a kernel of its own may have.
        if self._events.finish(call.events) and (scope.drew_unrecorded or scope.traits.opaque):
            scope.traits.unreplayed = True
        self.scope.traits.absorb(scope.traits)
        seen.finished = True
        return result

    def _show_output(self, call: Call, result: Any) -> None:
        if self._plan.on_output is None or in_backward():
            return
        outputs = split(result)[0]
        for key, name in pair_outputs(call.results, outputs).items():
            if outputs[name].is_floating_point() and outputs[name].numel() == call.results[key].numel:
                return self._plan.on_output(call, key, outputs[name])

    def _enter(self, call: Call, seen: Seen, boundary: Boundary, scope: Scope) -> Inputs:
        plan = self._plan
        inputs = self._matcher.match(call, boundary, self._padding(call.padding), seen)
        self._by_inputs[(seen.path, *inputs.contents.values())] = (call, scope.precision)
        is_kept = call.index in plan.kept
        starts = scope.precision != self.scope.precision
        for name, own in boundary.inputs.items():
            if boundary.has_given(own):
                continue
            values = None if plan.keeps_own_inputs and call.depth == 1 else inputs.corrections.get(name)
            dtype = precision.wider(own.dtype) if starts and scope.precision == "float64" else own.dtype
            jitters = starts and scope.precision == "jittered" and own.is_floating_point()
            shields = call.path in plan.replacements
            if values is None and dtype == own.dtype and not (jitters or shields or takes_gradient(own)):
                boundary.give(own, own, inputs.contents[name])
                continue
            on_gradient = None
            if takes_gradient(own) and name in inputs.names:
                seen.wants_gradient.add(inputs.names[name])
                on_gradient = self._on_input_gradient(call, inputs.names[name], is_kept)
            given = substitute(own, values, dtype, on_gradient)
            if jitters:
                precision.jitter(given.data, self.noise)
            boundary.give(own, given)
        if is_kept and plan.on_arguments is not None and not in_backward():
            scope.sources = seen.sources
            boundary.call(functools.partial(plan.on_arguments, call, self.subject.modules[seen.path]))
        return inputs

    def _on_input_gradient(self, call: Call, name: str, is_kept: bool) -> OnGradient:
        def on_gradient(nth: int, gradient: torch.Tensor) -> torch.Tensor | None:
            key = Key("gradient", name, nth)
            if key not in call.results:
                return None
            if is_kept:
                self._outcome.seen[call.index].results[key] = self._store.put(gradient.to_dense())
            return gradient_like(gradient, self._store.get(call.results[key]))

        return on_gradient

    def _on_output_gradient(self, call: Call, seen: Seen, name: str) -> OnGradient:
        def on_gradient(nth: int, gradient: torch.Tensor) -> torch.Tensor | None:
            recorded = call.incoming.get(Key("gradient", name, nth))
            if recorded is None:
                return None
            seen.took_gradient.add(nth)
            return gradient_like(gradient, self._store.get(recorded))

        return on_gradient

    def _leave(self, call: Call, seen: Seen, boundary: Boundary, inputs: Inputs, result: Any) -> Any:
        result, written = self._take_writes(call, seen, boundary, inputs, result)
        outputs = split(result)[0]
        finals = final_values(result) if call.depth == 1 else {}
        pairs = pair_outputs(call.results, outputs | finals)
        if call.depth > 1 and isinstance(result, tuple) and call.length not in (0, len(result)):
            # An entry has come or gone, so only the first is sure to mean what it did.
            pairs = dict(list(pairs.items())[:1])
        # With `run=`, what counts is what that function uses. A fused loss gives no logits, for example.
        if call.depth == 1 and self._recording.has_fixed_inputs:
            seen.lacks = _lacking(call, pairs, result)
        if torch.is_grad_enabled() and (
            seen.wants_gradient or any(key.role == "parameter" for key in call.results)
        ):
            needed = (
                key for key, name in pairs.items() if name in outputs and not outputs[name].requires_grad
            )
            seen.detached = [str(key) for key in needed if Key("gradient", key.name) in call.incoming]
        own = {key: (outputs | finals)[name] for key, name in pairs.items()}
        corrections = self._align_positions(call, seen, own) if call.depth == 1 else {}
        own |= {key: tensor for key, (_, tensor) in written.items()}
        note = self._store.put if call.index in self._plan.kept else fingerprint
        seen.results.update({key: note(tensor) for key, tensor in own.items()})

        # A module that got other inputs may be right, and then the rest of its parent needs its own results.
        trusts = not seen.other_inputs or call.depth == 1
        for key, tensor in own.items():
            is_wrong = seen.results[key] != call.results[key] and key not in corrections
            if is_wrong and tensor.numel() == call.results[key].numel:
                values = self._store.get(call.results[key])
                if trusts or self._matcher.is_close(tensor, values, self._padding(call.padding)):
                    corrections[key] = values
        state = {
            name: (tensor, corrections[key]) for key, (name, tensor) in written.items() if key in corrections
        }
        result = boundary.correct_state(state, result)
        swaps: dict[int, torch.Tensor] = {}
        reaches = boundary.given_with_gradients() if call.path in self._plan.replacements else []
        for key, name in pairs.items():
            tensor = outputs.get(name)
            if (
                tensor is not None
                and id(tensor) not in swaps
                and (key in corrections or takes_gradient(tensor) or reaches)
            ):
                is_same = key in corrections or seen.results[key] == call.results[key]
                on_gradient = self._on_output_gradient(call, seen, key.name) if is_same else None
                dtype = call.results[key].dtype if self.changed == "float64" and is_same else None
                swaps[id(tensor)] = substitute(tensor, corrections.get(key), dtype, on_gradient, reaches)
        return replaced(result, swaps)

    def _align_positions(
        self, call: Call, seen: Seen, own: dict[Key, torch.Tensor]
    ) -> dict[Key, torch.Tensor]:
        """In generation, one model may give the logits of all positions and the other only the last.

        Each such output in `own` gets the recorded sizes. Returns the right values in its own sizes.
        """
        corrections = {}
        for key, tensor in own.items():
            if not self._recording.has_fixed_inputs and is_last_position(
                tensor.shape, call.results[key].shape
            ):
                recorded = self._store.get(call.results[key]).to(tensor)
                own[key] = torch.cat([recorded[:, :-1], tensor[:, -1:]], 1)
                corrections[key] = torch.cat([tensor[:, :-1], recorded[:, -1:]], 1)
                seen.is_partly_recorded = True
        return corrections

    def _take_writes(
        self, call: Call, seen: Seen, boundary: Boundary, inputs: Inputs, result: Any
    ) -> tuple[Any, dict[Key, tuple[str, torch.Tensor]]]:
        """Returns the result, and each write that the recorded call has too, with its name in this one."""
        written: dict[Key, tuple[str, torch.Tensor]] = {}
        changed = boundary.written_inputs()
        for name, tensor in boundary.inputs.items():
            key = Key("write", inputs.names.get(name, name))
            if name in changed and key not in call.results:
                if call.path in self._plan.replacements:
                    continue
                seen.mutations.append(name)
            if name in changed:
                result = boundary.write_back(name, result)
            # Inside a model, a module need not work in place. If that matters, its parent shows it.
            if key in call.results and (name in changed or call.depth == 1):
                written[key] = (name, tensor)
        state = boundary.state(split(result)[1])
        pairs = pair_writes(call.results, state)
        written |= {key: (name, state[name]) for key, name in pairs.items()}
        for name, tensor in state.items():
            if name.startswith("self.") and name not in pairs.values() and boundary.has_written(name, tensor):
                weight = self._recording.weights.get(f"{call.path}.{name.removeprefix('self.')}".lstrip("."))
                is_compared = weight and weight.is_saved and Key("write", name) not in call.results
                if weight and is_compared and call.path not in self._plan.replacements:
                    seen.mutations += [name] * (fingerprint(tensor) != weight.fingerprint)
        return result, written


def _lacking(call: Call, paired: Collection[Key], result: Any) -> list[str]:
    _, held, scalars = split(result)
    unpaired = {key: each for key, each in call.results.items() if key.role == "output" and key not in paired}
    return [str(key) for key, each in unpaired.items() if not may_lack(key.name, each.shape, held, scalars)]


def _note_error(seen: Seen, error: Exception) -> None:
    seen.error = f"{type(error).__name__}: {error}"
    seen.error_source = raising_line(error)
