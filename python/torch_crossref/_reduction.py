"""Finds the reduction of a loss kernel that has no parameter for one."""

from ._calls import find_op
from ._report import InputError
from ._request import Request, run


def _takes_reduction(op: str) -> bool:
    try:
        return any(each.name == "reduction" for each in find_op(op)._schema.arguments)
    except AttributeError:
        # Its library is still to be loaded.
        return False


def with_own_reduction(op: str, request: Request) -> Request:
    """Such a kernel is compared with PyTorch's default, the mean, unless it returns the losses one by one.

    Only a call shows which it does, so a few samples run first, as isolated as any others.
    """
    like = request.get("like", "")
    if not like.startswith("aten::") or not _takes_reduction(like) or _takes_reduction(op):
        return request
    trial: Request = {"command": "run", "files": [], "samples": ["layout/*/contiguous"], "seed": "0"}
    try:
        failures = run(request | trial | {"saves_failures": False}).failures
    except InputError:
        return request
    layouts = [each for result in failures for each in result.get("layouts", [])]
    if any(
        each["source"] == "kernel" and each["output"] == 0 and each["sizes"] not in ("[]", "[1]")
        for each in layouts
    ):
        return request | {"like": f"{like}(reduction=none)"}
    return request
