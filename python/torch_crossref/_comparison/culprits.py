"""Describes each culprit: its place, its op, what else differs there, and a case with its inputs."""

import difflib
import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .._report import InputError, Json
from .baseline import Baseline
from .case_file import CannotStore, Case
from .found import Found
from .judge import Judge
from .recording import RUN, Call, Op, Seen
from .replay import Plan
from .subject import Subject, class_name, source_of
from .weights import Weights

#: Later culprits get no case.
_MAX_CASES = 32
#: A longer run of changed ops is a rewrite, of which no one op is the cause.
_MAX_CHANGED_OPS = 2

#: Takes the old module, the new one and a case.
FailsAgain = Callable[[torch.nn.Module, torch.nn.Module, Path], bool]


def _show(op: Op, other: Op) -> str:
    """With the arguments in which it differs from another call of the same op."""
    own = [f"{name}={value!r}" for name, value in op.constants if (name, value) not in other.constants]
    return op.name + (f" with {', '.join(own)}" if own and op.name == other.name else "")


def _changed_op(old: list[Op], new: list[Op], has_children: bool) -> tuple[int | None, str]:
    """The place among the new ops of the one that is to blame, if one is, and a sentence on it."""
    if old == new:
        return (0 if len(new) == 1 and not has_children else None), ""
    changes = [
        each
        for each in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if each[0] != "equal"
    ]
    # The same change may be made twice, as for queries and keys.
    if len({(tuple(old[a:b]), tuple(new[c:d])) for _, a, b, c, d in changes}) > 1:
        return None, ""
    _, a, b, c, d = changes[0]
    if c == d or d - c > _MAX_CHANGED_OPS:
        return None, f"It lacks the old module's {old[a].name}." if c == d and b - a == 1 else ""
    if a == b:
        return c, f"It calls {new[c].name}, which the old module does not."
    ours, theirs = _show(new[c], old[a]), _show(old[a], new[c]) + " and more" * (b - a > 1)
    return c, f"It calls {ours}, where the old module calls {theirs}."


class Culprits:
    def __init__(
        self, baseline: Baseline, new: Subject, judge: Judge, weights: Weights, found: Found
    ) -> None:
        self._baseline = baseline
        self._calls = baseline.recording.calls
        self._new = new
        self._judge = judge
        self._weights = weights
        self._found = found
        self.notes: list[str] = []
        differing = [each.old_name for each in weights.differences] + weights.only_old
        owners = {name.rpartition(".")[0] for name in differing}
        #: As in a quantised copy, where the order of execution says little.
        self.are_ranked = (
            len(found.culprits) > 1
            and all(
                any(owner == path or owner.startswith(f"{path}.") for owner in owners)
                for path in found.culprits
            )
            and any(not found.seen[calls[0].index].error for calls in found.culprits.values())
        )

    def describe(self, folder: Path | None, fails_again: FailsAgain) -> list[Json]:
        """Saves the cases in the folder."""
        firsts = [calls[0] for calls in self._found.culprits.values()]
        if self.are_ranked:
            firsts.sort(key=lambda call: -self._added_error(call))
        else:
            firsts.sort(key=self._moment)
        cases, seen = self._look_closer([call for call in firsts[:_MAX_CASES] if call.index != RUN])
        rows = [self._row(call, seen.get(call.index, self._found.seen[call.index])) for call in firsts]
        for call, row in zip(firsts, rows):
            if folder is not None and call.index in cases:
                self._save(cases[call.index], call, row, folder, fails_again)
        return rows

    def _moment(self, call: Call) -> tuple[bool, int]:
        """The backward pass comes after the forward pass, and takes the calls in reverse."""
        is_backward = self._found.verdicts[call.index].check == "gradient"
        return is_backward, -call.index if is_backward else call.index

    def _added_error(self, call: Call) -> float:
        return max(self._found.verdicts[each.index].error for each in self._found.culprits[call.path])

    def _look_closer(self, calls: list[Call]) -> tuple[dict[int, Case], dict[int, Seen]]:
        """Runs both models once more, for the culprits' arguments and the source lines of their ops."""
        if not calls:
            return {}, {}
        verdicts, store = self._found.verdicts, self._baseline.store
        cases = {
            call.index: Case(store, verdicts[call.index].check == "gradient", call.padding) for call in calls
        }

        def keep(side: str, call: Call, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> None:
            try:
                if call.index in cases:
                    cases[call.index].add(side, module, args, kwargs)
            except CannotStore as error:
                del cases[call.index]
                self.notes.append(
                    f"The inputs of {call.path or 'the model'} were not saved, because {error}."
                )

        plan = Plan(max(call.depth for call in calls), set(cases))
        if self._baseline.subject is not None:
            self._baseline.replay(self._baseline.subject, replace(plan, on_arguments=partial(keep, "old")))
        seen = self._judge.replay(replace(plan, on_arguments=partial(keep, "new"))).seen
        return {index: case for index, case in cases.items() if "new" in case.content}, seen

    def _hints(self, call: Call) -> list[str]:
        hints: list[str] = []
        if call.index != RUN and self._found.seen[call.index].training != call.training:
            trains, other = ("old", "new") if call.training else ("new", "old")
            hints.append(
                f"The {trains} module is in training mode and the {other} one is not. Is .eval() missing?"
            )
        if call.depth <= 1 and not self._judge.is_selected.are_all and not self._judge.is_selected(call.path):
            hints.append("The selected layers pass, so the fault lies in some other part of it.")
        inner = [each for each in self._calls[call.index + 1 : call.end] if each.index in self._found.seen]
        judged = {each.path for each in inner}
        for weight in self._weights.differences:
            owner = weight.old_name.rpartition(".")[0]
            if f"{owner}.".startswith(f"{call.path}.".lstrip(".")) and owner not in judged and len(hints) < 3:
                hints.append(f"{weight.name} differs: {weight.message}.")
        for each in inner:
            seen, verdict = self._found.seen[each.index], self._found.verdicts.get(each.index)
            others = seen.other_inputs + seen.other_scalars
            if others and verdict is not None and verdict.status == "skip" and call.index != RUN:
                return [*hints, f"It first differs in the `{others[0]}` that it passes to {seen.path}."]
        return hints

    def _row(self, call: Call, seen: Seen) -> Json:
        found, module = self._found, self._new.modules[seen.path]
        verdict = found.verdicts[call.index]
        place, sentence = None, ""
        if call.index != RUN and verdict.check not in ("error", "mutation"):
            place, sentence = _changed_op(call.ops, seen.ops, call.end > call.index + 1)
        hints = self._hints(call)
        has_other_weights = any(" differs: " in hint for hint in hints)
        if has_other_weights and not sentence:
            place = None
        line = seen.error_source if verdict.check == "error" else ""
        if place is not None and place < len(seen.sources):
            line = seen.sources[place]
        calls = found.culprits[call.path]
        if call.index == RUN:
            calls = [each for each in self._calls if each.index in found.whole.verdicts and each.index != RUN]
            calls = [
                each for each in calls if any(m.check for m in found.whole.verdicts[each.index].measurements)
            ]
        has_steps = any(each.step > 0 for each in self._calls)
        return {
            "node": seen.path,
            "sample": seen.path,
            "module": seen.path,
            "class": class_name(module),
            "call": calls[0].step if call.index == RUN and calls else seen.number,
            "steps": sorted({each.step for each in calls}) if has_steps else [],
            "op": "" if place is None else seen.ops[place].name,
            "source": line or source_of(module),
            "check": verdict.check,
            "message": "\n".join(filter(None, [verdict.message, sentence, *hints])),
            "error": self._added_error(call) if self.are_ranked else verdict.error,
            "confirmed": found.confirmed,
        }

    def _save(self, case: Case, call: Call, row: Json, folder: Path, fails_again: FailsAgain) -> None:
        digest = hashlib.sha256(repr((case.content, case.tensors)).encode()).hexdigest()[:12]
        stem = re.sub(r"[^\w.-]", "_", row["module"] or row["class"])[-100:].lstrip(".")
        path = folder / f"{stem}-{digest}.safetensors"
        try:
            case.save(path)
        except InputError as error:
            self.notes.append(f"{error}. Choose another folder with failures=.")
            return
        row["case"] = str(path)
        # A module's own state is no part of the case, so the fault may not show again.
        subject = self._baseline.subject
        if subject is not None and fails_again(
            subject.modules[call.path], self._new.modules[row["module"]], path
        ):
            old, new = (
                f"{side}.get_submodule({json.dumps(name)})" if name else side
                for side, name in (("old", call.path), ("new", row["module"]))
            )
            row["replay"] = f"compare({old}, {new}, inputs={json.dumps(str(path))})"
