"""`python -m torch_crossref`: the whole command line, with PyTorch's Python meta kernels."""

import os
import shlex
import signal
import sys
from typing import NoReturn

from ._program import find_program


def _simulate() -> NoReturn:
    """Hands over to the program, since `simulate` needs no PyTorch."""
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(find_program())
    os.execv(program, [program, *sys.argv[1:]])


def main(program: str | None = None) -> NoReturn:
    """Runs the command in sys.argv. A failure prints a replay command, which begins with `program`."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        if sys.argv[1:2] == ["simulate"]:
            _simulate()
        from ._library import ops
    except ImportError as error:
        print(f"crossref: {error}", file=sys.stderr)
        sys.exit(2)
    status = ops.run_program(program or f"{shlex.quote(sys.executable)} -m torch_crossref", sys.argv[1:])
    sys.stdout.flush()
    # A normal exit would spend half a second in PyTorch's destructors.
    os._exit(status)


if __name__ == "__main__":
    main()
