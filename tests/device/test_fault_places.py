"""The line and the kernel name that a fault is reported with, for code that a template library inlined."""

import sys
import unittest

from simulating import simulate

# Launches each kernel with a null pointer, in a process of its own, since an illegal access is sticky.
LAUNCHER = """
import os, sys
from ctypes import CDLL, byref, c_void_p
for name, text in zip(sys.argv[1::2], sys.argv[2::2]):
    if os.fork():
        os.wait()
        continue
    cuda, context, module, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoadData(byref(module), text.encode())
    cuda.cuModuleGetFunction(byref(kernel), module, name.encode())
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    break
"""
CUTLASS = "/src/cutlass/include/"


def kernel(name, *files):
    """A stray store in the last of `files`, each of which is inlined at a line of the one before."""
    text = ".version 8.3\n.target sm_80\n.address_size 64\n"
    text += "".join(f'.file {i} "{file}"\n' for i, file in enumerate(files, 1))
    text += f".entry {name}() {{\n.reg .b64 p;\nmov.b64 p, 0;\n.loc 1 10 1\n"
    for i in range(1, len(files)):
        text += f".loc {i + 1} {i + 1}0 1, function_name f, inlined_at {i} {i}0 1\n"
    return name, text + "st.global.b32 [p], 0;\n}"


class FaultPlaces(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        entry, copy = CUTLASS + "cutlass/device_kernel.h", CUTLASS + "cute/algorithm/copy.hpp"
        loop, pipeline = CUTLASS + "cutlass/gemm/loop.hpp", CUTLASS + "cutlass/pipeline/sm90_pipeline.hpp"
        kernels = [
            kernel("own", entry, "/src/mine.cu", loop, copy),
            kernel("stock", entry, loop, pipeline, CUTLASS + "cutlass/arch/barrier.h"),
            kernel("_Z4longI5OuterI5InnerI" + "i" * 50 + "EELi7EEvv", "/src/long.cu"),
            kernel("_ZN5space4hugeI" + "i" * 1100 + "EEvv", "/src/huge.cu"),
        ]
        cls.output = simulate(sys.executable, "-c", LAUNCHER, *(x for pair in kernels for x in pair)).stdout

    def test_the_users_line_is_preferred_to_those_of_cutlass_and_cute(self):
        self.assertIn("at mine.cu:20, in own\n", self.output)

    def test_a_kernel_of_cutlass_gets_the_line_that_calls_its_primitives(self):
        self.assertIn("at loop.hpp:20, in stock\n", self.output)

    def test_a_long_name_loses_its_innermost_template_arguments(self):
        self.assertIn("in long<Outer<Inner<...> >, 7>\n", self.output)

    def test_a_name_too_long_to_demangle_keeps_its_start(self):
        self.assertRegex(self.output, r"in space::huge<\.\.\.>\n")


if __name__ == "__main__":
    unittest.main()
