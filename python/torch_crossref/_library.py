"""Loads libcrossref, whose functions are ops of the namespace `_crossref`."""

import json
import os
from pathlib import Path

import torch

PathLike = str | os.PathLike[str]


def _load() -> None:
    package = Path(__file__).absolute().parent
    # In a wheel, in the build tree, and in an installation.
    places = [package / place / "libcrossref-python.so" for place in ("lib", "../../lib", "../../..")]
    library = next((place for place in places if place.exists()), None)
    if library is None:
        raise ImportError(f"{package} is not built. Install it with pip, or run `make` and use build/python")
    wanted = json.loads((package / "build.json").read_text())["torch"]
    found = ".".join(map(str, torch.torch_version.Version(str(torch.__version__)).release))
    if found != wanted:
        raise ImportError(
            f"torch_crossref is built for PyTorch {wanted}, but this is {torch.__version__}. Build it again "
            f"in this environment (pip install --force-reinstall --no-deps --no-cache-dir), or install "
            f"torch=={wanted}"
        )
    torch.ops.load_library(str(library))


_load()
ops = torch.ops._crossref

from . import _host  # noqa: E402, F401 - it gives the op that the library has just defined its kernel.
