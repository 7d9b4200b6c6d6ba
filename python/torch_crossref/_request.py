"""Gives libcrossref a request, and returns its report."""

import json
import shlex
import sys
from collections.abc import Iterable
from typing import Literal, TypedDict

import torch

from ._library import ops
from ._report import InputError, Report
from ._transfer import route

#: The start of the commands that replay a failure on the command line.
PROGRAM = "python -m torch_crossref"


class Request(TypedDict, total=False):
    """The members of `Options` in commands/options.h that this package uses. Most stand for one flag."""

    command: Literal["run", "replay", "list", "mutate", "bisect", "compare"]
    #: If it is set, advice names flags and failures are replayed with this program, and not with `check`.
    program: str
    rehearsal: str
    compile_config: str
    #: The bytes of the files that the request names and that are not on disk, as uint8 tensors.
    attachments: dict[str, torch.Tensor]

    # What is checked.
    ops: list[str]
    only_loaded: bool
    loads: list[str]
    imports: list[str]
    includes: list[str]
    defines: list[str]
    gpu_flags: list[str]
    backends: list[str]
    arch: str
    #: The index of the one device to use.
    device: int | None
    live: bool
    #: Globs of the modules to search.
    layers: list[str]
    mapping: list[str]
    backward: bool

    # What it is compared with, and on which inputs.
    like: str
    likes: list[str]
    specs: list[str]
    files: list[str]
    dtypes: list[str]
    samples: list[str]
    seed: str
    accepts: list[str]
    not_covered: list[str]

    # How it runs, and how results are judged.
    refuses: list[str]
    tables: list[str]
    settings: list[str]
    in_process: bool
    skip_absent: bool
    workers: int
    timeout: float | None
    failures: str
    saves_failures: bool


def attachment(text: str) -> torch.Tensor:
    # frombuffer() takes no empty buffer.
    return torch.frombuffer(bytearray(text.encode() or b"\n"), dtype=torch.uint8)


def _as_json(request: Request) -> str:
    return json.dumps({key: value for key, value in request.items() if key != "attachments"})


def with_flags(request: Request, args: Iterable[str]) -> Request:
    """Applies the user's flags, given as a list or as one line. Each adds to a list or replaces a value."""
    words = shlex.split(args) if isinstance(args, str) else [str(arg) for arg in args]
    if not words:
        return request
    try:
        changed: Request = json.loads(ops.with_flags(_as_json(request), words))
    except RuntimeError as error:
        raise InputError(str(error)) from None
    return request | changed


def run(request: Request) -> Report:
    """Raises InputError if the request cannot be carried out."""
    # A forked worker would write what is still buffered a second time.
    sys.stdout.flush()
    sys.stderr.flush()
    files = request.get("attachments", {})
    if request.get("in_process"):
        status, text, report, error = route.answer_here(_as_json(request), files)
    else:
        # What matters is the device, which follows "inductor-".
        backends = [each.lower().removeprefix("inductor-") for each in request.get("backends", [])]
        named = [*request.get("ops", []), request.get("like", "")]
        status, text, report, error = route.answer(
            _as_json(request), files, backends, request.get("arch", ""), named
        )
    if error:
        raise InputError(error)
    return Report(status, text.rstrip(), json.loads(report))
