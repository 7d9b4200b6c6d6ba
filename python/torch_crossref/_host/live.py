"""The module that `bisect` is looking at. Each function runs in a forked worker, so none changes it."""

import linecache
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.utils import _pytree

from .._report import InputError
from .compiler import compiled

_LIBRARIES = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[1]) + "/")


@dataclass
class Live:
    module: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    backward: bool
    first_args: Sequence[Any] | None
    call: Callable[..., Any] = print
    paths: dict[int, str] = field(default_factory=dict)
    #: Where the forward op of each of autograd's nodes was called.
    places: dict[int, tuple[str, str]] = field(default_factory=dict)

    def parameters(self) -> list[tuple[str, torch.Tensor]]:
        return list(self.module.named_parameters()) if isinstance(self.module, torch.nn.Module) else []


current: list[Live] = []


def _step(live: Live, args: Sequence[Any]) -> list[tuple[str, torch.Tensor]]:
    state = torch.get_rng_state()
    with torch.set_grad_enabled(live.backward):
        returned = live.call(*args, **live.kwargs)
    if not torch.equal(state, torch.get_rng_state()) and live.call is live.module:
        raise InputError(
            "the module draws random numbers, so no two runs compare. Call .eval(), or turn dropout off"
        )
    tensors = [leaf for leaf in _pytree.tree_leaves(returned) if isinstance(leaf, torch.Tensor)]
    named = [(f"output {i}", tensor) for i, tensor in enumerate(tensors)]
    roots = [tensor for tensor in tensors if tensor.requires_grad]
    inputs = [leaf for leaf in _pytree.tree_leaves((args, live.kwargs)) if isinstance(leaf, torch.Tensor)]
    leaves = [(f"input {i}", tensor) for i, tensor in enumerate(inputs)] + live.parameters()
    leaves = [(name, tensor) for name, tensor in leaves if tensor.requires_grad]
    if not roots or not leaves:
        return named
    # Ones would cancel in every norm and softmax.
    generator = torch.Generator().manual_seed(0)
    incoming = [torch.randn(root.shape, dtype=root.dtype, generator=generator) for root in roots]
    grads = torch.autograd.grad(roots, [tensor for _, tensor in leaves], incoming, materialize_grads=True)
    return named + [(f"{name}.grad", grad) for (name, _), grad in zip(leaves, grads)]


def prepare_live(stage: str, dynamic: bool) -> list[Any]:
    """Gives the parameters' names and values in turn. A compiled module has been compiled by then."""
    live = current[-1]
    live.call = live.module if stage == "eager" else compiled(live.module, stage, dynamic)
    if isinstance(live.module, torch.nn.Module):
        live.paths = {id(module): path for path, module in live.module.named_modules()}
    for _, parameter in live.parameters():
        parameter.grad = None
    if stage != "eager":
        buffers = list(live.module.buffers()) if live.paths else []
        before = [buffer.clone() for buffer in buffers]
        first = live.args if live.first_args is None else live.first_args
        _step(live, copied(first))
        for buffer, value in zip(buffers, before):
            buffer.data.copy_(value)
    return [item for pair in live.parameters() for item in pair]


def copied(args: Sequence[Any]) -> Sequence[Any]:
    """With the same strides, since compiled code depends on them."""

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        fresh = tensor.detach().set_(
            tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
        )
        return fresh.requires_grad_(tensor.requires_grad)

    result: Sequence[Any] = _pytree.tree_map_only(torch.Tensor, copy, args)
    return result


def step_live() -> list[Any]:
    """Gives the names and values of the outputs and the gradients in turn."""
    return [item for pair in _step(current[-1], current[-1].args) for item in pair]


def _describe(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    return f"{file}:{frame.f_lineno}: {linecache.getline(file, frame.f_lineno).strip()}"


def locate() -> list[Any]:
    """The module's path and the source line of the op that is being called."""
    live = current[-1]
    path, source = None, ""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not _step.__code__:
        if not source and not frame.f_code.co_filename.startswith(_LIBRARIES):
            source = _describe(frame)
        if path is None and frame.f_code.co_name == "_call_impl":
            path = live.paths.get(id(frame.f_locals["self"]))
        frame = frame.f_back
    if node := torch._C._current_autograd_node():
        path, forward = live.places.get(node._sequence_nr(), ("", ""))
        return [path, source or forward]
    live.places.setdefault(torch.autograd._get_sequence_nr() - 1, (path or "", source))
    return [path or "", source]
