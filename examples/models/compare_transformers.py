"""Checks that `torch_crossref.compare` accuses no sound model, and names each fault that is planted in one.

    pip install transformers
    python examples/models/compare_transformers.py [--tiny] [--seed N] [--model NAME] [--trial GLOB]

For each of six models, in float32 and bfloat16, it compares eager attention with sdpa in both directions: in
a forward pass, in generation and in a training step. It then plants one fault at a time, at a seeded module
and decode step. A fault counts as named if its module is the only culprit, confirmed, at the right step.

The script measures, without crossref, how much a fault changes its module's result. It takes the first place
in the seeded order at which that change is more than rounding. If there is no such place, it takes the one
with the largest change. A fault that changes nothing anywhere is counted apart, as "inert".
"""

import argparse
import collections
import contextlib
import copy
import fnmatch
import functools
import random
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch_crossref
import transformers
from torch.nn import Module
from transformer_faults import FAULTS, Fault
from transformer_models import STEPS, SUBJECTS, Subject, cast

# Two sound implementations of a module may differ by this much, relative to its result.
ROUNDING = {"float32": 1e-5, "bfloat16": 1e-2}
OTHER = {"eager": "sdpa", "sdpa": "eager"}


def twin(module: Module) -> Module:
    """A copy that shares the weights."""
    return copy.deepcopy(module, {id(weight): weight for weight in module.parameters()})


def floats(value: Any) -> Iterator[torch.Tensor]:
    if torch.is_tensor(value):
        if value.is_floating_point():
            yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from floats(item)
    elif type(value).__module__ == transformers.cache_utils.__name__:
        yield from floats(vars(value))


def effects(module: Module, arguments: Any, backward: bool) -> list[torch.Tensor]:
    """What a call returns and leaves in its arguments, or else its gradients for a seeded cotangent."""
    copies = {id(x): x.detach().clone().requires_grad_(x.requires_grad) for x in floats(arguments)}
    args, kwargs = copy.deepcopy(arguments, dict(copies))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        results = list(floats(module(*args, **kwargs)))
        if not backward:
            return results + list(floats(kwargs.get("cache")))
        sources = [x for x in (*copies.values(), *module.parameters()) if x.requires_grad]
        cotangent = torch.randn_like(results[0])
        return list(torch.autograd.grad(results[0], sources, cotangent, materialize_grads=True))


@dataclass
class Place:
    path: str
    sound: Module
    faulty: Module
    changes: list[tuple[int, float]]  # For each call, its step and the relative change that the fault makes.

    @property
    def change(self) -> float:
        return max(change for _, change in self.changes)

    def measure(self, step: int, arguments: Any, backward: bool) -> None:
        pairs = zip(*(effects(m, arguments, backward) for m in (self.sound, self.faulty)), strict=True)
        ratios = [(b.double() - a.double()).norm() / a.double().norm() for a, b in pairs if a.any()]
        self.changes.append((step, max(ratios).item()))


def objection(report: torch_crossref.Report, place: Place, rounding: float) -> str:
    """Why the report does not name the fault, or "" if it does."""
    named = [culprit["module"] for culprit in report.culprits]
    if named != [place.path]:
        return f"named {', '.join(map(repr, named[:3]))} ({len(named)} in all)" if named else "no culprit"
    culprit = report.culprits[0]
    changed = [step for step, change in place.changes if change > 0]
    clear = [step for step, change in place.changes if change > rounding] or changed
    steps = culprit["steps"] or [0]
    if not set(steps) <= set(changed) or steps[0] > clear[0]:
        return f"named steps {steps}, but it changes steps {changed}"
    if place.changes[culprit["call"]][0] not in steps:
        return f"call {culprit['call']} is not in steps {steps}"
    if not culprit["confirmed"]:
        return "not confirmed"
    return "" if report.status == 1 else f"exit status {report.status}"


class Trials:
    """Those of one model in one dtype."""

    def __init__(self, name: str, subject: Subject, dtype: str, options: argparse.Namespace) -> None:
        self.name = name
        self.subject = subject
        self.dtype = dtype
        self.options = options
        self.outcomes: collections.Counter[str] = collections.Counter()

    @functools.cached_property
    def models(self) -> dict[str, Module]:
        return {kind: self.subject.load(getattr(torch, self.dtype), kind) for kind in OTHER}

    def compare(self, attention: str, use: str) -> torch_crossref.Report:
        old, new = self.models[OTHER[attention]], self.models[attention]
        inputs = cast(self.subject.inputs, old.dtype)
        report: torch_crossref.Report
        with tempfile.TemporaryDirectory() as failures:
            if use in ("forward", "backward"):
                report = torch_crossref.compare(
                    old, new, inputs, backward=use == "backward", failures=failures
                )
            else:
                run = functools.partial(self.subject.run, use)
                report = torch_crossref.compare(old, new, run=run, failures=failures)
        if self.options.verbose:
            print(report)
        return report

    def sound(self, attention: str, use: str) -> tuple[str, str]:
        report = self.compare(attention, use)
        if not report.passed or report.culprits:
            first = [culprit["module"] for culprit in report.culprits[:1]]
            return "WRONG", f"exit status {report.status}, {len(report.culprits)} culprits {first or ''}"
        return "clean", f"{report.summary['pass']} pass, {report.summary['skip']} skipped"

    def places(self, fault: Fault) -> list[Place]:
        """Runs the sound model, and tries the fault on the inputs of each module that could have it."""
        model = self.models[fault.attention]
        draw = random.Random(f"{self.options.seed} {self.name} {fault.name}")
        length = self.subject.prompt_length + draw.randrange(1, STEPS)
        places = [
            Place(path, twin(module), fault.plant(twin(module), length), [])
            for path, module in model.named_modules()
            if re.fullmatch(fault.places, path)
        ]
        draw.shuffle(places)
        steps: list[None] = []

        def measure(place: Place, module: Module, *arguments: Any) -> None:
            place.measure(max(len(steps) - 1, 0), arguments, fault.use in ("backward", "train"))

        with contextlib.ExitStack() as hooks:
            hooks.enter_context(model.register_forward_pre_hook(lambda *_: steps.append(None)))
            for place in places:
                module, hook = model.get_submodule(place.path), functools.partial(measure, place)
                hooks.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
            self.subject.run(fault.use, model)
        model.zero_grad()
        return places

    def faulty(self, fault: Fault) -> tuple[str, str]:
        rounding = ROUNDING["bfloat16" if fault.use == "train" else self.dtype]
        places = self.places(fault)
        place = next((p for p in places if p.change > rounding), max(places, key=lambda p: p.change))
        if place.change == 0:
            return "inert", f"it changes nothing in any of its {len(places)} places"
        model = self.models[fault.attention]
        original = model.get_submodule(place.path)
        model.set_submodule(place.path, place.faulty.train(model.training))
        try:
            report = self.compare(fault.attention, fault.use)
        finally:
            model.set_submodule(place.path, original)
        step = next(step for step, change in place.changes if change > 0)
        where = f"{place.path}, step {step}, change {place.change:.1e}"
        why = objection(report, place, rounding)
        return ("WRONG", f"{where}: {why}") if why else ("named", where)

    def run(self) -> None:
        trials = [
            (f"{OTHER[new]}_to_{new}", use, functools.partial(self.sound, new, use))
            for use in self.subject.uses
            for new in ("sdpa", "eager")
        ]
        trials += [(f.name, f.use, functools.partial(self.faulty, f)) for f in FAULTS[self.name]]
        for name, use, trial in trials:
            if not any(fnmatch.fnmatchcase(f"{name}/{use}", glob) for glob in self.options.trial or ["*"]):
                continue
            for model in self.models.values():
                model.train(use == "train")
            torch.manual_seed(self.options.seed)
            start = time.process_time()
            try:
                outcome, details = trial()
            except Exception as error:
                if self.options.verbose:
                    traceback.print_exc()
                outcome, details = "WRONG", f"raised {error!r:.200}"
            self.outcomes[outcome] += 1
            row = f"{outcome}  {self.name:8}{self.dtype:9}{name + '/' + use:31}"
            print(f"{row}{time.process_time() - start:6.1f} s  {details}", flush=True)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="small models with seeded weights; no downloads")
    parser.add_argument("--seed", type=int, default=0, help="chooses each fault's module and decode step")
    parser.add_argument("--model", action="append", choices=list(SUBJECTS))
    parser.add_argument("--dtype", action="append", choices=list(ROUNDING))
    parser.add_argument("--trial", action="append", metavar="GLOB", help="such as 'eps/*' or '*/generate'")
    parser.add_argument("--verbose", action="store_true", help="prints each report, and each traceback")
    options = parser.parse_args(argv)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    total: collections.Counter[str] = collections.Counter()
    for name in options.model or SUBJECTS:
        subject = SUBJECTS[name](options.tiny)
        for dtype in options.dtype or ROUNDING:
            trials = Trials(name, subject, dtype, options)
            trials.run()
            total += trials.outcomes
    if not total:
        parser.error("--trial matches no trial of these models")
    print(
        f"{total.total()} trials: {total['clean']} clean, {total['named']} named, "
        f"{total['inert']} inert, {total['WRONG']} wrong"
    )
    return 1 if total["WRONG"] else 0


if __name__ == "__main__":
    sys.exit(main())
