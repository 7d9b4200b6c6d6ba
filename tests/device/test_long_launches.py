"""What `crossref simulate` says of a launch that takes long."""

import os
import pty
import subprocess
import sys
import unittest

from simulating import COMMAND, ENVIRONMENT, simulate

# It launches so many blocks, and hides its standard error as a test runner would.
PROGRAM = """
import ctypes, os, sys
os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
text = b'''.version 8.3 .target sm_80 .address_size 64 .entry test() { .reg .b32 %r; .reg .pred %p;
    mov.u32 %r, 0; more: add.u32 %r, %r, 1; setp.lt.u32 %p, %r, 3000; @%p bra more; }'''
cuda, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
context = ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == cuda.cuModuleLoadData(ctypes.byref(module), text) == 0
assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"test") == 0
# One write, since the refusal goes to the same pipe.
print(f"status {cuda.cuLaunchKernel(kernel, int(sys.argv[1]), 1, 1, 32, 1, 1, 0, None, None, None)}")
"""


def launching(blocks):
    return sys.executable, "-B", "-c", PROGRAM, str(blocks)


class LongLaunches(unittest.TestCase):
    def test_progress_reaches_a_terminal(self):
        screen, terminal = pty.openpty()
        command = [*COMMAND, "--", *launching(2**31 - 1)]
        environment = ENVIRONMENT | {"CROSSREF_SIM_BUDGET": "1e18", "CROSSREF_SIM_THREADS": "2"}
        with open(screen) as lines, subprocess.Popen(command, stderr=terminal, env=environment) as child:
            os.close(terminal)
            try:
                line = lines.readline()
            finally:
                child.terminate()
        self.assertRegex(line, r"crossref: kernel test: \d+ of 2147483647 blocks done, about \d+ \w+ left")

    def test_one_past_the_budget_is_refused_and_names_a_budget_that_will_do(self):
        done = simulate(*launching(1000), env={"CROSSREF_SIM_BUDGET": "1e6"})
        self.assertEqual(done.returncode, 2)
        self.assertIn("status 801", done.stdout)
        self.assertRegex(done.stdout, r"1000 blocks, of which \d+ ran to the end: 0 to 7, .* and 999\.")
        budget = done.stdout.partition("CROSSREF_SIM_BUDGET=")[2].split()[0]
        done = simulate(*launching(1000), env={"CROSSREF_SIM_BUDGET": budget})
        self.assertEqual((done.returncode, done.stdout), (0, "status 0\n"))

    def test_a_bad_setting_is_named(self):
        for variable, value in (("CROSSREF_SIM_THREADS", "0"), ("CROSSREF_SIM_BUDGET", "much")):
            done = simulate(*launching(1), env={variable: value})
            self.assertEqual(done.returncode, 2)
            self.assertRegex(done.stdout, f"{variable}: expected .*, but got '{value}'")


if __name__ == "__main__":
    unittest.main()
