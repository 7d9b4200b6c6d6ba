"""The tensors that a call can reach, and so may write, by the names that a report gives them."""

import ctypes
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .._state import is_plain, leaves

Tensors = dict[str, torch.Tensor]


def _of_module(name: str, module: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    for path, each in module.named_modules(prefix=name):
        attributes = {
            key: value for key, value in vars(each).items() if key not in ("_parameters", "_buffers")
        }
        for key, value in (each._parameters | each._buffers | attributes).items():
            yield f"{path}.{key}" if path else key, value


def tensors_in(roots: Mapping[str, Any]) -> Tensors:
    """Each root's name starts the names of the tensors in it."""
    named: dict[str, Any] = {}
    for name, value in roots.items():
        named.update(_of_module(name, value) if isinstance(value, torch.nn.Module) else {name: value})
    return {leaf.path: leaf.value for leaf in leaves(named) if isinstance(leaf.value, torch.Tensor)}


def arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {f"input {key}": value for key, value in (*enumerate(args), *kwargs.items())}


def results_in(returned: Any) -> Tensors:
    """A field keeps its name, and any other tensor is numbered."""
    found = [leaf for leaf in leaves(returned) if isinstance(leaf.value, torch.Tensor)]
    return {
        f"output {i}" if leaf.path[:1] in ("", "[") else leaf.path: leaf.value for i, leaf in enumerate(found)
    }


def with_gradients(tensors: Tensors) -> Tensors:
    """Leaves out the tensors whose elements cannot be read."""
    gradients = {f"{name}.grad": each.grad for name, each in tensors.items() if each.is_leaf}
    return {name: each for name, each in (tensors | gradients).items() if each is not None and is_plain(each)}


def checksum(tensor: torch.Tensor) -> tuple[Any, ...]:
    dense = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()
    content = (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()) if dense.numel() else b""
    return tensor.shape, tensor.dtype, zlib.crc32(content)
