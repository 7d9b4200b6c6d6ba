"""Loads crossref's libraries, with the adapter for the PyTorch of this process."""

import os
import subprocess
import sys
from pathlib import Path

import torch

from ._program import find_program


def _adapter() -> Path:
    """The program chooses the adapter, and compiles it first if this PyTorch has none yet."""
    torch_lib = Path(torch.__file__).parent / "lib"
    chosen = subprocess.run(
        [find_program(), "--print-adapter"],
        env={**os.environ, "CROSSREF_TORCH_LIB": str(torch_lib), "CROSSREF_PYTHON": sys.executable},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    printed = os.fsdecode(chosen.stdout).rstrip("\n")
    if chosen.returncode != 0:
        raise ImportError(printed or f"{find_program()} ended with status {chosen.returncode}")
    return Path(printed)


def load() -> None:
    """Raises ImportError if there is no adapter for this PyTorch and none can be compiled."""
    library = _adapter() / "libcrossref-python.so"
    try:
        torch.ops.load_library(str(library))
    except OSError as error:
        reason = error.__cause__ or error
        raise ImportError(f"cannot load {library} into PyTorch {torch.__version__}: {reason}") from error
