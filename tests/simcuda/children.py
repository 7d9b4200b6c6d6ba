"""Runs programs on a virtual GPU of their own, for tests that expect a fault or a sticky error."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

CROSSREF = Path(os.environ["CROSSREF_BUILD"]) / "bin/crossref"


def simulate(*command, env=None, timeout=600):
    """The finished `crossref simulate -- COMMAND`. Its `stdout` includes standard error."""
    return subprocess.run(
        [CROSSREF, "simulate", "--", *map(str, command)],
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        check=False,
    )


def simulate_script(source, name="script.py", **options):
    """The same for Python source, which is written to a file in the current folder."""
    Path(name).write_text(textwrap.dedent(source))
    return simulate(sys.executable, name, **options)


def place_of(marker, name="script.py"):
    """FILE:LINE of the one line of a file that holds `marker`."""
    (number,) = (n for n, line in enumerate(Path(name).read_text().splitlines(), 1) if marker in line)
    return f"{Path(name).name}:{number}"
