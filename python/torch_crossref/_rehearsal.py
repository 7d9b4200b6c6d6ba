"""Runs a replay command without saving anything, and prints what fails, for commands/live_replays.cpp."""

import os
import sys
from typing import Any

from ._request import PROGRAM, Request, run, with_flags

if __name__ == "__main__":
    command: Any = sys.argv[1]
    request: Request = {"command": command, "program": PROGRAM, "saves_failures": False}
    for result in run(with_flags(request, sys.argv[2:])).failures:
        print(f"\nfails: {result['sample']}", flush=True)
    # A normal exit would spend half a second in PyTorch's destructors.
    os._exit(0)
