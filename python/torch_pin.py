"""The wheel's one dependency: exactly the PyTorch that it is built for, whose C++ ABI no other has."""

import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path


def _version() -> str:
    """That which cmake/LibTorch.cmake will find, or else that which ci/setup will install."""
    ask = "import importlib.metadata as m; print(m.version('torch'))"
    # pip hides the environment that it installs into behind PYTHONPATH, which -E ignores.
    for python in ([sys.executable, "-E"], ["python3"], ["python"]):
        try:
            answer = subprocess.run([*python, "-c", ask], capture_output=True, text=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            continue
        if tuple(map(int, re.findall(r"\d+", answer)[:2])) >= (2, 10):
            return answer.strip().partition("+")[0]
    setup = (Path(__file__).parents[1] / "ci/setup").read_text()
    return str(re.findall(r"torch_version=([\d.]+)", setup)[0])


def dynamic_metadata(settings: Mapping[str, object], project: Mapping[str, object]) -> dict[str, list[str]]:
    return {"dependencies": [f"torch=={_version()}"]}


def dynamic_wheel(settings: Mapping[str, object]) -> dict[str, bool]:
    return {"dependencies": True}
