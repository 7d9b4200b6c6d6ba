"""A culprit's arguments as a safetensors file, from which compare() can call the module again."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from .._report import InputError, Json
from .._state import MAX_DEPTH, is_plain
from .store import Store, Stored, can_store, dtype_name, dtype_named
from .uses import Usage

_KIND = "case"
_PADDING = "(padding)"


class CannotStore(Exception):
    """An argument holds something else than data, such as a function."""


def _class_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _find_class(name: str) -> type:
    """Reading a file imports nothing, and calls nothing that the file names."""
    module, _, inner = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in inner.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, type):
        raise LookupError(f"it needs the class {inner}, so import {module} first")
    return found


class Case:
    """Each module gets its own arguments, since the two may take their masks and caches in other forms."""

    def __init__(self, store: Store, backward: bool, padding: Stored | None) -> None:
        self._store = store
        self.tensors: dict[str, Stored] = {} if padding is None else {_PADDING: padding}
        self.content: Json = {"backward": backward}

    def add(self, side: str, module: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """It is called in place of the module."""
        prefix = "" if side == "new" else f"{side}."
        casting = (device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device))
        self.content[side] = {
            "args": [self._encode(each, f"{prefix}args[{i}]", 0) for i, each in enumerate(args)],
            "kwargs": {name: self._encode(each, prefix + name, 0) for name, each in kwargs.items()},
            "training": module.training,
            "autocast": {device: dtype_name(torch.get_autocast_dtype(device)) for device in casting},
        }

    def save(self, path: Path) -> None:
        self._store.save(path, _KIND, self.tensors, self.content)

    def _encode(self, value: Any, path: str, depth: int) -> Any:
        def inner(item: Any, step: str) -> Any:
            return self._encode(item, path + step, depth + 1)

        if depth > MAX_DEPTH:
            raise CannotStore(f"`{path}` is nested more than {MAX_DEPTH} levels deep")
        if value is None or type(value) in (bool, int, float, str):
            return value
        if is_plain(value) and can_store(value):
            self.tensors[path] = self._store.put(value)
            return {
                "tensor": path,
                "strides": value.stride(),
                "device": str(value.device),
                "grad": value.requires_grad,
            }
        if isinstance(value, torch.dtype | torch.device):
            return {type(value).__name__: str(value).removeprefix("torch.")}
        if isinstance(value, type):
            return {"type": _class_name(value)}
        entry: dict[str, Any] = {"class": _class_name(type(value))}
        if isinstance(value, list | tuple):
            entry["items"] = [inner(item, f"[{i}]") for i, item in enumerate(value)]
        elif isinstance(value, dict):
            entry["pairs"] = [[inner(key, ""), inner(item, f".{key}")] for key, item in value.items()]
        elif callable(value) or torch.is_tensor(value) or not hasattr(value, "__dict__"):
            raise CannotStore(f"`{path}` is a {type(value).__name__}")
        else:
            entry["attributes"] = {name: inner(item, f".{name}") for name, item in vars(value).items()}
        return entry


def read_case(path: Path) -> Usage:
    store = Store()
    tensors, content = store.open(path, _KIND)

    def decode(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        if "tensor" in entry:
            values = store.get(tensors[entry["tensor"]])
            if 0 in entry["strides"]:
                return values.to(entry["device"]).requires_grad_(entry["grad"])
            tensor = torch.empty_strided(
                values.shape, entry["strides"], dtype=values.dtype, device=entry["device"]
            )
            return tensor.copy_(values).requires_grad_(entry["grad"])
        if "dtype" in entry:
            return dtype_named(entry["dtype"])
        if "device" in entry:
            return torch.device(entry["device"])
        if "type" in entry:
            return _find_class(entry["type"])
        kind: Any = _find_class(entry["class"])
        if "items" in entry:
            items = [decode(item) for item in entry["items"]]
            return (
                torch.Size(items)
                if kind is torch.Size
                else tuple.__new__(kind, items)
                if issubclass(kind, tuple)
                else items
            )
        if "pairs" not in entry:
            value = object.__new__(kind)
            vars(value).update({name: decode(item) for name, item in entry["attributes"].items()})
            return value
        value = dict.__new__(kind)
        for key, item in entry["pairs"]:
            value[decode(key)] = decode(item)
        return value

    def usage(side: Json) -> Usage:
        return Usage(
            tuple(map(decode, side["args"])),
            {name: decode(each) for name, each in side["kwargs"].items()},
            bool(content["backward"]),
            training=bool(side["training"]),
            autocast={device: dtype_named(name) for device, name in side["autocast"].items()},
            padding=store.get(tensors[_PADDING]) if _PADDING in tensors else None,
        )

    try:
        return replace(usage(content["new"]), of_old=usage(content["old"]) if "old" in content else None)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path}: cannot read the case: {type(error).__name__}: {error}") from None
    except LookupError as error:
        raise InputError(f"{path}: {error}") from None
