"""All that a request needs of the caller's process, as bytes."""

import io
import pickle
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from .._report import InputError
from . import configuration, deferred, modules, registered
from .pickler import Pickler

#: Starts the error of a process that could not load a parcel.
NOT_LOADED = "the workers cannot load the kernel: "


def _settings() -> dict[str, Any]:
    """What a fork would inherit of PyTorch's modes, apart from those that crossref sets itself."""
    return {
        "configs": configuration.changed_configs(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "warn_only": torch.is_deterministic_algorithms_warn_only_enabled(),
        "autocast": {
            each: torch.get_autocast_dtype(each)
            for each in ("cpu", "cuda")
            if torch.is_autocast_enabled(each)
        },
    }


def _apply_settings(settings: Mapping[str, Any]) -> None:
    for name, values in settings["configs"].items():
        __import__(name)
        for key, value in values.items():
            setattr(sys.modules[name], key, value)
    if settings["deterministic"]:
        torch.use_deterministic_algorithms(True, warn_only=settings["warn_only"])
    for device, dtype in settings["autocast"].items():
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, dtype)


def _dump(pickler: Pickler, steps: Sequence[Callable[[], Any]], globs: Collection[str]) -> None:
    """Writes lists of calls. What one list needs shows only as it is pickled, and goes into the next."""
    pickler.dump([(_apply_settings, _settings()), *((step,) for step in steps)])
    pickler.imported |= {"torch"}
    done: set[tuple[str, str]] = set()
    aten = registered.overridden_aten_ops()
    while True:
        used = {each for package in pickler.imported for each in modules.own_packages_used_by(package)}
        wanted = {
            *(("op", name) for name in registered.ops_named(globs, pickler.words) | aten),
            *(("whole", name) for name in pickler.wanted_whole | (used & set(pickler.copied))),
            *(("package", name) for name in pickler.imported | used),
        }
        if wanted <= done:
            return
        calls: list[tuple[Any, ...]] = []
        for kind, name in sorted(wanted - done):
            if kind == "op":
                calls.append((id, pickler.op(name)))
            elif kind == "whole":
                calls.append((id, pickler.copied[name]))
            elif name not in sys.stdlib_module_names:
                calls.append((modules.apply_changes, modules.possible_changes(name, pickler.copied)))
        done |= wanted
        pickler.dump(calls)


def pack(steps: Sequence[Callable[[], Any]], globs: Collection[str], prefers_imports: bool) -> bytes:
    """A worker will take the steps, and have the ops that the globs name. Raises NotTransferable."""
    stream = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _dump(Pickler(stream, modules.modules_to_copy(prefers_imports)), steps, globs)
    except Exception as error:
        raise registered.NotTransferable(f"{type(error).__name__}: {error}") from error
    return stream.getvalue()


def load(parcel: bytes) -> None:
    """In a server or a worker. Raises InputError, whose message starts with NOT_LOADED."""
    stream = io.BytesIO(parcel)
    unpickler = pickle.Unpickler(stream)
    calls = []
    try:
        while stream.tell() < len(parcel):
            calls += unpickler.load()
        deferred.note_tensors(unpickler.memo.copy().values())
        for function, *args in calls:
            function(*args)
    except registered.NotTransferable as error:
        raise InputError(f"{NOT_LOADED}{error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{NOT_LOADED}{type(error).__name__}: {error}") from None
