"""What libcrossref asks of Python. It calls these functions by name, through the op `_crossref::host`."""

import importlib
import importlib.util
import inspect
import json
import logging
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# Fake tensors and custom ops import this at their first call, which each forked worker would pay for.
import torch._dynamo
from torch._library.custom_ops import OPDEFS

from .._report import Declined, InputError
from .._triton import interprets_triton, pin_autotuners, release_autotuners
from . import clock, compiler, driver, fake, live, op_db

#: The ops that stand for plain functions, and promise only their values.
plain_functions: set[str] = set()

#: The references of the `assert_close` calls that are under way.
references: list[Callable[..., torch.Tensor]] = []


def prepare_server() -> list[Any]:
    """Sets up a process that crossref has forked, and loads the code that a caller has sent."""
    warnings.simplefilter("ignore")
    # Fake tensors log each exception that they raise.
    logging.getLogger("torch._subclasses.fake_tensor").disabled = True
    # A worker is killed, and never flushes.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(line_buffering=True)
    clock.watch_compilers()
    # Only a launcher has imported this module and been sent something.
    for content in getattr(sys.modules.get("torch_crossref._transfer.launcher"), "parcels", ()):
        from .._transfer import parcel

        with driver.counting_devices_elsewhere():
            parcel.load(content)
    return []


def import_file(name: str) -> list[Any]:
    """Imports a file as `python FILE` would find its neighbours, or a module by its name.

    It gives the files of all modules that this has loaded.
    """
    before = set(sys.modules)
    path = Path(name).absolute()
    is_file = path.suffix.lower() == ".py" or path.is_file()
    if is_file and not path.is_file():
        raise InputError(f"{name}: cannot import it: there is no such file")
    sys.path.insert(0, str(path.parent if is_file else Path.cwd()))
    try:
        with driver.counting_devices_elsewhere():
            _import_path(path) if is_file else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{name}:{frames[-1].lineno}" if frames else name
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            cause += f". This is {sys.executable}. To use another Python, run its `-m torch_crossref`"
        raise InputError(f"{place}: cannot import it: {cause}") from None
    # A lazy module would answer getattr() by importing more.
    added = [inspect.getattr_static(sys.modules[key], "__file__", None) for key in set(sys.modules) - before]
    return [file for file in added if isinstance(file, str)]


def _import_path(path: Path) -> None:
    loaded = sys.modules.get(path.stem)
    if loaded is not None and getattr(loaded, "__file__", None) == str(path):
        return
    name = path.stem if loaded is None else f"_crossref_{path.stem}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(sys.modules[name])


def traits(op: str, registration: str) -> list[Any]:
    """Whether it is Python's, is a plain function, has a meta and a backward that raise, and may be slow."""
    custom = OPDEFS.get(op)
    is_python = custom is not None or ".py:" in registration or "/dev/null" in registration
    lacks_fake = (
        custom is not None and custom._abstract_fn is None and bool(custom._opoverload._schema.returns)
    )
    return [
        is_python,
        op in plain_functions,
        lacks_fake,
        custom is not None and custom._backward_fn is None,
        is_python and interprets_triton(),
    ]


def call_reference(*inputs: torch.Tensor) -> list[Any]:
    return [references[-1](*inputs)]


def compare_exported(request: str) -> list[Any]:
    # These import the library, which imports this module.
    from .._compare import options_of
    from .._comparison.exported.files import compare_files

    given = json.loads(request)
    old, new = given["files"]
    return [json.dumps(compare_files(old, new, given["inputs"], given["backward"], options_of(given)))]


_FUNCTIONS: dict[str, Callable[..., list[Any]]] = {
    function.__name__: function
    for function in (
        prepare_server,
        import_file,
        traits,
        call_reference,
        compare_exported,
        pin_autotuners,
        release_autotuners,
        fake.run_on_fake,
        compiler.prepare_compiler,
        compiler.run_compiled,
        live.prepare_live,
        live.step_live,
        live.describe_live,
        live.collect_live,
        live.locate,
        op_db.op_db_cases,
    )
}


def _host(function: str, args: list[Any]) -> tuple[str, list[Any]]:
    try:
        return "returned", _FUNCTIONS[function](*args)
    except InputError as error:
        return "bad input", [str(error)]
    except Declined as error:
        return "declined", [str(error)]
    except Exception as error:
        return "raised", [f"{type(error).__name__}: {error}"]


_library = torch.library.Library("_crossref", "IMPL")
_library.impl("host", _host, "CPU")
