"""One comparison from start to end, or the storing of its old side."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from .._report import InputError, Json
from .._state import Snapshot
from .baseline import Baseline
from .case_file import read_case
from .culprits import Culprits
from .findings import Findings, as_json
from .found import Found
from .judge import Judge
from .pairing import Layers, Paths
from .recorder import record
from .rule import Rule
from .search import Search
from .store import OutOfSpace, Store, dtype_name
from .stored_run import read_run, write_run
from .subject import Subject, main_weight, plain_path
from .uses import Usage
from .weights import compare_weights, describe_weights, named_weights, narrow_like, narrower_dtype


@dataclass
class Options:
    mapping: Mapping[str, str] = field(default_factory=dict)  #: From the old model's paths to the new one's.
    layers: Sequence[str] = ()
    tf32: bool = False
    failures: Path | None = None  #: The folder for the culprits' cases.


class _Progress:
    """Counts the runs, and shows the one under way if standard error is a terminal."""

    def __init__(self) -> None:
        self.runs = 0
        self._shows = sys.stderr.isatty()

    def __call__(self, what: str) -> None:
        self.runs += 1
        self._draw(f"crossref: run {self.runs}, {what}")

    def _draw(self, line: str) -> None:
        if self._shows:
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        self._draw("")


@contextlib.contextmanager
def _running(tf32: bool) -> Iterator[_Progress]:
    progress = _Progress()
    with contextlib.ExitStack() as undo:
        undo.callback(progress.erase)
        # cuDNN uses TF32 by default, which another device would not match. The flag cannot be read once the
        # user has made a choice through `fp32_precision`, and that choice stays.
        with contextlib.suppress(RuntimeError):
            if torch.cuda.is_initialized() and torch.backends.cudnn.allow_tf32 and not tf32:
                torch.backends.cudnn.allow_tf32 = False
                undo.callback(setattr, torch.backends.cudnn, "allow_tf32", True)
        try:
            yield progress
        except OutOfSpace as error:
            raise InputError(f"{error}. Set TMPDIR to a folder with more room, or select layers") from None


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """The first run has shown the model's warnings, and the others would repeat them."""
    usual = logging.root.manager.disable
    logging.disable(max(usual, logging.WARNING))
    try:
        with warnings.catch_warnings(record=True):
            yield
    finally:
        logging.disable(usual)


def _paths_of(model: torch.nn.Module) -> list[str]:
    return [plain_path(path) for path, _ in model.named_modules()]


def all_names(model: torch.nn.Module) -> list[str]:
    return _paths_of(model) + [name for name, _, _ in named_weights(model)]


def _record(subject: Subject, usage: Usage, layers: Layers, store: Store, progress: _Progress) -> Baseline:
    progress("the old model")
    recording = record(subject, store, layers)
    if not recording.outermost():
        raise InputError("run: it called no module of the model that it was given")
    recording.weights = describe_weights(subject.model)
    recording.has_fixed_inputs = usage.run is None
    if usage.padding is not None:
        for call in recording.calls:
            call.padding = store.put(usage.padding)
    return Baseline(recording, store, subject, progress)


def store_run(model: torch.nn.Module, usage: Usage, layers: Sequence[str], path: Path) -> None:
    with _running(False) as progress:
        selected = Layers(layers, _paths_of(model))
        baseline = _record(usage.subject(model), usage, selected, Store(), progress)
        with _without_warnings():
            write_run(baseline, path)


class _Session:
    """Making it runs the old model or reads its run, and judges the new model as a whole."""

    def __init__(
        self,
        old: torch.nn.Module | Path,
        new: torch.nn.Module,
        usage: Usage,
        options: Options,
        progress: _Progress,
        undo: contextlib.ExitStack,
    ) -> None:
        self.notes: list[str] = []
        live = None if isinstance(old, Path) else old
        if old is new:
            self.notes.append("The old and the new model are one object. Copy it before you change it.")
        if isinstance(old, Path):
            self.baseline = read_run(old, Store(), progress)
            recording = self.baseline.recording
            layers = Layers(options.layers, recording.modules)
            paths = Paths(options.mapping, [*recording.modules, *recording.weights], all_names(new))
            _require_same_dtype(old, self.baseline, new, paths)
        else:
            layers = Layers(options.layers, _paths_of(old))
            paths = Paths(options.mapping, all_names(old), all_names(new))
            dtypes = {each.dtype for each in map(main_weight, (old, new)) if each is not None}
            usage = replace(usage, dtypes=tuple(dtypes) if len(dtypes) > 1 else ())
            undo.callback(Snapshot([old]).restore)
            if (dtype := narrow_like(old, new, paths.to_old)) is not None:
                self.notes.append(f"The old model ran with its weights rounded to {dtype_name(dtype)}.")
            self.baseline = _record(
                (usage.of_old or usage).subject(old, new), usage, layers, Store(), progress
            )
        paths.take_root_from(call.path for call in self.baseline.recording.outermost())
        self.new = usage.subject(new, live)
        self.weights = compare_weights(self.baseline.recording.weights, live, new, paths.to_old)
        undo.enter_context(_without_warnings())
        chose_tf32 = self.new.device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"
        rule = Rule(self.baseline, options.tf32 or chose_tf32)
        self.judge = Judge(self.baseline, self.new, paths, layers, self.weights, rule, progress)
        self.search = Search(self.baseline, self.judge, self.weights)
        self.found = self.search.start()
        if isinstance(old, Path):
            _require_same_use(old, self.baseline, self.found)


def compare_models(old: torch.nn.Module | Path, new: torch.nn.Module, usage: Usage, options: Options) -> Json:
    """Returns the JSON report, without the environment."""

    def fails_again(ours: torch.nn.Module, theirs: torch.nn.Module, case: Path) -> bool:
        # Whatever keeps a case from running, the comparison itself still stands.
        with contextlib.suppress(Exception), contextlib.ExitStack() as undo:
            again = _Session(ours, theirs, read_case(case), Options(tf32=options.tf32), progress, undo)
            return again.found.whole.fails or any(each.is_finding for each in again.weights.differences)
        return False

    with _running(options.tf32) as progress, contextlib.ExitStack() as undo:
        session = _Session(old, new, usage, options, progress, undo)
        session.search.finish(session.found)
        runs = progress.runs
        parts = (session.baseline, session.new, session.judge, session.weights, session.found)
        culprits = Culprits(*parts)
        rows = culprits.describe(options.failures, fails_again)
        report = Findings(*parts).report(culprits, rows, session.notes)
    result: Json = as_json(report | {"runs": runs})
    return result


def _require_same_dtype(path: Path, baseline: Baseline, new: torch.nn.Module, paths: Paths) -> None:
    stored = {name: weight.fingerprint for name, weight in baseline.recording.weights.items()}
    if dtypes := narrower_dtype(stored, new, paths.to_old):
        raise InputError(
            f"{path}: the run was stored in {dtype_name(dtypes[0])}, and the model is "
            f"{dtype_name(dtypes[1])}. Store a run in that dtype, which shows how much error to expect"
        )


def _require_same_use(path: Path, baseline: Baseline, found: Found) -> None:
    """The first call's inputs come from the caller, so no model is to blame if they differ."""
    first = baseline.recording.outermost()[0]
    seen = found.whole.outcome.seen.get(first.index)
    if seen is not None and baseline.recording.has_fixed_inputs and seen.other_inputs:
        raise InputError(f"{path}: the run was stored with other inputs: `{seen.other_inputs[0]}` differs")
