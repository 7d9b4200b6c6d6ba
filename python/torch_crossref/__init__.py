"""Tells you whether a tensor kernel is right, and which op made a model wrong.

    import torch_crossref
    torch_crossref.check(my_softmax, like="aten::_softmax")

The checks are libcrossref's. This package sends it requests, and returns its reports.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._report import CheckFailed, InputError, Report

if TYPE_CHECKING:
    from ._assert_close import assert_close
    from ._bisect import bisect
    from ._capture import Calls, capture
    from ._check import check
    from ._compare import compare, save_run
    from ._packed import dequantize, pack
    from ._suite import suite

__all__ = [
    "Calls",
    "CheckFailed",
    "InputError",
    "Report",
    "assert_close",
    "bisect",
    "capture",
    "check",
    "cmake_prefix_path",
    "compare",
    "dequantize",
    "pack",
    "save_run",
    "suite",
]

#: Where `find_package(crossref)` finds a wheel's CMake package.
cmake_prefix_path = str(Path(__file__).parent)

_MODULES = {
    "Calls": "_capture",
    "assert_close": "_assert_close",
    "bisect": "_bisect",
    "capture": "_capture",
    "check": "_check",
    "compare": "_compare",
    "dequantize": "_packed",
    "pack": "_packed",
    "save_run": "_compare",
    "suite": "_suite",
}


def __getattr__(name: str) -> Any:
    # pytest imports the plug-in in each of its runs, and those must not wait for PyTorch.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
