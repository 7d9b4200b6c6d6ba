"""The old model's side of a comparison as one safetensors file, for use where that model cannot run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from .._report import InputError, Json
from .baseline import Baseline
from .recording import Call, Error, Event, Key, Op, Recording, Standard, Weight
from .store import Store, Stored, dtype_name, dtype_named

_KIND = "stored run"


def write_run(baseline: Baseline, path: Path) -> None:
    """It first works out every standard, since nobody knows yet which a comparison will need."""
    recording = baseline.recording
    for depth in range(max(call.depth for call in recording.calls) + 1):
        calls = [call for call in recording.calls if call.depth == depth and call.results]
        baseline.need_references(calls)
        baseline.need_trials(calls)
    tensors: dict[str, Stored] = {}

    def name(stored: Stored | None) -> str | None:
        if stored is not None:
            tensors[stored.digest] = stored
        return None if stored is None else stored.digest

    def keyed(results: Mapping[Key, Stored]) -> list[Any]:
        return [[*key, name(stored)] for key, stored in results.items()]

    def describe(call: Call) -> Json:
        standard = baseline.standards.get(call.index, Standard())
        exact = baseline.exact.get(call.index)
        return {
            **{
                key: getattr(call, key)
                for key in (
                    "path",
                    "parent",
                    "step",
                    "end",
                    "scalars",
                    "ops",
                    "opaque",
                    "training",
                    "length",
                    "events",
                )
            },
            "inputs": {key: name(stored) for key, stored in call.inputs.items()},
            "results": keyed(call.results),
            "incoming": keyed(call.incoming),
            "padding": [name(call.padding), name(call.encoder_padding)],
            "references": None if standard.references is None else keyed(standard.references),
            "constants": standard.constants,
            "trials": [[*key, *error] for key, error in (standard.trials or {}).items()],
            "exact": keyed(dict([exact] if exact else [])),
        }

    content = {
        "description": f"{recording.description}, PyTorch {torch.__version__}",
        "dtype": dtype_name(recording.dtype),
        "has_fixed_inputs": recording.has_fixed_inputs,
        "lacks_float64": baseline.lacks_float64,
        "modules": recording.modules,
        "weights": {
            key: [stored.digest, dtype_name(stored.dtype), stored.shape, is_saved]
            for key, (stored, is_saved) in recording.weights.items()
        },
        "events": [[*event[:3], name(event.value), name(event.probabilities)] for event in recording.events],
        "calls": [describe(call) for call in recording.calls],
    }
    baseline.store.save(path, _KIND, tensors, content)


def read_run(path: Path, store: Store, on_run: Callable[[str], None]) -> Baseline:
    tensors, content = store.open(path, _KIND)
    for name, stored in tensors.items():
        if name != stored.digest:
            raise InputError(f"{path}: the tensor {name} is damaged")
    try:
        return _baseline(content, tensors, store, on_run)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: the stored run is damaged: {type(error).__name__}: {error}") from None


def _baseline(
    content: Json, tensors: dict[str, Stored], store: Store, on_run: Callable[[str], None]
) -> Baseline:
    def keyed(rows: list[Any]) -> dict[Key, Stored]:
        return {Key(role, name, nth): tensors[digest] for role, name, nth, digest in rows}

    recording = Recording(
        content["description"], modules=content["modules"], dtype=dtype_named(content["dtype"])
    )
    recording.has_fixed_inputs = content["has_fixed_inputs"]
    for key, (digest, dtype, shape, is_saved) in content["weights"].items():
        recording.weights[key] = Weight(Stored(digest, dtype_named(dtype), tuple(shape)), is_saved)
    for kind, is_draw, parameters, *values in content["events"]:
        recording.events.append(
            Event(kind, is_draw, tuple(parameters), *(each and tensors[each] for each in values))
        )
    baseline = Baseline(recording, store, None, on_run)
    baseline.lacks_float64 = content["lacks_float64"]
    for index, row in enumerate(content["calls"]):
        call = Call(
            index,
            row["path"],
            recording.modules[row["path"]],
            row["parent"],
            step=row["step"],
            end=row["end"],
        )
        call.depth = recording.calls[call.parent].depth + 1 if index > 0 else 0
        call.inputs = {key: tensors[digest] for key, digest in row["inputs"].items()}
        call.scalars, call.opaque, call.events = row["scalars"], row["opaque"], tuple(row["events"])
        call.results, call.incoming = keyed(row["results"]), keyed(row["incoming"])
        call.training, call.length = row["training"], row["length"]
        call.padding, call.encoder_padding = (each and tensors[each] for each in row["padding"])
        call.ops = [Op(name, tuple(map(tuple, constants))) for name, constants in row["ops"]]
        recording.calls.append(call)
        references = None if row["references"] is None else keyed(row["references"])
        trials = {Key(role, name, nth): Error(rmse, worst) for role, name, nth, rmse, worst in row["trials"]}
        baseline.standards[index] = Standard(references, row["constants"], trials)
        baseline.exact.update((index, each) for each in keyed(row["exact"]).items())
    if not recording.outermost():
        raise ValueError("it has no call")
    return baseline
