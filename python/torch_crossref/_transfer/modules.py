"""How each of the caller's modules reaches a worker.

A script, a notebook or a test module is *copied*: the worker gets the functions and values that are needed,
and runs none of the module's top level. A package is *imported* by the worker, and then gets the caller's
changes to its variables, such as a flag that a test has patched.
"""

import contextlib
import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import sysconfig
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch

#: Their variables hold the state of one process, such as whether CUDA has started.
_FRAMEWORKS = {"torch", "triton", "torch_crossref", "numpy", "sympy", "pytest", "_pytest", "cloudpickle"}


def file_of(module: Any) -> str:
    # A lazy module would answer getattr() by importing more.
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return file if isinstance(file, str) else ""


def is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file or file.startswith(_standard_library())


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + "/"


def package_of(name: str) -> str:
    return name.partition(".")[0]


def is_framework(name: str) -> bool:
    return package_of(name) in _FRAMEWORKS or package_of(name) in sys.stdlib_module_names


def own_modules() -> dict[str, ModuleType]:
    """The user's Python modules that are not installed."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if file_of(module).endswith(".py")
        and not is_installed(file_of(module))
        and package_of(name) not in _FRAMEWORKS
        and module.__name__ == name
    }


def is_importable(name: str) -> bool:
    """Whether an import by this name gives the module again."""
    module = sys.modules.get(name)
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
    # A module that is still being imported has called check() itself.
    if name == "__main__" or spec is None or getattr(spec, "_initializing", False):
        return False
    parent = name.rpartition(".")[0]
    if parent and parent not in sys.modules:
        return False
    path = getattr(sys.modules[parent], "__path__", []) if parent else None
    finders = (each.find_spec(name, path) for each in sys.meta_path if hasattr(each, "find_spec"))
    found = next(filter(None, finders), None)
    return found is not None and found.origin == spec.origin


def _start_of_process() -> float:
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def modules_to_copy(only_if_needed: bool) -> dict[str, ModuleType]:
    """By default, also the modules that could be imported, but are scripts or may have been edited since."""
    start = _start_of_process()

    def is_better_copied(name: str, module: ModuleType) -> bool:
        is_test = "@pytest_ar" in vars(module)
        is_single = "." not in name and "__path__" not in vars(module)
        file = Path(file_of(module))
        return is_test or is_single or not file.exists() or file.stat().st_mtime > start

    chosen = {
        name: module
        for name, module in own_modules().items()
        if (not only_if_needed and is_better_copied(name, module)) or not is_importable(name)
    }
    return chosen | {"__main__": sys.modules["__main__"]}


def copy_of_module(name: str, file: str, path: list[str] | None, variables: Collection[str]) -> ModuleType:
    """In a worker: the copy of a module. It is empty until functions bring their globals."""
    if name == "__main__":
        module = sys.modules[name]
    elif name in sys.modules:
        # A package has imported it. Its other modules keep what they took from it.
        return sys.modules[name]
    else:
        module = sys.modules[name] = ModuleType(name)
        module.__package__ = name if path is not None else name.rpartition(".")[0]
        if path is not None:
            module.__path__ = path

        @functools.cache
        def original() -> ModuleType:
            spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=path)
            assert spec is not None and spec.loader is not None
            spec.loader.exec_module(loaded := importlib.util.module_from_spec(spec))
            return loaded

        def missing(variable: str) -> Any:
            """An imported module may ask for a variable that no copied function uses."""
            if variable.startswith("__") or variable not in variables:
                raise AttributeError(f"module {name!r} has no attribute {variable!r}")
            return getattr(original(), variable)

        vars(module)["__getattr__"] = missing
    if file:
        module.__file__ = file
    return module


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether it is a number, a string or the like, or a small container of them."""
    if type(value) in (list, tuple, set, frozenset, dict):
        items = [*value, *value.values()] if type(value) is dict else value
        return depth < 4 and len(items) <= 1000 and all(is_plain(each, depth + 1) for each in items)
    if type(value).__name__ == "constexpr" and package_of(type(value).__module__) == "triton":
        return is_plain(value.value, depth + 1)
    return value is None or type(value) in (bool, int, float, str, bytes, torch.dtype, torch.device)


def home_of(value: Any) -> str:
    """The module that defines a function, a class or a Triton kernel."""
    for _ in range(8):
        if type(value) is FunctionType:
            return str(value.__globals__.get("__name__", ""))
        if issubclass(type(value), type):
            return str(vars(value).get("__module__", ""))
        if type(value) in (staticmethod, classmethod):
            value = value.__func__
        elif type(value) is functools.partial:
            value = value.func
        elif package_of(type(value).__module__) == "triton":
            value = getattr(value, "__dict__", {}).get("fn")
        else:
            break
    return ""


def _namespaces(name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The variables of a module, and those of each of its classes."""
    variables = dict(vars(sys.modules[name]))
    yield "", variables
    for key, value in variables.items():
        # Setting an enum's members again would raise.
        if issubclass(type(value), type) and home_of(value) == name and "_member_map_" not in vars(value):
            yield key, dict(vars(value))


#: The module, the class or "", the variable and its value.
Change = tuple[str, str, str, Any]


def possible_changes(package: str, copied: Collection[str]) -> list[Change]:
    """The variables of an imported package that the caller may have set."""
    changes: list[Change] = []
    for name, module in list(sys.modules.items()):
        if package_of(name) != package or name in copied or not file_of(module).endswith(".py"):
            continue
        is_own = not is_installed(file_of(module))
        for owner, variables in _namespaces(name):
            for key, value in variables.items():
                home = home_of(value)
                if is_framework(name):
                    is_wanted = home in copied
                else:
                    is_alias = type(value) is FunctionType and value.__name__ not in (key, "<lambda>")
                    is_wanted = (
                        home in copied
                        or (is_plain(value) and not key.startswith("__"))
                        or (is_alias and getattr(sys.modules.get(home), value.__name__, None) is value)
                        or (is_own and issubclass(type(value), torch.Tensor | torch.nn.Module))
                    )
                if is_wanted:
                    changes.append((name, owner, key, value))
    return changes


def own_packages_used_by(package: str) -> set[str]:
    """The packages and modules, apart from installed ones, that this package has imported something from."""
    own = own_modules()
    values = (value for name in own if package_of(name) == package for value in vars(own[name]).values())
    homes = (each.__name__ if type(each) is ModuleType else home_of(each) for each in values)
    return {package_of(each) for each in homes if each in own}


def apply_changes(changes: list[Change]) -> None:
    """In a worker."""
    for name, owner, key, value in changes:
        try:
            target: Any = importlib.import_module(name)
        except Exception:
            # Then the kernel cannot import it either, and would say so.
            continue
        target = vars(target).get(owner) if owner else target
        now = inspect.getattr_static(target, key, ...)
        if now is value or (is_plain(now) and is_plain(value) and repr(now) == repr(value)):
            continue
        if type(now) is type(value) and type(now) in (dict, set, list):
            # Other modules may hold the same container.
            now.clear()
            now.extend(value) if type(now) is list else now.update(value)
        else:
            with contextlib.suppress(AttributeError, TypeError):
                setattr(target, key, value)


def is_extension(file: str) -> bool:
    return file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))


def mapped_libraries() -> list[str]:
    lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    return list(dict.fromkeys(line.split(maxsplit=5)[-1] for line in lines if line.endswith(".so")))


@functools.cache
def load_extension(name: str, file: str) -> ModuleType:
    """In a worker: a compiled module that no import finds, such as `load_inline` makes."""
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
