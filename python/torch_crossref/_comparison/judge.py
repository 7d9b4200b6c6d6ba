"""Runs the new model once for a set of calls, and gives each its verdict."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence

import torch

from .baseline import Baseline, results_of
from .pairing import Layers, Paths, enclosing_paths
from .precision import HALF_TYPES
from .recording import RUN, Call, Seen
from .replay import Outcome, Plan, Replayer
from .rule import Rule, Verdict, changed_constant
from .subject import Subject, uncompiled
from .weights import Weights

Replacements = Mapping[str, torch.nn.Module | None]


class Judge:
    def __init__(
        self,
        baseline: Baseline,
        new: Subject,
        paths: Paths,
        layers: Layers,
        weights: Weights,
        rule: Rule,
        on_run: Callable[[str], None],
    ) -> None:
        self._baseline = baseline
        self._recording = baseline.recording
        self._new = new
        self.paths = paths
        self.is_selected = layers
        self._weights = weights
        self._rule = rule
        self._on_run = on_run
        is_wrapped = uncompiled(new.model) is not new.model
        self._why_not = (
            ". Methods such as `generate` bypass torch.compile(model): use model.compile()" * is_wrapped
        )
        #: The recorded modules whose counterparts give their results in another form, and so are not paired.
        self.unpaired: set[str] = set()

    def replay(self, plan: Plan) -> Outcome:
        self._on_run("the new model in float64" if plan.precision == "float64" else "the new model")

        def is_watched(path: str) -> bool:
            old = self.paths.to_old(path)
            return old not in self.unpaired and self.is_selected(old or path)

        with contextlib.ExitStack() as undo:
            # An old module that stands in may change itself, or get gradients.
            if self._baseline.subject is not None and plan.replacements:
                undo.enter_context(self._baseline.subject.fresh())
            replayer = Replayer(self._new, self._recording, self._baseline.store, self.paths.to_old, plan)
            return replayer.replay(is_watched)

    def alone(
        self, calls: Sequence[Call], replacements: Replacements, thorough: Collection[int] = ()
    ) -> tuple[dict[int, Verdict], Outcome]:
        """Judges calls of one depth, each on the recorded inputs."""
        plan = Plan(calls[0].depth, {call.index for call in calls}, replacements=replacements)
        outcome = self.replay(plan)
        return self.verdicts(calls, plan, outcome, thorough), outcome

    def verdicts(
        self, calls: Sequence[Call], plan: Plan, outcome: Outcome, thorough: Collection[int] = ()
    ) -> dict[int, Verdict]:
        """For calls of one depth. Those in `thorough` are compared in float64 even if they are identical."""
        parameters = {
            name
            for name in self._weights.alike
            if outcome.error is None and plan.replacements.keys().isdisjoint(enclosing_paths(name))
        }
        verdicts: dict[int, Verdict] = {}
        finished: list[tuple[Call, Seen]] = []
        for call in calls:
            seen = outcome.seen.get(call.index)
            if seen is None:
                verdicts[call.index] = Verdict(
                    "skip", message=f"the new model did not make this call{self._why_not}"
                )
            elif not seen.finished:
                verdicts[call.index] = Verdict("fail", "error", f"it raised {seen.error}")
            else:
                finished.append((call, seen))
        results = {call.index: results_of(call, seen, outcome) for call, seen in finished}

        def judge(pairs: list[tuple[Call, Seen]]) -> None:
            for call, seen in pairs:
                verdicts[call.index] = self._rule.judge(call, seen, results[call.index], parameters)

        # A result that is close enough to the old one needs no float64, and most failures need no trials.
        judge(finished)
        failing = [(call, seen) for call, seen in finished if verdicts[call.index].status == "fail"]
        lacking = [(call, seen) for call, seen in failing if call.index not in self._baseline.standards]
        self._baseline.need_references(
            [call for call, _ in lacking] + self._to_compare(finished, plan, verdicts, thorough)
        )
        judge(lacking)
        doubtful = [
            (call, seen)
            for call, seen in failing
            if verdicts[call.index].may_be_luck and not seen.traits.unreplayed
        ]
        self._baseline.need_trials([call for call, _ in doubtful])
        judge(doubtful)
        self._compare_formulas(self._to_compare(finished, plan, verdicts, thorough), plan, verdicts)
        for call in calls:
            if verdicts[call.index].status == "fail" and (reason := _excuse(call, outcome.seen[call.index])):
                verdicts[call.index] = Verdict(
                    "skip", message=reason, measurements=verdicts[call.index].measurements
                )
        return verdicts

    def _to_compare(
        self,
        finished: list[tuple[Call, Seen]],
        plan: Plan,
        verdicts: dict[int, Verdict],
        thorough: Collection[int],
    ) -> list[Call]:
        """The calls whose formulas can be compared in float64, and may hide a difference."""
        is_half = self._recording.dtype in HALF_TYPES
        return [
            call
            for call, seen in finished
            if call.index != RUN
            and verdicts[call.index].status == "pass"
            and not (call.opaque or seen.traits.opaque or seen.other_inputs or seen.has_unpaired_inputs)
            and not seen.is_partly_recorded
            and (seen.same_inputs or call.depth > 1 or not plan.keeps_own_inputs)
            and not plan.replacements.keys() & self._paths_inside(call)
            and (
                (is_half and (call.index in thorough or not verdicts[call.index].is_identical))
                or changed_constant(call.ops, seen.ops) is not None
            )
        ]

    def _compare_formulas(self, calls: list[Call], plan: Plan, verdicts: dict[int, Verdict]) -> None:
        """A half type's rounding hides small changes, such as another epsilon, and float64 does not."""
        calls = [call for call in calls if self._baseline.standards[call.index].references is not None]
        if not calls:
            return
        outcome = self.replay(
            Plan(plan.depth, {call.index for call in calls}, "float64", replacements=plan.replacements)
        )
        for call in calls:
            seen = outcome.seen.get(call.index)
            found = seen and self._rule.judge_in_float64(call, seen, seen.results)
            if found and found.status == "fail":
                found.measurements = verdicts[call.index].measurements
                verdicts[call.index] = found

    def _paths_inside(self, call: Call) -> set[str]:
        return {each.path for each in self._recording.calls[call.index : call.end]}


def _excuse(call: Call, seen: Seen) -> str:
    """Why a difference in the call's results is not held against its module."""
    if seen.traits.unreplayed and seen.finished:
        return "it draws its random numbers in another way than the old module, so they cannot be replayed"
    if others := seen.other_inputs + seen.other_scalars:
        return f"it is given another `{others[0]}` than the old module"
    return ""
