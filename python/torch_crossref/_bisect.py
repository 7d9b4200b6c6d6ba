"""Finds what torch.compile gets wrong in a live module."""

import functools
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from ._host.live import Inputs, Live, current
from ._library import PathLike
from ._options import Many, strings
from ._report import InputError, Report
from ._request import PROGRAM, Request, run, with_flags
from ._transfer import configuration, route
from ._transfer.deferred import Deferring

#: The options that change an exported graph, and so would not reach the module itself.
_FOR_GRAPHS = {
    "dtypes": "--dtype",
    "replacements": "--replace",
    "fused": "--fused",
    "memory_format": "--memory-format",
    "package": "--package",
    "inputs": "--inputs",
}


def _hold(live: Live, rules: configuration.Rules) -> None:
    configuration.add_rules(rules)
    current.append(live)


def _as_inputs(inputs: Any, kwargs: Mapping[str, Any] | None) -> Inputs:
    if isinstance(inputs, Mapping):
        return Inputs((), {**(kwargs or {}), **inputs})
    return Inputs(tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,), dict(kwargs or {}))


def _gpu_of(tensors: Mapping[str, torch.Tensor]) -> torch.device | None:
    devices = {each.device: name for name, each in tensors.items() if not each.is_cpu}
    if len(devices) > 1 or any(each.type != "cuda" for each in devices):
        places = " and ".join(f"{name} is on {device}" for device, name in devices.items())
        raise InputError(f"bisect() takes tensors on the CPU and on one GPU, but {places}")
    return next(iter(devices), None)


def _apply_flags(request: Request, args: Iterable[str]) -> Request:
    """The backend follows from the module's device, so `args` may only repeat it."""
    (backend,) = request["backends"]
    changed = with_flags(request, args)
    others = [each for each in changed["backends"] if each.lower() not in (backend, "inductor")]
    flags = [f"--backend {each}" for each in others]
    flags += [flag for key, flag in _FOR_GRAPHS.items() if changed.get(key)]
    if flags:
        raise InputError(
            f"args: bisect() checks torch.compile on the module as it is, on its own device, so "
            f"{flags[0]} does not apply. Change the module, or export it for `crossref bisect FILE.pt2`"
        )
    return changed | {"backends": [backend]}


def bisect(
    module: Callable[..., Any],
    inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = True,
    dynamic: bool | None = None,
    first_inputs: Any = None,
    layers: Many[str] = (),
    likes: Mapping[str, str] | None = None,
    specs: Iterable[PathLike] = (),
    failures: PathLike | None = "failures",
    args: Iterable[str] = (),
) -> Report:
    """Names the stage of torch.compile at which `module(*inputs, **kwargs)` goes wrong, and then the node.

    It compares what the module returns and what it writes. The module and the inputs are left as they are. A
    wrong module raises nothing: see the report's `stage` and `culprits`.

    Args:
        module: An `nn.Module` or a function, on the CPU or on one GPU.
        inputs: One input, a tuple of them, or a dict of keyword inputs.
        backward: Also compare the gradients of the parameters, and of the inputs that require one.
        dynamic: Compile only with dynamic shapes, or only without. By default, both are tried.
        first_inputs: Compile on these, for a fault that needs other sizes than the first that were seen.
        layers: Globs of the modules to search, such as "model.layers.3". The whole module is still judged.
        likes: For each custom op, the op that it should equal.
        specs: Specs of custom ops.
        failures: The folder for the culprits' values. With None, nothing is saved or replayed.
        args: More flags of `crossref bisect`.
    """
    live = Live(
        getattr(module, "_orig_mod", module),
        _as_inputs(inputs, kwargs),
        backward,
        None if first_inputs is None else _as_inputs(first_inputs, kwargs),
    )
    state = live.state()
    gpu = _gpu_of(state)
    live.gpu = None if gpu is None else gpu.index
    live.gradients = [(each, each.grad) for each in state.values() if each.is_leaf and each.grad is not None]
    request: Request = {
        "command": "bisect",
        "program": PROGRAM,
        "rehearsal": f"{shlex.quote(sys.executable)} -m torch_crossref._rehearsal",
        "compile_config": configuration.as_source(),
        "live": True,
        "backends": [f"inductor-{route.gpu_backend()}" if gpu else "inductor"],
        "device": live.gpu,
        "settings": [] if dynamic is None else [f"dynamic_shapes={dynamic}"],
        "layers": strings(layers),
        "likes": [f"{op}={model}" for op, model in (likes or {}).items()],
        "specs": [str(each) for each in specs],
        "failures": str(failures or "failures"),
        "saves_failures": failures is not None,
    }
    request = _apply_flags(request, args)
    current.append(live)
    route.steps.append(Deferring(functools.partial(_hold, live, configuration.own_rules())))
    try:
        return run(request)
    finally:
        route.steps.pop()
        current.pop()
