"""Finds the innermost modules that are wrong on good inputs, and confirms them."""

import math
from collections.abc import Collection

import torch

from . import blame
from .baseline import Baseline
from .distance import measure
from .found import Failing, Found, Whole
from .judge import Judge, Replacements
from .pairing import enclosing_paths
from .recording import RUN, Call, Key
from .replay import Plan
from .rule import Verdict
from .weights import Weights

#: A module that is wrong itself and also holds a wrong one is found in a later round.
_ROUNDS = 4


class Search:
    def __init__(self, baseline: Baseline, judge: Judge, weights: Weights) -> None:
        self._baseline = baseline
        self._recording = baseline.recording
        self._calls = baseline.recording.calls
        self._judge = judge
        self._changed_weights = {
            next(enclosing_paths(each.old_name)) for each in weights.differences if each.is_finding
        }

    def start(self) -> Found:
        """Judges the model as a whole."""
        errors: dict[int, tuple[float, float]] = {}
        self._baseline.need_references(self._recording.outermost())
        return Found(self._recording, self._whole({}, errors), errors=errors)

    def finish(self, found: Found) -> None:
        whole = found.whole
        for _ in range(_ROUNDS):
            self._judge_levels(found, whole)
            culprits = self._innermost(found, whole)
            if not culprits:
                break
            found.culprits |= blame.without_victims(self._judge, found, culprits, self._baseline.subject)
            if "" in found.culprits:
                found.confirmed = True
                break
            whole = self._with_old_modules(found.culprits)
            found.confirmed = whole.passes
            raises = any(
                seen.error and self._calls[i].path in found.culprits for i, seen in whole.outcome.seen.items()
            )
            if raises or not whole.fails:
                break

    def _with_old_modules(self, paths: Collection[str]) -> Whole:
        """An old module may not fit into the new model, or be stored. Then its recorded results stand in."""
        old = self._baseline.subject
        whole = None if old is None else self._whole({path: old.modules[path] for path in paths})
        return self._whole(dict.fromkeys(paths)) if whole is None or whole.fails else whole

    def _whole(
        self, replacements: Replacements, errors: dict[int, tuple[float, float]] | None = None
    ) -> Whole:
        """Only the outermost calls pass on the recorded results, so that generation takes the old tokens."""
        store = self._baseline.store

        def trace(call: Call, key: Key, output: torch.Tensor) -> None:
            exact_key, exact = self._baseline.exact.get(call.index, (key, call.results[key]))
            if errors is not None and exact_key == key and exact.numel == output.numel():
                usual, want = store.get(call.results[key]), store.get(exact)
                padding = self._baseline.padding(call, key)
                new, old = (measure(each, want, padding, usual).relative for each in (output, usual))
                errors[call.index] = (new, old if exact != call.results[key] else math.nan)

        outermost = self._recording.outermost()
        plan = Plan(1, {call.index for call in outermost}, replacements=replacements)
        # With `run=`, the code that computes them is under test too.
        plan.keeps_own_inputs = not self._recording.has_fixed_inputs
        plan.on_output = None if errors is None else trace
        outcome = self._judge.replay(plan)
        judged = [call for call in outermost if replacements.get(call.path, call) is not None]
        verdicts = self._judge.verdicts(judged, plan, outcome)
        run = self._judge.verdicts([self._calls[RUN]], plan, outcome)[RUN]
        missed = next((call for call in judged if call.index not in outcome.seen), None)
        if missed is not None and run.check in ("rmse", "element", "random"):
            # The rest of the run did not get that call's recorded results, so rounding may be the cause.
            run = verdicts[missed.index]
        for call in judged:
            seen = outcome.seen.get(call.index)
            has_failed = any(each.check for each in verdicts[call.index].measurements)
            if seen is not None and has_failed and (others := seen.other_inputs + seen.other_scalars):
                message = (
                    f"in step {call.step}, {seen.path or 'the model'} gets another `{others[0]}`\n"
                    "The cause lies in the code that calls it, such as `generate` and its settings."
                )
                run = Verdict("fail", "element", message)
                break
        return Whole(outcome, verdicts | {RUN: run})

    def _judge_levels(self, found: Found, whole: Whole) -> None:
        """From the outside in. In a later round, the culprits so far are replaced."""
        replacements: Replacements = dict.fromkeys(found.culprits)
        for depth in range(1, max(call.depth for call in self._calls) + 1):
            while True:
                verdicts = self._judge_level(found, whole, depth, replacements)
                misfits = set() if found.culprits else blame.in_other_form(self._judge, found, verdicts)
                if not misfits:
                    break
                self._judge.unpaired |= misfits

    def _judge_level(
        self, found: Found, whole: Whole, depth: int, replacements: Replacements
    ) -> dict[int, Verdict]:
        pending: list[Call] = []
        thorough: set[int] = set()
        for call in (call for call in self._calls if call.depth == depth):
            around = self._recording.ancestors(call)
            if any(each.path in replacements for each in (call, *around)):
                continue
            found.verdicts.pop(call.index, None)
            seen = whole.outcome.seen.get(call.index)
            if seen is None or call.path in self._judge.unpaired:
                continue
            found.seen[call.index] = seen
            if depth == 1 and (seen.same_inputs or whole.verdicts[call.index].status == "pass"):
                found.verdicts[call.index] = whole.verdicts[call.index]
            else:
                pending.append(call)
                if (parent := found.parent(call)) and found.verdicts[parent.index].wrong_in_float64:
                    thorough.add(call.index)
        if not pending:
            return {}
        verdicts, outcome = self._judge.alone(pending, replacements, thorough)
        for index, verdict in verdicts.items():
            if verdict.check == "error" and whole.outcome.error is None:
                verdicts[index] = Verdict("skip", message=f"on the old model's inputs, {verdict.message}")
            elif (
                verdict.status == "pass"
                and not verdict.is_identical
                and self._calls[index].path in self._changed_weights
            ):
                verdict.status, verdict.check = "fail", "rmse"
                verdict.message = f"its result has a relative error of {verdict.error:.3g}"
        found.verdicts |= verdicts
        found.seen |= {index: outcome.seen[index] for index in verdicts if index in outcome.seen}
        return verdicts

    def _innermost(self, found: Found, whole: Whole) -> Failing:
        """The failing modules that hold no failing one, other than the culprits so far."""
        failing = [
            self._calls[index]
            for index, verdict in sorted(found.verdicts.items())
            if verdict.status == "fail" and index != RUN
        ]
        failing = [
            call
            for call in failing
            if not any(each.path in found.culprits for each in (call, *self._recording.ancestors(call)))
        ]
        around = {
            each.path
            for call in failing
            for each in self._recording.ancestors(call)
            if each.path != call.path
        }
        culprits: Failing = {}
        for call in failing:
            if call.path not in around:
                call = blame.writer_inside(self._judge, found, call) or call
                culprits.setdefault(call.path, []).append(call)
        if not culprits and whole.fails:
            first = next(each for each in whole.verdicts.values() if each.status == "fail")
            found.verdicts[RUN] = whole.verdicts[RUN] if whole.verdicts[RUN].status == "fail" else first
            found.seen[RUN] = whole.outcome.seen[RUN]
            culprits[""] = [self._calls[RUN]]
        return culprits
