"""Keeps the time that compilers and autotuners take out of a kernel's timeout."""

import contextlib
import functools
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import torch

#: False where the compiler itself is under test, so that its hangs count.
excuses_compilers = True


def _around(owner: Any, name: str, before: Callable[[], Any], after: Callable[[], Any]) -> None:
    function = getattr(owner, name, None)
    if function is None:
        return

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        before()
        try:
            return function(*args, **kwargs)
        finally:
            after()

    setattr(owner, name, wrapper)


def _unseen(op: Any, *args: Any) -> Callable[..., None]:
    """A call of the op that no tracing mode of torch.compile's sees."""

    def call(*_: Any) -> None:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            if excuses_compilers:
                op(*args)

    return call


def watch_compilers() -> None:
    """It changes Triton's and Python's functions, so it is only for a process that crossref has forked."""
    ops = torch.ops._crossref
    stop, go_on = (_unseen(ops.set_compiling.default, each) for each in (True, False))
    restart = _unseen(ops.restart_clock.default)
    torch._dynamo.callback_handler.register_start_callback(stop)
    torch._dynamo.callback_handler.register_end_callback(go_on)
    # A kernel that waits for another program is building an extension, or Triton's launcher.
    for name in ("communicate", "wait"):
        _around(subprocess.Popen, name, stop, go_on)
    # PyTorch has imported Triton if it is installed.
    if "triton" in sys.modules:
        with contextlib.suppress(ImportError):
            import triton.compiler
            import triton.runtime.autotuner

            _around(triton.compiler, "compile", stop, go_on)
            # An autotuner runs each configuration many times, and each has the whole timeout.
            _around(triton.runtime.autotuner.Autotuner, "_bench", restart, restart)
