"""Records the calls that a workload makes, with their values, as cases."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from ._library import PathLike
from ._library import ops as _native
from ._options import Many, function_name, many
from ._report import InputError, Json
from ._request import Request, attachment


class Calls:
    """The captured calls, as cases. They are available once the `with` block has ended."""

    def __init__(self) -> None:
        # A workload's tensors may not fit in memory together, so the large ones are kept on disk.
        self._folder = tempfile.TemporaryDirectory(prefix="crossref-")
        self._lines: list[str] = []
        #: How many calls were not kept, by the reason.
        self.left_out: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[Json]:
        return map(json.loads, self._lines)

    @property
    def not_covered(self) -> list[str]:
        """`left_out`, as lines for the end of a report."""
        return [
            f"{count:,} call{'s' * (count != 1)} that capture() dropped: {reason}"
            for reason, count in self.left_out.items()
        ]

    def _replay(self) -> Request:
        """The part of a request that replays these calls."""
        name = "captured calls"
        files = {
            each.name: torch.from_file(str(each), size=each.stat().st_size, dtype=torch.uint8, device="cpu")
            for each in Path(self._folder.name).iterdir()
        }
        return {"files": [name], "attachments": {name: attachment("\n".join(self._lines)), **files}}

    def save(self, path: PathLike, op: str | None = None) -> Path:
        """Writes a file for `crossref replay`, with large tensors beside it. `op` selects one op's calls."""
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        content = "".join(f"{line}\n" for line in self._lines if op in (None, json.loads(line)["op"]))
        for side_file in Path(self._folder.name).iterdir():
            if side_file.name in content:
                shutil.copy(side_file, target.parent)
        draft = target.with_name(f"{target.name}.part")
        draft.write_text(content, encoding="utf-8")
        return draft.replace(target)


def _globs(op: Any) -> list[str]:
    """A name without an overload selects each."""
    name = function_name(op)
    if name is None:
        raise InputError(f"ops: {op!r} is no op, and only the dispatcher's calls are seen")
    if "*" in name or "?" in name:
        return [name]
    found = [each for each in torch._C._dispatch_get_all_op_names() if name in (each, each.split(".")[0])]
    if not found:
        raise InputError(f"ops: there is no op {name}")
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    if all(
        has(each, "CompositeImplicitAutograd") and not has(each, "CPU")
        for each in found
        if "out" not in each.partition(".")[2]
    ):
        raise InputError(f"ops: {name} only calls other ops, and those are what is recorded")
    return found


@contextlib.contextmanager
def capture(path: PathLike | None = None, *, ops: Many[Any] = (), repeats: int = 2) -> Iterator[Calls]:
    """Records each kernel that this thread calls in the `with` block, the backward pass included.

    Args:
        path: Where to save the cases when the block ends, also if it raises.
        ops: Ops or globs. The default is all but views.
        repeats: The most calls to keep of one op with the same sizes, strides and other arguments. The
            values of small integer and bool tensors, such as positions in a cache, count as arguments.
    """
    if repeats < 1:
        raise InputError(f"repeats: expected 1 or more, got {repeats}")
    calls = Calls()
    _native.start_capture(
        calls._folder.name, [glob for op in many(ops) for glob in _globs(op)], repeats, "captured", False
    )
    try:
        yield calls
    finally:
        calls._lines, reasons, counts = _native.stop_capture()
        calls.left_out = dict(zip(reasons, counts))
        if path is not None:
            calls.save(path)
