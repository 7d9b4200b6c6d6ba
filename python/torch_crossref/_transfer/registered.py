"""Gives a worker the ops that the caller has registered with the dispatcher, or says that it cannot."""

import contextlib
import fnmatch
import gc
import importlib
import inspect
import mmap
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch
from torch._library import simple_registry
from torch._library.custom_ops import OPDEFS, CustomOpDef

from .._calls import find_op
from . import modules

#: The dispatch keys that a check can reach.
_KEYS = re.compile(r"CPU|CUDA|Autograd(CPU|CUDA)?|Composite\w+")

#: Where the libraries lie that the system, Python and PyTorch load for themselves.
_SYSTEM = ("/usr/lib", "/lib", f"{sys.base_prefix}/lib")


class NotTransferable(Exception):
    """Says what no other process can be given."""


def user_ops() -> list[str]:
    theirs = ("aten::", "prim::", "prims::", "python::", "_crossref::")
    return [name for name in torch._C._dispatch_get_all_op_names() if not name.startswith(theirs)]


def ops_named(globs: Collection[str], words: Collection[str]) -> set[str]:
    """The ops that match a glob, or that code with these names in it may call as `torch.ops.space.name`."""
    return {
        name
        for name in user_ops()
        if all(each in words for each in name.partition(".")[0].split("::"))
        or any(fnmatch.fnmatchcase(name, glob) for glob in globs)
    }


def _kernels(name: str) -> set[str]:
    """The op's keys that have a kernel. Its schema counts as one, so that only a missing op has none."""
    dump = torch._C._dispatch_dump(name)
    keys = re.findall(r"^(\w+)(?:\[alias\])?: ", dump, re.MULTILINE)
    return {key for key in keys if _KEYS.fullmatch(key) or (key == "schema" and "schema: (none)" not in dump)}


def _python_kernels(name: str) -> set[str]:
    """The keys for which a `torch.library.Library` has a kernel, which may hide one in C++."""
    start = name.replace("::", "/") + "/"
    keys = (each.removeprefix(start) for each in list(torch.library._impls) if each.startswith(start))
    return {key for key in keys if _KEYS.fullmatch(key or "CompositeImplicitAutograd")}


def overridden_aten_ops() -> set[str]:
    entries = (each.split("/") for each in list(torch.library._impls) if each.startswith("aten/"))
    return {f"aten::{name}" for _, name, key in entries if _KEYS.fullmatch(key)}


def _mentions(file: str, word: str) -> bool:
    with contextlib.suppress(OSError, ValueError), open(file, "rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ).find(word.encode()) >= 0
    return False


@dataclass
class Requirement:
    """An op as the caller has it, and what may have registered it."""

    name: str
    kernels: set[str]
    python_kernels: set[str]
    imports: list[str]
    libraries: list[str]

    @classmethod
    def of(cls, name: str, copied: Collection[str]) -> "Requirement":
        space, _, own = name.partition(".")[0].partition("::")
        dump = torch._C._dispatch_dump(name)
        files = {
            module: modules.file_of(sys.modules[module])
            for module in list(sys.modules)
            if module != "__mp_main__"
        }
        registrars = [module for module, file in files.items() if file and f" at {file}:" in dump]
        namesakes = [
            module for module in files if "." not in module and module.strip("_") == space.strip("_")
        ]
        others = [
            module
            for module, file in files.items()
            if file
            and space != "aten"
            and not modules.is_framework(module)
            and (modules.is_extension(file) or not modules.is_installed(file) or space in module)
            and _mentions(file, own)
        ]
        imports = dict.fromkeys([*registrars, *namesakes, *others])
        libraries = [
            *torch.ops.loaded_libraries,
            *(
                file
                for file in modules.mapped_libraries()
                if not modules.is_installed(file) and not file.startswith(_SYSTEM)
            ),
        ]
        return cls(
            name,
            _kernels(name),
            _python_kernels(name),
            [module for module in imports if module not in copied],
            [file for file in dict.fromkeys(libraries) if space != "aten" and _mentions(file, space)],
        )

    def _is_met(self) -> bool:
        return self.kernels <= _kernels(self.name) and self.python_kernels <= _python_kernels(self.name)

    def meet(self) -> None:
        """In a worker: loads what may have registered the op, until it is there."""
        steps: list[tuple[Callable[[str], Any], str]] = [
            *((importlib.import_module, each) for each in self.imports),
            *((torch.ops.load_library, each) for each in self.libraries),
        ]
        errors = []
        for load, what in steps:
            if self._is_met():
                return
            try:
                load(what)
            except Exception as error:
                errors.append(f" Loading {what} raised {type(error).__name__}: {error}.")
        if not self._is_met():
            raise NotTransferable(
                f"no module that can be imported registers the kernels of {self.name}.{''.join(errors[:1])} "
                "Register them at the top level of a module of their own, or with torch.library.custom_op"
            )


def _captured(function: Any, name: str) -> Any:
    return inspect.getclosurevars(function).nonlocals.get(name)


def parts_of_custom_op(op: CustomOpDef) -> dict[Any, Any]:
    """The user's functions. A kernel's key is its device type in a tuple."""
    kernels = {
        (device,): _captured(inspect.unwrap(wrapper), "fn") for device, wrapper in op._backend_fns.items()
    }
    others = {"fake": op._abstract_fn, "backward": op._backward_fn, "setup_context": op._setup_context_fn}
    return {key: each for key, each in (kernels | others).items() if each is not None}


def parts_of_other_op(name: str) -> dict[Any, Any]:
    """What `torch.library.register_fake` and `register_autograd` have added to an op."""
    parts = {}
    if kernel := simple_registry.singleton.find(name).fake_impl.kernel:
        is_wrapped = getattr(kernel.func, "__qualname__", "").startswith("_check_pystubs_once.")
        parts["fake"] = _captured(kernel.func, "func") if is_wrapped else kernel.func
    # PyTorch keeps the backward function only in this closure.
    for each in gc.get_objects() if "Autograd" in _python_kernels(name) else ():
        is_glue = type(each) is FunctionType and each.__qualname__ == "make_autograd_impl.<locals>.forward"
        if is_glue and _captured(each, "op") is find_op(name):
            info = _captured(each, "info")
            parts |= {"backward": info._backward_fn, "setup_context": info._setup_context_fn}
    return {key: each for key, each in parts.items() if each is not None}


#: An op lives only as long as its definition.
_defined: list[CustomOpDef] = []


def define_custom_op(name: str, schema: str, tags: list[str]) -> CustomOpDef:
    """In a worker: an op that is still without kernels, which may refer to it."""
    space, _, own = name.partition("::")
    _defined.append(CustomOpDef(space, own, schema, lambda: None, [getattr(torch.Tag, tag) for tag in tags]))
    return _defined[-1]


def add_parts(op: CustomOpDef | str, parts: Mapping[Any, Any]) -> None:
    """In a worker. Each part replaces what an import may have registered."""
    for key, function in parts.items():
        if isinstance(key, tuple):
            assert isinstance(op, CustomOpDef)
            op.register_kernel(key[0], function)
    if "fake" in parts and isinstance(op, str):
        library = torch.library.Library(op.partition("::")[0], "FRAGMENT")
        _defined.append(library)
        holder = simple_registry.singleton.find(op).fake_impl
        holder.register(parts["fake"], "crossref", library, allow_override=True)
    elif "fake" in parts:
        torch.library.register_fake(op, parts["fake"])
    if "backward" in parts:
        torch.library.register_autograd(op, parts["backward"], setup_context=parts.get("setup_context"))


def custom_op(name: str) -> CustomOpDef | None:
    return OPDEFS.get(name)
