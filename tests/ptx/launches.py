"""Launches with attributes, on memory that outlives them, and the faults that the virtual GPU finds."""

import contextlib
import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint8, c_uint64, c_void_p

import pytest

CLUSTER, DEPENDENT = 4, 6


class Attribute(ctypes.Structure):
    _fields_ = (("id", c_uint), ("padding", c_uint), ("value", c_uint * 16))


class Config(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(Attribute)),
        ("count", c_uint),
    )


def config(grid=(1, 1, 1), threads=32, shared=0, stream=None, cluster=None, dependent=False):
    attributes = [Attribute(CLUSTER, 0, cluster)] if cluster else []
    attributes += [Attribute(DEPENDENT, 0, (1,))] if dependent else []
    return Config(grid, (threads, 1, 1), shared, stream, (Attribute * 2)(*attributes), len(attributes))


def kernel_of(gpu, text):
    """The kernel `test`."""
    function = c_void_p()
    gpu.call("cuModuleGetFunction", byref(function), gpu.load(text), b"test")
    return function


def launch(gpu, function, *arguments, **shape):
    """It does not wait. The arguments are ctypes objects."""
    pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    gpu.call("cuLaunchKernelEx", byref(config(**shape)), function, pointers, None)


def upload(gpu, data):
    address = c_uint64()
    gpu.call("cuMemAlloc_v2", byref(address), c_size_t(len(data)))
    gpu.call("cuMemcpyHtoD_v2", address, bytes(data), c_size_t(len(data)))
    return address


def download(gpu, address, size):
    data = ctypes.create_string_buffer(size)
    gpu.call("cuMemcpyDtoH_v2", data, address, c_size_t(size))
    return data.raw


@contextlib.contextmanager
def faults(gpu):
    """Gives a list that collects the messages of faults and refusals, which then fail nothing.

    At its end it resets the device.
    """
    if not gpu.is_virtual:
        pytest.skip("a card names no faults")
    # These numbers follow DeviceControl and EventKind in sim/device/control.h.
    set_sink_at, last_kind = 5, 2
    control = (c_void_p * (set_sink_at + 1)).in_dll(gpu.library, "crossref_device_control")
    sink_type = ctypes.CFUNCTYPE(None, c_void_p, c_uint8, c_char_p)
    set_sink = ctypes.CFUNCTYPE(None, sink_type, c_void_p)(control[set_sink_at])
    messages = []
    sink = sink_type(lambda _, kind, text: messages.append(text.decode()) if kind <= last_kind else None)
    set_sink(sink, None)
    try:
        yield messages
    finally:
        set_sink(sink_type(), None)
        gpu.call("cuDevicePrimaryCtxReset_v2", 0)
