"""Lets a module ask whether there is a GPU without starting the driver, which workers could not use."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator

import torch


def _in_child(count_devices: Callable[[], int]) -> int:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, str(count_devices()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as answer:
        count = answer.read()
    os.waitpid(child, 0)
    return int(count) if count else count_devices()


@contextlib.contextmanager
def counting_devices_elsewhere() -> Iterator[None]:
    """`is_available()`, which many imports call, is answered by a child process."""
    usual = getattr(torch._C, "_cuda_getDeviceCount", None)
    if usual is None:
        yield
        return
    elsewhere = functools.cache(lambda: _in_child(usual))
    torch._C._cuda_getDeviceCount = lambda: (
        usual() if torch.ops._crossref.has_started_driver() else elsewhere()
    )
    try:
        yield
    finally:
        torch._C._cuda_getDeviceCount = usual
