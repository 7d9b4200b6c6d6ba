"""Decides whether a request runs in forks of this process or of the launcher, and sends it there."""

import ctypes
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from .._library import ops
from .._report import InputError
from .launcher import Answer, Order, launcher, parcels

#: What a fork would inherit of the request that is being made, as the calls that bring it about elsewhere.
steps: list[Callable[[], Any]] = []

GPU_BACKENDS = ("cuda", "rocm", "simcuda")

#: The error of a kernel that calls an op which its process lacks.
_MISSING_OP = re.compile(r"'_OpNamespace' '(\w+)' object has no attribute '(\w+)'")


def gpu_backend() -> str:
    """The backend of this process's "cuda" tensors."""
    if hasattr(ctypes.CDLL(None), "crossref_device_control"):
        return "simcuda"
    return "rocm" if torch.version.hip else "cuda"


def _simulation(backends: Collection[str], arch: str) -> dict[str, str]:
    """The variables of the virtual GPU that the request needs, unless this process is on it."""
    try:
        words = ops.simulation_variables(arch) if "simcuda" in backends else []
    except RuntimeError as error:
        raise InputError(str(error)) from None
    return dict(zip(words[::2], words[1::2]))


def _wants_gpu(backends: Collection[str]) -> bool:
    return not backends or any(each in GPU_BACKENDS for each in backends)


def _obstacle(backends: Collection[str], arch: str) -> str:
    """Why a fork of this process could not run the kernels, or nothing if it could."""
    if _simulation(backends, arch):
        return f"this process is not on {f'a virtual {arch}' if arch else 'the virtual GPU'}"
    # A kernel that takes CPU tensors may use the GPU too, if the caller has done more than ask for one.
    if (_wants_gpu(backends) or torch.cuda.is_initialized()) and ops.has_started_driver():
        return "this process has started the GPU's driver"
    if _wants_gpu(backends) and torch.cuda._is_in_bad_fork():
        return "this process's parent has started the GPU's driver"
    return "this process has run a backward pass" if ops.has_autograd_threads() else ""


def prepare(backends: Collection[str], arch: str) -> None:
    """Starts the launcher if it will be needed, so that it imports PyTorch while the caller goes on."""
    if not parcels and _obstacle(backends, arch):
        launcher(_simulation(backends, arch))


def answer_here(request: str, files: Mapping[str, torch.Tensor]) -> Answer:
    answer: Answer = ops.answer(request, list(files), list(files.values()))
    return answer


def _answer_elsewhere(
    order: Order, backends: Collection[str], arch: str, globs: Sequence[str]
) -> Answer | str:
    """The answer, or else why the user's code cannot be sent."""
    try:
        from . import parcel, registered
    except ModuleNotFoundError as error:
        return f"that needs the package {error.name}, which pip installs"
    process = launcher(_simulation(backends, arch))
    named = set(globs)
    problems: list[str] = []
    # A copy has the state that the user sees. An import is the way for what cannot be pickled.
    while len(problems) < 2:
        try:
            order.parcel = parcel.pack(steps, named, prefers_imports=bool(problems))
        except registered.NotTransferable as error:
            problems.append(str(error))
            continue
        answer = process.answer(order)
        if answer[3].startswith(parcel.NOT_LOADED):
            problems.append(answer[3].removeprefix(parcel.NOT_LOADED))
            continue
        # No name in the code shows an op that the kernel looks up by a computed name.
        missing = {"::".join(each) for each in _MISSING_OP.findall(answer[2])} - named
        missing &= {name.partition(".")[0] for name in registered.user_ops()}
        if not missing:
            return answer
        named |= missing | {f"{name}.*" for name in missing}
    return problems[-1]


def answer(
    request: str,
    files: Mapping[str, torch.Tensor],
    backends: Collection[str],
    arch: str,
    globs: Sequence[str],
) -> Answer:
    """Carries out a request whose kernels run in workers. `globs` name its ops."""
    if parcels:
        raise InputError("a module that the workers import starts a check itself")
    obstacle = _obstacle(backends, arch)
    if not obstacle:
        return answer_here(request, files)
    contents = {name: ctypes.string_at(each.data_ptr(), each.nbytes) for name, each in files.items()}
    outcome = _answer_elsewhere(Order(request, contents, b""), backends, arch, globs)
    if not isinstance(outcome, str):
        return outcome
    # Forks can still run kernels on the CPU. If a case needs a backward pass, the run ends with an error.
    forked = None if _wants_gpu(backends) else answer_here(request, files)
    if forked and not re.search("forked from a process|in forked subprocess", forked[2] + forked[3]):
        return forked
    raise InputError(
        f"the kernel must be sent to a new Python process, since {obstacle}, and it cannot be: {outcome}\n"
        "With isolate=False, it runs in this process, where a crash, a hang or a GPU fault is not contained"
    )
