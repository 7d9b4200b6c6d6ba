"""Finds the innermost modules that are wrong on good inputs, and confirms them."""

from collections.abc import Collection
from dataclasses import dataclass, field

import torch

from .baseline import Baseline
from .distance import measure
from .judge import Judge, Replacements
from .pairing import enclosing_paths
from .recording import RUN, Call, Key, Seen
from .replay import Outcome, Plan
from .rule import Verdict
from .weights import Weights

#: A module that is wrong itself and also holds a wrong one is found in a later round.
_ROUNDS = 4


@dataclass
class Whole:
    """The verdict on the model as a whole."""

    outcome: Outcome
    verdicts: dict[int, Verdict]  #: Of the run and of the outermost calls.

    @property
    def fails(self) -> bool:
        return any(each.status == "fail" for each in self.verdicts.values())

    @property
    def passes(self) -> bool:
        """A run need not return anything, but each outermost call must have been judged."""
        return not self.fails and all(each.status == "pass" for i, each in self.verdicts.items() if i != RUN)


@dataclass
class Found:
    whole: Whole
    verdicts: dict[int, Verdict] = field(default_factory=dict)  #: Of each call alone.
    seen: dict[int, Seen] = field(default_factory=dict)
    #: The relative errors of the new and the old model at each call, as they run freely.
    errors: dict[int, tuple[float, float]] = field(default_factory=dict)
    culprits: dict[str, list[Call]] = field(
        default_factory=dict
    )  #: The failing calls of each recorded module.
    confirmed: bool = False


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
        return Found(self._whole({}, errors), errors=errors)

    def finish(self, found: Found) -> None:
        whole = found.whole
        for _ in range(_ROUNDS):
            self._judge_levels(found, whole)
            culprits = self._innermost(found, whole)
            if not culprits:
                break
            found.culprits |= self._without_victims(found, culprits)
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
                usual, want, padding = (
                    store.get(call.results[key]),
                    store.get(exact),
                    self._baseline.padding(call),
                )
                old = (
                    measure(usual, want, padding, usual).relative
                    if exact != call.results[key]
                    else float("nan")
                )
                errors[call.index] = (measure(output, want, padding, usual).relative, old)

        outermost = self._recording.outermost()
        plan = Plan(1, {call.index for call in outermost}, keeps_own_inputs=True, replacements=replacements)
        plan.on_output = None if errors is None else trace
        outcome = self._judge.replay(plan)
        judged = [call for call in outermost if replacements.get(call.path, call) is not None]
        verdicts = self._judge.verdicts(judged, plan, outcome, set())
        run = self._judge.verdicts([self._calls[RUN]], plan, outcome, set())[RUN]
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
                if found.culprits or not self._unpair_other_form(found, verdicts, depth):
                    break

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
            outer = next(
                (found.verdicts[each.index] for each in around if each.index in found.verdicts), None
            )
            if depth == 1 and (seen.same_inputs or whole.verdicts[call.index].status == "pass"):
                found.verdicts[call.index] = whole.verdicts[call.index]
            else:
                pending.append(call)
                if outer is not None and outer.wrong_in_float64:
                    thorough.add(call.index)
        if not pending:
            return {}
        plan = Plan(depth, {call.index for call in pending}, replacements=replacements)
        outcome = self._judge.replay(plan)
        verdicts = self._judge.verdicts(pending, plan, outcome, thorough)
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

    def _parent(self, found: Found, call: Call) -> Call | None:
        """The nearest call around it that has been judged."""
        return next((each for each in self._recording.ancestors(call) if each.index in found.verdicts), None)

    def _unpair_other_form(self, found: Found, verdicts: dict[int, Verdict], depth: int) -> bool:
        """A module may give its result in another form, such as another order, which its parent expects.

        Then it differs while its parent passes, and the old result in its place makes the parent fail.
        """
        by_class: dict[str, list[tuple[Call, Call]]] = {}
        for index, verdict in verdicts.items():
            call = self._calls[index]
            parent = self._parent(found, call)
            if verdict.status == "fail" and not verdict.wrong_in_float64 and parent is not None:
                if found.verdicts[parent.index].status == "pass":
                    by_class.setdefault(
                        f"{call.class_name} {call.path.rpartition('.')[2].strip('0123456789')}", []
                    ).append((call, parent))
        for pairs in by_class.values():
            outer_depth = pairs[0][1].depth
            parents = list(
                {parent.index: parent for _, parent in pairs if parent.depth == outer_depth}.values()
            )
            paths = {call.path for call, _ in pairs}
            misfits = {call.path for call, _ in pairs if verdicts[call.index].check in ("shape", "dtype")}
            if not misfits:
                plan = Plan(outer_depth, {each.index for each in parents}, replacements=dict.fromkeys(paths))
                again = self._judge.verdicts(parents, plan, self._judge.replay(plan), set())
                misfits = {
                    call.path for call, parent in pairs if again.get(parent.index, Verdict()).status == "fail"
                }
            if misfits:
                self._judge.unpaired |= misfits
                return True
        return False

    def _innermost(self, found: Found, whole: Whole) -> dict[str, list[Call]]:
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
        culprits: dict[str, list[Call]] = {}
        for call in failing:
            if call.path not in around:
                call = self._writer_inside(found, call) or call
                culprits.setdefault(call.path, []).append(call)
        if not culprits and whole.fails:
            first = next(each for each in whole.verdicts.values() if each.status == "fail")
            found.verdicts[RUN] = whole.verdicts[RUN] if whole.verdicts[RUN].status == "fail" else first
            found.seen[RUN] = whole.outcome.seen[RUN]
            culprits[""] = [self._calls[RUN]]
        return culprits

    def _without_victims(self, found: Found, culprits: dict[str, list[Call]]) -> dict[str, list[Call]]:
        """The first culprit may spoil a part of a cache that is not its own, and so make others fail."""
        old = self._baseline.subject
        writers = [
            calls for calls in culprits.values() if any(key.role == "write" for key in calls[0].results)
        ]
        if old is None or len(writers) < 2:
            return culprits
        first, *later = writers
        for depth in {calls[0].depth for calls in later}:
            suspects = [call for calls in later for call in calls if call.depth == depth]
            replacements = {first[0].path: old.modules[first[0].path]}
            plan = Plan(depth, {call.index for call in suspects}, replacements=replacements)
            again = self._judge.verdicts(suspects, plan, self._judge.replay(plan), set())
            found.verdicts |= {index: each for index, each in again.items() if each.status == "pass"}
        left = {
            path: [c for c in calls if found.verdicts[c.index].status == "fail"]
            for path, calls in culprits.items()
        }
        return {path: calls for path, calls in left.items() if calls}

    def _writer_inside(self, found: Found, call: Call) -> Call | None:
        """A module that overwrites an input which its caller still needs, as the failing call does."""
        inside = (
            each for each in reversed(self._calls[call.index + 1 : call.end]) if each.index in found.seen
        )
        for writer in [each for each in inside if found.seen[each.index].mutations][:3]:
            plan = Plan(call.depth, {call.index}, replacements={writer.path: None})
            if (
                self._judge.verdicts([call], plan, self._judge.replay(plan), set())[call.index].status
                == "pass"
            ):
                name = found.seen[writer.index].mutations[0]
                message = f"it writes to its input `{name}`, which its caller still needs"
                found.verdicts[writer.index] = Verdict(
                    "fail", "mutation", message, found.verdicts[call.index].error
                )
                return writer
        return None
