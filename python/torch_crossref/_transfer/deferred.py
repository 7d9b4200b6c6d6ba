"""Keeps a parcel's GPU tensors on the CPU until a worker needs them, so that their server can still fork."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from .._state import is_plain, storage_id

_is_on = False
#: By their ids: the storages that wait on the CPU, and where they belong.
_storages: dict[int, tuple[torch.UntypedStorage, torch.device]] = {}
_tensors: list[torch.Tensor] = []


def _turn_on() -> None:
    global _is_on
    _is_on = True


def _second(_: None, step: Callable[[], Any]) -> Callable[[], Any]:
    return step


class _Switch:
    def __reduce__(self) -> tuple[Any, ...]:
        return _turn_on, ()


@dataclass
class Deferring:
    """A step of a parcel. The tensors that are unpickled with it, or after it, wait on the CPU."""

    step: Callable[[], Any]

    def __call__(self) -> Any:
        return self.step()

    def __reduce__(self) -> tuple[Any, ...]:
        return _second, (_Switch(), self.step)


def storage_for(values: torch.Tensor, device: torch.device) -> torch.UntypedStorage:
    """A copy of the values, on that device or on its way there."""
    waits = _is_on and device.type != "cpu"
    copy = values.to("cpu" if waits else device, copy=True)
    if waits:
        _storages[storage_id(copy)] = (copy.untyped_storage(), device)
    return copy.untyped_storage()


def note_tensors(unpickled: Iterable[Any]) -> None:
    if _storages:
        _tensors.extend(each for each in unpickled if is_plain(each) and storage_id(each) in _storages)


def move_to_devices() -> None:
    """In a worker. Each tensor keeps its identity, and views go on sharing their memory."""
    moved = {key: storage.to(device=device) for key, (storage, device) in _storages.items()}
    for tensor, storage in [(each, moved[storage_id(each)]) for each in _tensors]:
        empty = torch.empty(0, dtype=tensor.dtype, device=storage.device)
        tensor.data = empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    _storages.clear()
    _tensors.clear()
