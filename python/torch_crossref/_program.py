"""Finds the `crossref` program, without importing PyTorch."""

from pathlib import Path


def find_program() -> Path:
    package = Path(__file__).absolute().parent
    # The prefix is the package itself in a wheel, and lies above it in a build folder and in an installation.
    for prefix in (".", "../..", "../../../.."):
        if (package / prefix / "lib/libcrossref-core.so").exists():
            return package / prefix / "bin/crossref"
    raise ImportError(f"{package} is not built. Install it with pip, or run `make` and use build/python")
