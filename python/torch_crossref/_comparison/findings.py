"""Writes what a search found as the JSON report of docs/formats.md."""

import math
from collections.abc import Iterator
from typing import Any

from .._report import Json
from .baseline import Baseline
from .culprits import Culprits
from .found import Found
from .judge import Judge
from .pairing import enclosing_paths
from .recording import RUN, Call
from .rule import Measurement, Verdict
from .store import dtype_name
from .subject import Subject, class_name
from .weights import Weights

_RANK = {"skip": 0, "pass": 1, "fail": 2}


def as_json(value: Any) -> Any:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else 1.7976931348623157e308
    return value


class Findings:
    def __init__(
        self, baseline: Baseline, new: Subject, judge: Judge, weights: Weights, found: Found
    ) -> None:
        self._baseline = baseline
        self._recording = baseline.recording
        self._calls = baseline.recording.calls
        self._new = new
        self._judge = judge
        self._weights = weights
        self._found = found
        self._has_steps = any(call.step > 0 for call in self._calls)

    def _result(self, op: str, sample: str, verdict: Verdict) -> Json:
        dtype = dtype_name(self._recording.dtype)
        row: Json = {
            "op": op,
            "backend": self._new.device.type,
            "dtype": dtype,
            "sample": sample,
            "status": verdict.status,
        }
        if verdict.status == "fail":
            message = verdict.message.removeprefix(f"{sample.rpartition(': ')[2]}: ")
            row["failures"] = [{"check": verdict.check, "message": message}]
        elif verdict.status == "skip":
            row["message"] = verdict.message
        return row

    def _outputs(self) -> tuple[list[Json], list[Json]]:
        """The results on the whole model, and each output's errors in its worst step."""
        worst: dict[str, tuple[Measurement, Verdict]] = {}
        others: dict[str, Verdict] = {}
        seen = self._found.whole.outcome.seen
        for index, verdict in self._found.whole.verdicts.items():
            call = self._calls[index]
            prefix = "the run's " if index == RUN else f"{call.path}: " * bool(call.path)
            suffix = f" (step {call.step})" * (self._has_steps and index != RUN)
            for each in verdict.measurements:
                own = Verdict("skip" if each.unchecked else "pass", message=each.unchecked)
                if each.check:
                    is_excused = verdict.status == "skip"
                    head, _, rest = each.message.partition("\n")
                    own = (
                        verdict
                        if is_excused
                        else Verdict("fail", each.check, f"{head}{suffix}\n{rest}".strip())
                    )
                elif each.key == verdict.wrong_in_float64:
                    own = verdict
                name = prefix + str(each.key)
                if name not in worst or _severity(each, own) > _severity(*worst[name]):
                    worst[name] = (each, own)
            for name in seen[index].lacks if index in seen else ():
                others[prefix + name] = Verdict("skip", message=f"the new model does not give {name}")
            is_explained = any(
                each.check or each.unchecked or each.key == verdict.wrong_in_float64
                for each in verdict.measurements
            )
            is_idle_run = index == RUN and verdict.status == "skip" and not call.results
            if verdict.status != "pass" and not is_explained and not is_idle_run:
                if others.get("the run", Verdict()).status != "fail":
                    others["the run"] = verdict
            elif verdict.status == "pass" and not verdict.measurements:
                others.setdefault("the run", verdict)
        ranked = sorted(worst.items(), key=lambda item: _severity(*item[1]), reverse=True)
        errors = [
            {"name": name, "candidate": each.shown_rmse, "baseline": each.old.rmse, "limit": each.limit}
            for name, (each, _) in ranked
        ]
        verdicts = {name: verdict for name, (_, verdict) in ranked} | others
        return [self._result("model", name, verdict) for name, verdict in verdicts.items()], errors

    def _modules(self) -> list[Json]:
        """One result for each module. Only the innermost of those that fail are called failures."""
        found = self._found
        worst: dict[str, Verdict] = {}
        for index, verdict in found.verdicts.items():
            if index not in found.seen or (
                verdict.status == "fail" and self._calls[index].path not in found.culprits
            ):
                continue
            path = found.seen[index].path
            if path not in worst or _RANK[verdict.status] > _RANK[worst[path].status]:
                worst[path] = verdict
        return [
            self._result(class_name(self._new.modules[path]), path, verdict)
            for path, verdict in worst.items()
        ]

    def _nodes(self, step: int) -> list[Json]:
        found = self._found

        def row(call: Call) -> Json:
            path, verdict = found.whole.outcome.seen[call.index].path, found.verdicts.get(call.index)
            new, old = found.errors[call.index]
            status = (
                ""
                if verdict is None or (verdict.status == "fail" and call.path not in found.culprits)
                else verdict.status
            )
            name = class_name(self._new.modules[path])
            return {
                "node": path,
                "module": path,
                "op": name,
                "step": step,
                "candidate": new,
                "baseline": old,
                "growth": None,
                "status": status,
            }

        return [row(self._calls[index]) for index in found.errors if self._calls[index].step == step]

    def _steps(self) -> list[Json]:
        # Where an encoder and a decoder share a step, the later call gives the model's output.
        last = {
            call.step: call.index for call in self._recording.outermost() if call.index in self._found.errors
        }
        errors = self._found.errors
        return [
            {"step": step, "candidate": errors[i][0], "baseline": errors[i][1]}
            for step, i in last.items()
            if self._has_steps
        ]

    def _unpaired(self) -> list[Json]:
        outcome = self._found.whole.outcome
        rows: list[tuple[str, str, str, str]] = []
        if outcome.error is None:
            paired = {self._calls[index].path for index in outcome.seen} | {*self._judge.paths.old_roots}
            old = dict.fromkeys(call.path for call in self._calls if call.path not in paired)
            old = dict.fromkeys(
                path for path in old if self._judge.is_selected(path) and path not in self._judge.unpaired
            )
            new_paired = {seen.path for seen in outcome.seen.values()} | {*self._judge.paths.new_roots}
            new = dict.fromkeys(path for path in outcome.called if path not in new_paired)
            for side, paths, other in ("old", old, "new"), ("new", new, "old"):
                tops = [path for path in paths if not any(each in paths for each in enclosing_paths(path))]
                rows += [
                    (side, "module", path, f"the {other} model calls no module of this path") for path in tops
                ]
        reason = "its results have another form, which its parent expects"
        rows += [("both", "module", path, reason) for path in sorted(self._judge.unpaired)]
        rows += [
            ("old", "weight", name, "the new model has none of this name") for name in self._weights.only_old
        ]
        rows += [
            ("new", "weight", name, "the old model has none of this name") for name in self._weights.only_new
        ]
        for call in self._recording.outermost():
            seen = outcome.seen.get(call.index)
            for key in call.results if seen is not None and seen.finished else ():
                if key.role in ("output", "write") and seen is not None and key not in seen.results:
                    rows.append(("old", "output", str(key), "the new model has none of this name and size"))
        return [dict(zip(("side", "kind", "name", "reason"), row)) for row in dict.fromkeys(rows)]

    def _other_dtypes(self) -> Iterator[str]:
        """Releases of a library differ in this, as in converting logits to float32, so it is no failure."""
        for call in self._recording.outermost():
            seen = self._found.whole.outcome.seen.get(call.index)
            for key, stored in seen.results.items() if seen is not None else ():
                if key.role == "output" and stored.dtype != call.results[key].dtype:
                    new, old = dtype_name(stored.dtype), dtype_name(call.results[key].dtype)
                    yield f"The new model's {key} is {new}, and the old one's {old}."

    def report(self, culprits: Culprits, rows: list[Json], notes: list[str]) -> Json:
        results, outputs = self._outputs()
        differences = [each for each in self._weights.differences if each.is_finding or each.explains(rows)]
        differences.sort(key=lambda each: -(math.inf if each.error is None else each.error))
        if differences:
            message = f"{differences[0].name}: {differences[0].message}"
            more = f"; {len(differences) - 1} more differ too" * (len(differences) > 1)
            results.append(self._result("model", "weights", Verdict("fail", "element", message + more)))
        if not results:
            results.append(
                self._result("model", "the run", Verdict("skip", message="it gives no tensor to compare"))
            )
        notes = [*notes, *self._other_dtypes()]
        if any(call.padding for call in self._calls):
            notes = [*notes, "Padded positions were not compared, since correct kernels differ there."]
        if self._baseline.lacks_float64:
            notes = [
                *notes,
                f"Part of the old model has no float64 reference, as {self._baseline.lacks_float64}.",
            ]
        step = rows[0]["steps"][0] if rows and rows[0]["steps"] else 0
        model = {
            "compared": True,
            "bisected": True,
            "path": class_name(self._new.model),
            "candidate": self._new.describe(),
            "baseline": self._recording.description,
            "passed": not self._found.whole.fails,
            "ranked": culprits.are_ranked,
            "outputs": outputs,
            "nodes": self._nodes(step),
            "steps": self._steps(),
            "weights": [
                {"name": each.name, "message": each.message, "error": each.error} for each in differences
            ],
            "unpaired": self._unpaired(),
            "notes": list(dict.fromkeys([*notes, *culprits.notes])),
        }
        return {"format": 1, "results": results + self._modules(), "culprits": rows, "model": model}


def _severity(measurement: Measurement, verdict: Verdict) -> tuple[int, bool, float]:
    return (
        ("pass", "skip", "fail").index(verdict.status),
        measurement.key.role == "output",
        measurement.excess,
    )
