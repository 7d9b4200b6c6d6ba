"""Finds the reduction of a loss kernel that has no parameter for one."""

import tempfile

from ._calls import find_op
from ._library import run
from ._report import InputError


def _takes_reduction(op: str) -> bool:
    try:
        return any(each.name == "reduction" for each in find_op(op)._schema.arguments)
    except AttributeError:
        # Its library is still to be loaded.
        return False


def with_own_reduction(op: str, standard: list[str], words: list[str]) -> list[str]:
    """`standard` has the flags that say what the op is held to, and `words` how it runs.

    Such a kernel is held to PyTorch's default, the mean, unless it returns the losses one by one. Only a call
    shows that, so a few run first, as isolated as any others.
    """
    like = standard[0].removeprefix("--like=") if standard else ""
    if not like.startswith("aten::") or not _takes_reduction(like) or _takes_reduction(op):
        return standard
    probe = ["run", f"--op={op}", "--sample=layout/*/contiguous", *standard]
    probe += [word for word in words if not word.startswith("--failures=")]
    with tempfile.TemporaryDirectory(prefix="crossref-") as folder:
        try:
            failures = run(*probe, f"--failures={folder}").failures
        except InputError:
            return standard
    layouts = [each for result in failures for each in result.get("layouts", [])]
    if any(
        each["source"] == "kernel" and each["output"] == 0 and each["sizes"] not in ("[]", "[1]")
        for each in layouts
    ):
        return [f"--like={like}(reduction=none)", *standard[1:]]
    return standard
