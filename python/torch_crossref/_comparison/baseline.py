"""The old model's side of a comparison: its recording, and the standards that the new one is judged by."""

import contextlib
from collections.abc import Callable, Sequence

import torch

from .._report import InputError
from .distance import measure
from .precision import attention_in_steps
from .recording import RUN, Call, Error, Key, Recording, Seen, Standard
from .replay import Outcome, Plan, Replayer
from .store import Store, Stored
from .subject import Subject

_TRIALS = 3


def results_of(call: Call, seen: Seen, outcome: Outcome) -> dict[Key, Stored]:
    """With the gradients of its parameters, which are known only when a backward pass ends."""
    gradients = outcome.parameter_gradients
    return seen.results | {key: gradients[key] for key in call.results if key in gradients}


def _require_same_inputs(calls: Sequence[Call], outcome: Outcome) -> None:
    for seen in (outcome.seen[call.index] for call in calls[:1] if call.index in outcome.seen):
        if seen.other_inputs:
            raise InputError(
                f"run: it gave the old model another `{seen.other_inputs[0]}` the second time. It is called "
                "several times and must do the same each time, so take the batch outside it"
            )


class Baseline:
    """A live model works out each standard when it is first needed. A stored run comes with all of them."""

    def __init__(
        self, recording: Recording, store: Store, subject: Subject | None, on_run: Callable[[str], None]
    ) -> None:
        self.recording = recording
        self.store = store
        self.subject = subject
        self.standards: dict[int, Standard] = {}
        #: Each call's first output when the whole model runs in float64.
        self.exact: dict[int, tuple[Key, Stored]] = {}
        #: Names a module that cannot run in float64, and the cause.
        self.lacks_float64 = next(
            (
                f"{call.path or 'its own forward'} calls a kernel that is not ATen's"
                for call in reversed(recording.calls[1:])
                if call.opaque
            ),
            "",
        )
        self._on_run = on_run
        self._float64_fails: set[str] = set()

    def padding(self, call: Call, key: Key) -> torch.Tensor | None:
        is_encoders = call.encoder_padding and any(word in key.name for word in ("encoder", "cross"))
        stored = call.encoder_padding if is_encoders else call.padding
        return None if stored is None or key.role == "parameter" else self.store.get(stored)

    def replay(self, subject: Subject, plan: Plan) -> Outcome:
        self._on_run("the old model in float64" if plan.precision == "float64" else "the old model")
        replayer = Replayer(subject, self.recording, self.store, lambda path: path, plan)
        return replayer.replay({call.path for call in self.recording.calls if call.depth > 1}.__contains__)

    def _keep_exact(self, call: Call, key: Key, output: torch.Tensor) -> None:
        if output.dtype is torch.float64:
            self.exact[call.index] = (key, self.store.put(output))

    def need_references(self, calls: Sequence[Call]) -> None:
        """The calls have one depth."""
        pending = [call for call in calls if call.index not in self.standards]
        self.standards.update({call.index: Standard() for call in pending})
        while self.subject is not None:
            pending = [
                call for call in pending if not call.opaque and call.class_name not in self._float64_fails
            ]
            if not pending:
                return
            depth = pending[0].depth
            plan = Plan(depth, {call.index for call in pending}, "float64")
            plan.on_output = self._keep_exact if depth == 1 else None
            outcome = self.replay(self.subject, plan)
            if depth == 1:
                _require_same_inputs(pending, outcome)
            if outcome.error is None:
                for call in pending:
                    if (seen := outcome.seen.get(call.index)) is not None and not seen.traits.unreplayed:
                        self.standards[call.index] = Standard(
                            results_of(call, seen, outcome), seen.traits.constants
                        )
                return
            # Some op has no kernel for float64. If the backward pass raised, any of the calls may hold it.
            raised = [
                call for call in pending if call.index in outcome.seen and outcome.seen[call.index].error
            ]
            innermost = [seen.path for seen in outcome.seen.values() if seen.error][-1]
            cause = str(outcome.error).partition("\n")[0]
            self.lacks_float64 = self.lacks_float64 or f"{innermost or 'it'} raises: {cause}"
            self._float64_fails.update(call.class_name for call in raised or pending)

    def reference(self, call: Call, key: Key) -> Stored:
        """The result in float64 if there is one, and else the recorded one."""
        standard = self.standards.get(call.index)
        found = (standard and standard.references or {}).get(key)
        return found if found is not None and found.shape == call.results[key].shape else call.results[key]

    def need_trials(self, calls: Sequence[Call]) -> None:
        """A single run of the old model may be accurate by luck. The calls have one depth, and references."""
        pending = [call for call in calls if self.standards[call.index].trials is None]
        if self.subject is None or not pending:
            return
        worst: dict[int, dict[Key, Error]] = {call.index: {} for call in pending}
        # Only the same fused kernel draws the same numbers again.
        draws_in_kernels = any(event.value is None for event in self.recording.events)
        for seed in range(_TRIALS):
            # What the run does with its modules' results is judged on the recorded ones.
            plan = Plan(1 if pending[0].index == RUN else pending[0].depth, worst.keys(), "jittered", seed)
            with contextlib.nullcontext() if draws_in_kernels else attention_in_steps():
                outcome = self.replay(self.subject, plan)
            for call in (call for call in pending if call.index in outcome.seen):
                for key, stored in results_of(call, outcome.seen[call.index], outcome).items():
                    reference = self.reference(call, key)
                    if stored.numel == reference.numel:
                        error = measure(
                            self.store.get(stored), self.store.get(reference), self.padding(call, key)
                        ).error
                        worst[call.index][key] = Error(*map(max, error, worst[call.index].get(key, error)))
        for index, errors in worst.items():
            self.standards[index].trials = errors
