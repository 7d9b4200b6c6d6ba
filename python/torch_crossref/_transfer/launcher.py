"""A Python process that starts by exec, imports PyTorch and crossref once, and never touches a device.

It stands in for the caller as the main process of each run, so the user's code is loaded only by its forks.
"""

import atexit
import contextlib
import fcntl
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from .._library import ops
from .._report import InputError

#: The status, the text, the JSON report and the error, as `ops.answer` gives them.
Answer = tuple[int, str, str, str]

#: The user's code, for the forks of the launcher to load.
parcels: list[bytes] = []

# The virtual GPU knows the harness's own work by this file name.
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from torch_crossref._transfer.launcher import serve; "
    "exec(compile('serve(*map(int, sys.argv[2:]))', '<crossref worker>', 'exec'))"
)


@dataclass
class Order:
    request: str
    attachments: dict[str, bytes]
    parcel: bytes


class Launcher:
    def __init__(self, changes: Mapping[str, str]) -> None:
        """`changes` are to the environment. It returns at once, and the process starts meanwhile."""
        self._changes = dict(changes)
        self._lock = threading.Lock()
        self._socket, theirs = socket.socketpair()
        lifeline, held = os.pipe()
        self._lifeline = open(held, "wb")  # noqa: SIM115 - it stays open while this process lives.
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        path = [str(Path(__file__).absolute().parents[2]), *map(str, sys.path)]
        descriptors = (theirs.fileno(), lifeline)
        try:
            self._process = subprocess.Popen(
                [sys.executable, *flags, "-c", _START, json.dumps(path), *map(str, descriptors)],
                env=os.environ | self._changes,
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
            )
        except OSError as error:
            raise InputError(f"cannot start {sys.executable!r} for the workers: {error}") from None
        finally:
            theirs.close()
            os.close(lifeline)
        atexit.register(self.close)

    def close(self) -> int:
        """Ends it, and with it its servers and workers. Returns its exit status."""
        self._process.kill()
        self._lifeline.close()
        self._socket.close()
        return self._process.wait()

    @property
    def is_alive(self) -> bool:
        # In a fork of the process that started it, poll() finds no such child, and so says that it has ended.
        return self._process.poll() is None

    def answer(self, order: Order) -> Answer:
        """The run has this process's environment, working folder, module path and output streams."""
        surroundings = (os.environ | self._changes, os.getcwd(), [*map(str, sys.path)], sys.argv)
        with self._lock:
            try:
                socket.send_fds(self._socket, [b"."], [1, 2])
                with self._socket.makefile("rwb") as stream:
                    pickle.dump((surroundings, order), stream, pickle.HIGHEST_PROTOCOL)
                    stream.flush()
                    answer: Answer = pickle.load(stream)
                    return answer
            except BaseException as error:
                status = self.close()
                if not isinstance(error, EOFError | ConnectionError | pickle.UnpicklingError):
                    raise
        raise InputError(f"the run could not be finished: its Python process ended with status {status}")


_launchers: dict[str | None, Launcher] = {}


def launcher(simulation: Mapping[str, str]) -> Launcher:
    """`simulation` may have the variables of a virtual GPU. Each architecture gets a launcher of its own."""
    arch = simulation.get("CROSSREF_SIM_ARCH")
    if arch not in _launchers or not _launchers[arch].is_alive:
        _launchers[arch] = Launcher(simulation)
    return _launchers[arch]


def _die_with_caller(lifeline: int) -> None:
    """When the pipe's other end closes, SIGIO ends this process, even in the middle of a run."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    with contextlib.suppress(OSError):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _write_to(out: int, err: int) -> None:
    for stream, descriptor in ((sys.stdout, out), (sys.stderr, err)):
        stream.flush()
        os.dup2(descriptor, stream.fileno())
        os.close(descriptor)


def _carry_out(order: Order) -> Answer:
    contents = [torch.frombuffer(bytearray(each), dtype=torch.uint8) for each in order.attachments.values()]
    parcels.append(order.parcel)
    try:
        answer: Answer = ops.answer(order.request, list(order.attachments), contents)
        return answer
    finally:
        parcels.clear()


def serve(descriptor: int, lifeline: int) -> None:
    """The main function of the launcher."""
    _die_with_caller(lifeline)
    # Ctrl-C reaches the caller too, which ends a run that is under way, and may itself live on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    caller = socket.socket(fileno=descriptor)
    caller.set_inheritable(False)
    with contextlib.suppress(ImportError):
        # Each worker would otherwise import this, and hash Triton's own files.
        from . import parcel  # noqa: F401

        if triton_key := getattr(sys.modules.get("triton.runtime.cache"), "triton_key", None):
            triton_key()
    while streams := socket.recv_fds(caller, 1, 2)[1]:
        _write_to(*streams)
        with caller.makefile("rwb") as stream:
            (environment, folder, sys.path[:], sys.argv), order = pickle.load(stream)
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(folder)
            answer = _carry_out(order)
            # Whoever reads the caller's output must not wait for this process to close it.
            _write_to(os.open(os.devnull, os.O_WRONLY), os.open(os.devnull, os.O_WRONLY))
            pickle.dump(answer, stream, pickle.HIGHEST_PROTOCOL)
    os._exit(0)
