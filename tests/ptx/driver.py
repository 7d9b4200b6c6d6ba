"""The least of CUDA's driver API that runs PTX text, on a card or on the virtual GPU."""

import ctypes
import re
import subprocess
from array import array
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

import pytest

JIT_ERROR_LOG, JIT_ERROR_LOG_SIZE = 5, 6


def header(architecture):
    version, target = {80: ("8.3", "sm_80"), 89: ("8.7", "sm_89"), 90: ("8.7", "sm_90a")}[architecture]
    return f".version {version}\n.target {target}\n.address_size 64\n"


HEADER = header(80)


class DriverError(Exception):
    pass


class Gpu:
    """Device 0. With a `ptxas`, each module must also be legal for its target."""

    def __init__(self, ptxas=None):
        self.ptxas = ptxas
        self.library = ctypes.CDLL("libcuda.so.1")
        self.is_virtual = hasattr(self.library, "crossref_device_control")
        self.call("cuInit", 0)
        context, major, minor = c_void_p(), ctypes.c_int(), ctypes.c_int()
        self.call("cuDeviceComputeCapability", byref(major), byref(minor), 0)
        if major.value < 8:
            raise DriverError(f"the card is sm_{major.value}{minor.value}, and these tests need sm_80")
        self.architecture = 10 * major.value + minor.value
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def require(self, architecture):
        if self.architecture < architecture:
            pytest.skip(f"it needs sm_{architecture}")

    def call(self, function, *arguments):
        if status := getattr(self.library, function)(*arguments):
            name = c_char_p()
            self.library.cuGetErrorName(status, byref(name))
            raise DriverError(f"{function}: {(name.value or b'').decode()} ({status})")

    def load(self, text):
        if self.ptxas:
            target = re.search(r"\.target (\w+)", text)[1]
            command = [self.ptxas, f"-arch={target}", "-O0", "-o", "/dev/null", "/dev/stdin"]
            done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"the test's own PTX is illegal:\n{done.stderr[:1500]}"
        module, log = c_void_p(), ctypes.create_string_buffer(4096)
        options = (ctypes.c_int * 2)(JIT_ERROR_LOG, JIT_ERROR_LOG_SIZE)
        values = (c_void_p * 2)(ctypes.addressof(log), len(log))
        try:
            self.call("cuModuleLoadDataEx", byref(module), text.encode(), 2, options, values)
        except DriverError as error:
            raise DriverError(f"{error} {log.value.decode(errors='replace')}") from None
        return module

    def launch(self, module, *arguments, grid=(1, 1, 1), block=(32, 1, 1), shared=0):
        """Runs the kernel `test`. An `array` goes by address and is updated, and `bytes` go by value."""
        function, buffers, values = c_void_p(), [], []
        self.call("cuModuleGetFunction", byref(function), module, b"test")
        for argument in arguments:
            if isinstance(argument, array):
                device, host = c_uint64(), c_void_p(argument.buffer_info()[0])
                size = c_size_t(len(argument) * argument.itemsize)
                self.call("cuMemAlloc_v2", byref(device), size)
                self.call("cuMemcpyHtoD_v2", device, host, size)
                buffers.append((host, device, size))
                values.append(device)
            else:
                values.append(ctypes.create_string_buffer(argument))
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("cuLaunchKernel", function, *grid, *block, shared, None, pointers, None)
        self.call("cuCtxSynchronize")
        for host, device, size in buffers:
            self.call("cuMemcpyDtoH_v2", host, device, size)
            self.call("cuMemFree_v2", device)

    def run(self, text, *arguments, **shape):
        module = self.load(text)
        self.launch(module, *arguments, **shape)
        self.call("cuModuleUnload", module)
