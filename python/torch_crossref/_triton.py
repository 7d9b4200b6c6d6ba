"""Finds out whether kernels run in Triton's interpreter, which is so slow that samples must be smaller."""

import gc
import sys


def interprets_triton() -> bool:
    """Whether the user's code has defined a kernel for Triton's interpreter."""
    kind = getattr(sys.modules.get("triton.runtime.interpreter"), "InterpretedFunction", None)
    # Triton keeps no list of its kernels, but each instance refers to its class.
    kernels = (each for each in gc.get_referrers(kind) if type(each) is kind) if kind else ()
    return any(each.fn.__module__.partition(".")[0] not in ("torch", "triton") for each in kernels)
