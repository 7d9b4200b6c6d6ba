"""Finds where two implementations of a model first differ."""

import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from ._comparison.case_file import read_case
from ._comparison.session import Options, compare_models, store_run
from ._comparison.uses import Usage
from ._library import PathLike
from ._options import Many, strings
from ._report import InputError, Report
from ._request import Request, attachment, with_flags
from ._request import run as run_request


class _Function(torch.nn.Module):
    """Lets a plain function be compared as one module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function
        self._crossref_class = getattr(function, "__name__", type(function).__name__)


def _as_module(name: str, model: Any) -> torch.nn.Module:
    if isinstance(model, torch.nn.Module):
        return model
    if not callable(model) or inspect.isclass(model):
        raise InputError(f"{name}: expected an nn.Module, got {type(model).__name__}")
    return _Function(model)


def _usage(inputs: Any, kwargs: Mapping[str, Any] | None, run: Any, backward: bool) -> Usage:
    if (run is None) == (inputs is None and kwargs is None):
        raise InputError(
            "give either inputs=, such as (x,), or run=, such as lambda model: model.generate(ids)"
        )
    if run is not None:
        if not callable(run):
            raise InputError(f"run: expected a function that takes the model, got {type(run).__name__}")
        if backward:
            raise InputError("backward= goes with inputs=. With run=, call backward() in that function")
        return Usage(run=run)
    named = dict(kwargs or {})
    if isinstance(inputs, str | os.PathLike):
        if named or backward:
            raise InputError(f"{inputs}: a case is a whole call, so kwargs= and backward= do not go with it")
        return read_case(Path(inputs))
    if isinstance(inputs, Mapping):
        return Usage((), {**inputs, **named}, backward)
    is_sequence = isinstance(inputs, list | tuple)
    return Usage(tuple(inputs) if is_sequence else () if inputs is None else (inputs,), named, backward)


def _with_owners(old: Any, new: Any, usage: Usage) -> tuple[Any, Any, Usage]:
    """The same method of two models, such as `generate`, stands for that use of them."""
    owners = [getattr(each, "__self__", None) for each in (old, new)]
    if not all(isinstance(each, torch.nn.Module) for each in owners) or old.__name__ != new.__name__:
        return old, new, usage
    name, args, kwargs = old.__name__, usage.args, usage.kwargs
    if name not in ("forward", "_wrapped_call_impl"):
        if usage.run is not None or usage.backward:
            raise InputError(f"pass the models themselves, and call their {name}() in run=")
        usage = Usage(run=lambda model: getattr(model, name)(*args, **kwargs))
    return owners[0], owners[1], usage


def options_of(request: Request) -> Options:
    """From a request that the flags have been applied to."""
    pairs = [each.partition("=") for each in request.get("mapping", [])]
    if wrong := [old for old, equals, _ in pairs if not equals]:
        raise InputError(f"--map: expected OLD=NEW, got {wrong[0]!r}")
    tf32 = False
    for name, _, value in (each.partition("=") for each in request.get("settings", [])):
        if name.lower() != "tf32":
            raise InputError(f"settings: a comparison takes only tf32, and not {name!r}")
        tf32 = value.lower() in ("true", "1", "on", "yes")
    return Options(
        {old: new for old, _, new in pairs}, request.get("layers", []), tf32, Path(request["failures"])
    )


def compare(
    old: torch.nn.Module | PathLike,
    new: torch.nn.Module | PathLike,
    inputs: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    run: Callable[[Any], Any] | None = None,
    mapping: Mapping[str, str] | None = None,
    layers: Many[str] = (),
    backward: bool = False,
    settings: Mapping[str, object] | None = None,
    failures: PathLike = "failures",
    args: Iterable[str] = (),
) -> Report:
    """Names the innermost module of `new` that is wrong when it gets the inputs that `old` gave its own.

    Both models and the inputs are left as they are. A difference raises nothing: see the report's `culprits`.

    Args:
        old: The model that you trust, or the file of a run that `save_run` stored.
        new: The model to check. It may be the stored one instead.
        inputs: One input, a tuple of them, or a dict of keyword inputs. Or the file of a culprit's case.
        kwargs: More keyword inputs.
        run: In place of `inputs`, any use of a model, such as `lambda model: model.generate(ids)` or a
            training step. It is called several times with each model.
        mapping: For renamed modules, from a path in `old` to that in `new`. A `*` stands for one part.
        layers: Globs of the modules to search, such as "model.layers.3". By default, all are searched.
        backward: With `inputs`, also compare the gradients of the parameters, and of inputs that require one.
        settings: {"tf32": True} lets the new model's float32 products use TF32.
        failures: The folder for the culprits' inputs.
        args: More flags of `crossref compare`, such as ["--html", "report.html"].
    """
    if not isinstance(mapping, Mapping | None) or not isinstance(settings, Mapping | None):
        raise InputError("mapping= and settings= each take a dict")
    request: Request = {
        "command": "compare",
        "live": True,
        "in_process": True,
        "mapping": [f"{ours}={theirs}" for ours, theirs in (mapping or {}).items()],
        "layers": strings(layers),
        "backward": backward,
        "settings": [f"{name}={value}" for name, value in (settings or {}).items()],
        "failures": str(failures),
    }
    request = with_flags(request, args)
    usage, options = _usage(inputs, kwargs, run, request["backward"]), options_of(request)
    old, new, usage = _with_owners(old, new, usage)
    is_swapped = isinstance(new, str | os.PathLike)
    if is_swapped and isinstance(old, str | os.PathLike):
        raise InputError(
            "one of the two must be a live model. For two .pt2 files, run `crossref compare OLD NEW`"
        )
    if is_swapped:
        old, new = new, old
        options.mapping = {theirs: ours for ours, theirs in options.mapping.items()}
    trusted = Path(old) if isinstance(old, str | os.PathLike) else _as_module("old", old)
    findings = compare_models(trusted, _as_module("new", new), usage, options)
    if is_swapped:
        findings["model"]["notes"].append(
            'The stored run serves as the reference, so it is called "old" here.'
        )
    name = "the comparison"
    return run_request(request | {"files": [name], "attachments": {name: attachment(json.dumps(findings))}})


def save_run(
    model: torch.nn.Module,
    path: PathLike,
    inputs: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    run: Callable[[Any], Any] | None = None,
    layers: Many[str] = (),
    backward: bool = False,
) -> Path:
    """Stores a run of the model, which `compare` takes in the model's place in any other environment.

    The file holds what each module took and gave, and only fingerprints of the weights. The arguments after
    `path` are those of `compare`, which must get the same inputs.
    """
    store_run(_as_module("model", model), _usage(inputs, kwargs, run, backward), strings(layers), Path(path))
    return Path(path)
