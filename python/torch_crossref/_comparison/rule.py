"""Judges the results of one call of a new module. docs/compare.md gives the rule."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

import torch

from .._library import ops
from .baseline import Baseline
from .distance import Distance, measure
from .precision import roundoff, same_but_for_rounding
from .recording import Call, Error, Key, Op, Seen
from .store import Stored

#: A trial rounds each step twice, so it has more error than the old model has.
_TRIAL_WEIGHT = 2 / 3
#: The error of fewer elements than this varies widely between correct modules.
_FEW_ELEMENTS = 16
_FEW_ELEMENTS_MARGIN = 8
_ELEMENT_MARGIN = 2
#: For a result that is zero but for rounding, such as the gradient of a key's bias.
_CANCELLATION_MARGIN = 33
#: Beyond this many times its limit, no luck of the old model explains an error.
_GROSS = 50
#: Two runs in float64 of the same ops differ by no more than this, relative to the result.
_FLOAT64_NOISE = 1e-14


@dataclass
class Measurement:
    key: Key
    new: Distance
    old: Distance
    limit: float
    check: str = ""  #: The one that fails, if any does.
    message: str = ""
    unchecked: str = ""

    @property
    def shown_rmse(self) -> float:
        return math.inf if self.new.nonfinite > 0 or self.check in ("shape", "dtype") else self.new.rmse

    @property
    def excess(self) -> float:
        return self.shown_rmse / self.limit if self.limit > 0 else math.inf if self.shown_rmse > 0 else 0

    @property
    def is_gross(self) -> bool:
        is_typical = self.old.compared >= _FEW_ELEMENTS and 0 < self.old.rmse < self.old.signal
        return self.shown_rmse == math.inf or (is_typical and self.excess > _GROSS)


@dataclass
class Verdict:
    #: A "skip" could not be judged alone. The module around it still is.
    status: Literal["pass", "fail", "skip"] = "pass"
    check: str = ""
    message: str = ""
    error: float = 0  #: The relative error of its result.
    is_identical: bool = False  #: Whether all its results are the recorded ones, bit for bit.
    may_be_luck: bool = False  #: Whether it fails by so little that trials of the old model may excuse it.
    wrong_in_float64: Key | None = None  #: The result that fails, if that shows only with both in float64.
    measurements: list[Measurement] = field(default_factory=list)


def changed_constant(old: list[Op], new: list[Op]) -> int | None:
    """If the ops are the same, and some have other constants, the place of the first such op."""
    if [op.name for op in old] != [op.name for op in new]:
        return None

    def is_same(ours: tuple[str, float | str], theirs: tuple[str, float | str]) -> bool:
        if isinstance(ours[1], str) or isinstance(theirs[1], str):
            return ours == theirs
        return ours[0] != theirs[0] or math.isclose(ours[1], theirs[1], rel_tol=1e-3) or math.isnan(ours[1])

    changed = [i for i, (a, b) in enumerate(zip(old, new)) if not all(map(is_same, a.constants, b.constants))]
    return changed[0] if len({(old[i], new[i]) for i in changed}) == 1 else None


def _place(index: int, shape: tuple[int, ...]) -> list[int]:
    place = []
    for size in reversed(shape):
        index, within = divmod(index, size)
        place.append(within)
    return place[::-1]


def _example(distance: Distance, stored: Stored) -> str:
    index, got, want = distance.example
    place = _place(index // (2 if stored.dtype.is_complex else 1), stored.shape)
    return f"worst {place}: got {got:.6g}, want {want:.6g}" if place else f"got {got:.9g}, want {want:.9g}"


class Rule:
    def __init__(self, baseline: Baseline, tf32: bool) -> None:
        self._baseline = baseline
        self._store = baseline.store
        self._dtype = baseline.recording.dtype
        self._tf32 = tf32
        #: A parameter's gradient is large, and is judged with each module around it.
        self._distances: dict[tuple[Stored | None, ...], Distance] = {}

    def _limit(self, key: Key, noise: float, signal: float, dtype: torch.dtype) -> float:
        dtype = dtype.to_real() if dtype.is_complex else dtype
        return float(ops.model_limit(noise, signal, dtype, key.role in ("gradient", "parameter"), self._tf32))

    def _dtype_for(self, got: torch.dtype, recorded: torch.dtype) -> torch.dtype:
        """A module may round its result to the dtype in which the rest of the model computes."""
        return got if roundoff(recorded) < roundoff(got) <= roundoff(self._dtype) else recorded

    def _distance(self, call: Call, key: Key, stored: Stored | None, reference: Stored) -> Distance:
        """Without `stored`, that of zeros."""
        recorded = call.results[key]
        padding = () if key.role == "parameter" else (call.padding, call.encoder_padding)
        memo = (stored, reference, recorded, *padding)
        if memo not in self._distances:
            usual = self._store.get(recorded)
            got = torch.zeros_like(usual) if stored is None else self._store.get(stored)
            want = usual if reference == recorded else self._store.get(reference)
            self._distances[memo] = measure(got, want, self._baseline.padding(call, key), usual)
        return self._distances[memo]

    def _is_far(self, call: Call, key: Key, stored: Stored) -> bool:
        """A limit that admits such a difference would admit most faults, so meeting it proves nothing."""
        found = self._distance(call, key, stored, call.results[key])
        dtype = max(self._dtype, stored.dtype, key=roundoff)
        return found.rmse > 2 * same_but_for_rounding(dtype) * found.signal

    def _measure(self, call: Call, key: Key, stored: Stored | None) -> Measurement:
        """Without `stored`, the new module gave no gradient, which stands for zeros."""
        recorded, reference = call.results[key], self._baseline.reference(call, key)
        if stored is not None and (
            stored.numel != recorded.numel or (call.depth <= 1 and stored.shape != recorded.shape)
        ):
            message = (
                f"{key} has the sizes {list(stored.shape)}, and the old model's has {list(recorded.shape)}"
            )
            return Measurement(key, Distance(), Distance(), 0, "shape", message)
        own = (stored or recorded).dtype
        if own.is_complex != recorded.dtype.is_complex:
            message = f"{key} is {own}, and the old model's is {recorded.dtype}"
            return Measurement(key, Distance(), Distance(), 0, "dtype", message)
        old, new = (self._distance(call, key, each, reference) for each in (recorded, stored))
        standard = self._baseline.standards.get(call.index)
        trial = (standard and standard.trials or {}).get(key, Error())
        if not roundoff(recorded.dtype):
            found = Measurement(key, new, old, 3 * max(old.rmse, trial.rmse))
            if new.rmse > found.limit or new.nonfinite > 0:
                found.check = "element"
                found.message = (
                    f"{key}: {new.differing} of {new.compared} elements differ\n{_example(new, recorded)}"
                )
            return found
        margin = _TRIAL_WEIGHT * (_FEW_ELEMENTS_MARGIN if new.compared < _FEW_ELEMENTS else 1)
        noise = Error(*(max(a, margin * b) for a, b in zip(old.error, trial)))
        cancels = old.signal < 1e-3 * noise.rmse
        dtype = self._dtype_for(own, recorded.dtype)
        limit = self._limit(key, noise.rmse * (_CANCELLATION_MARGIN if cancels else 1), old.signal, dtype)
        found = Measurement(key, new, old, limit)
        element_limit = _ELEMENT_MARGIN * self._limit(key, noise.worst, 1, dtype)
        against = "float64" if reference != recorded or recorded.dtype is torch.float64 else "the old model"
        if new.nonfinite > 0:
            found.check = "nonfinite"
            text = f"{new.nonfinite} of {recorded.numel} elements are wrong as to NaN or infinity"
        elif new.rmse > found.limit:
            found.check = "rmse"
            text = f"the RMSE against {against} is {new.rmse:.3g}, or {new.relative:.2g} of its size; "
            text += f"the old model's is {old.rmse:.3g}, and " * (against == "float64")
            text += f"the limit is {found.limit:.3g}"
        elif new.worst > element_limit and not cancels:
            found.check = "element"
            text = f"an element is off by {new.worst:.3g} of its row's size; the limit is {element_limit:.3g}"
        else:
            is_void = new.compared == 0 and (recorded.numel == 0 or self._store.get(recorded).isnan().any())
            if key.role == "output" and is_void:
                found.unchecked = f"{key} has no finite element to compare"
            elif key.role == "output" and not cancels and self._is_far(call, key, stored or recorded):
                found.unchecked = f"the old model's own rounding error swamps {key}"
            return found
        found.message = f"{key}: {text}\n{_example(new, recorded)}" if stored else f"{key} is missing"
        if key.role in ("gradient", "parameter"):
            found.check = "gradient"
        return found

    def _compared(
        self, call: Call, seen: Seen, results: Mapping[Key, Stored], parameters: Collection[str]
    ) -> dict[Key, Stored | None]:
        compared: dict[Key, Stored | None] = {}
        for key in call.results:
            if key.role == "parameter" and key.name not in parameters:
                continue
            is_due = (
                key.role == "gradient" and key.name in seen.wants_gradient and key.nth in seen.took_gradient
            )
            if key in results or is_due or (key.role == "parameter" and seen.took_gradient):
                compared[key] = results.get(key)
        return compared

    def judge(
        self, call: Call, seen: Seen, results: Mapping[Key, Stored], parameters: Collection[str]
    ) -> Verdict:
        """`parameters` are those whose gradients can be compared."""
        compared = self._compared(call, seen, results, parameters)
        changed = [name for name in seen.mutations if call.depth == 1 or name.startswith("self.")]
        if changed:
            name = changed[0].removeprefix("self.")
            return Verdict("fail", "mutation", f"it writes to {name}, which the old module leaves alone")
        if seen.detached:
            return Verdict("fail", "gradient", f"no gradient passes through {seen.detached[0]}", 1)
        if seen.traits.has_other_probabilities:
            return Verdict("fail", "random", "it draws from other probabilities than the old model does")
        if not compared:
            return Verdict("skip", message="it has no result in common with the old module")
        verdict = Verdict(is_identical=all(each == call.results[key] for key, each in compared.items()))
        # The outermost results are all measured, since the report shows their errors.
        verdict.measurements = [
            self._measure(call, key, each)
            for key, each in compared.items()
            if each != call.results[key]
            or (
                call.depth == 1
                and key.role == "output"
                and (key == next(iter(compared)) or each not in call.inputs.values())
            )
        ]
        outputs = [each for each in verdict.measurements if each.key.role == "output"]
        verdict.error = outputs[0].new.relative if outputs else 0
        if failures := [each for each in verdict.measurements if each.check]:
            # A wrong output makes the gradients wrong too.
            first = min(failures, key=lambda each: (each.key.role != "output", each.check == "gradient"))
            verdict.status, verdict.check, verdict.message = "fail", first.check, first.message
            verdict.error = first.new.relative
            verdict.may_be_luck = not any(each.is_gross for each in failures)
        elif (
            outputs
            and all(each.unchecked for each in outputs)
            and len(outputs) == sum(k.role == "output" for k in compared)
        ):
            verdict.status, verdict.message = "skip", outputs[0].unchecked
        return verdict

    def judge_in_float64(self, call: Call, seen: Seen, results: Mapping[Key, Stored]) -> Verdict | None:
        """Whether the new module computes the same function. None if the two runs in float64 cannot tell."""
        standard = self._baseline.standards[call.index]
        # Weights that were merged or scaled have been rounded again, which is no change of the formula.
        has_same_constants = math.isclose(seen.traits.constants, standard.constants, rel_tol=1e-12)
        if not seen.finished or standard.references is None or not has_same_constants:
            return None
        has_changed_constant = changed_constant(call.ops, seen.ops) is not None
        verdict = None
        for key, stored in results.items():
            reference = self._baseline.reference(call, key)
            if stored.numel != reference.numel or {stored.dtype, reference.dtype} != {torch.float64}:
                continue
            verdict = Verdict()
            if stored == reference:
                continue
            found, old = (self._distance(call, key, each, reference) for each in (stored, call.results[key]))
            # Constants are often written with the digits of float32, so that is the precision that counts.
            noise = old.rmse * min(roundoff(torch.float32) / roundoff(self._dtype), 1)
            limit = self._limit(key, noise, old.signal, torch.float32)
            if has_changed_constant and key.role == "output":
                limit = _FLOAT64_NOISE * old.signal
            if found.rmse > limit:
                message = (
                    f"{key}: the formula differs. Rounding hides that on these inputs, but with both in "
                    f"float64, the relative difference is {found.relative:.3g}\n" + _example(found, reference)
                )
                check = "gradient" if key.role == "gradient" else "rmse"
                return Verdict("fail", check, message, found.relative, wrong_in_float64=key)
        return verdict
