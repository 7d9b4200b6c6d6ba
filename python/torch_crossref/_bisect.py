"""Finds what torch.compile gets wrong in a live module."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from ._host.live import Live, current
from ._library import PathLike
from ._report import InputError, Report
from ._request import PROGRAM, Request, run, with_flags
from ._transfer import route


def _hold(live: Live) -> None:
    current.append(live)


def _as_args(inputs: Any) -> Sequence[Any]:
    return tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)


def bisect(
    module: Callable[..., Any],
    inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = True,
    dynamic: bool | None = None,
    first_inputs: Any = None,
    likes: Mapping[str, str] | None = None,
    specs: Iterable[PathLike] = (),
    failures: PathLike = "failures",
    args: Iterable[str] = (),
) -> Report:
    """Names the stage of torch.compile at which `module(*inputs, **kwargs)` goes wrong, and then the node.

    The module is left as it is. A wrong one raises nothing: see the report's `stage` and `culprits`.

    Args:
        module: An `nn.Module` or a function, on the CPU. It must draw no random numbers.
        inputs: One input, or a tuple of them.
        backward: Also compare the gradients of the parameters, and of the inputs that require one.
        dynamic: Compile only with dynamic shapes, or only without. By default, both are tried.
        first_inputs: Compile on these, for a fault that needs other sizes than the first that were seen.
        likes: For each custom op, the op that it should equal.
        specs: Specs of custom ops.
        failures: The folder for the culprits' values.
        args: More flags of `crossref bisect`.
    """
    live = Live(
        getattr(module, "_orig_mod", module),
        _as_args(inputs),
        dict(kwargs or {}),
        backward,
        None if first_inputs is None else _as_args(first_inputs),
    )
    for value in _pytree.tree_leaves((live.args, live.kwargs, live.parameters())):
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            raise InputError(f"bisect() takes only tensors on the CPU, and one is on {value.device}")
    request: Request = {
        "command": "bisect",
        "program": PROGRAM,
        "live": True,
        "backends": ["inductor"],
        "settings": [] if dynamic is None else [f"dynamic_shapes={dynamic}"],
        "likes": [f"{op}={model}" for op, model in (likes or {}).items()],
        "specs": [str(each) for each in specs],
        "failures": str(failures),
    }
    _hold(live)
    route.steps.append(functools.partial(_hold, live))
    try:
        return run(with_flags(request, args))
    finally:
        route.steps.pop()
        current.pop()
