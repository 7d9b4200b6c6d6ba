"""The command `crossref simulate` itself, which needs no nvcc."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from simulating import COMMAND, ENVIRONMENT, run, simulate

# Stands in for `python3 -m pip`, and installs an nvcc that repeats its arguments.
PIP = """#!/bin/sh
[ "$3" = install ] || exit 0
while [ "$1" != --target ]; do shift; done
echo fetched >> "$LOG"
mkdir -p "$2/nvidia/cu13" && cd "$2/nvidia/cu13" && mkdir bin lib include && touch include/cuda.h
printf '#!/bin/sh\\necho nvcc "$@"\\n' > bin/nvcc && chmod +x bin/nvcc
"""


class Simulate(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def expect(self, finished, status, output):
        self.assertEqual(finished.returncode, status, finished.stdout)
        self.assertIn(output, finished.stdout)

    def test_the_status_is_the_commands(self):
        self.expect(run(*COMMAND, "--arch", "sm_80", "--", "sh", "-c", "echo hello; exit 7"), 7, "hello\n")
        self.assertEqual(simulate("sh", "-c", "kill -TERM $$").returncode, -signal.SIGTERM)

    def test_bad_command_lines(self):
        self.expect(run(*COMMAND), 2, "needs a command")
        self.expect(run(*COMMAND, "--fast", "true"), 2, "no option --fast")
        self.expect(
            run(*COMMAND, "--arch=sm_100a", "true"), 2, "--arch sm_100a: Blackwell cannot be simulated"
        )
        for name in ("sm_86", "90x", "9", "sm_"):
            self.expect(run(*COMMAND, "--arch", name, "true"), 2, f"--arch {name}: the virtual GPU can be")
        self.expect(
            simulate("true", env={"CROSSREF_SIM_ARCH": "7.5"}), 2, "CROSSREF_SIM_ARCH=7.5: the virtual"
        )
        self.expect(simulate("no-such-program"), 2, "cannot run no-such-program")

    def test_a_signal_reaches_the_command(self):
        script = "trap 'exit 5' TERM; echo ready; while :; do sleep 0.05; done"
        with subprocess.Popen(
            [*COMMAND, "sh", "-c", script], stdout=subprocess.PIPE, env=ENVIRONMENT
        ) as process:
            process.stdout.readline()
            process.terminate()
            self.assertEqual(process.wait(60), 5)

    def test_nesting_changes_nothing_and_caches_are_kept_apart(self):
        show = ["printenv", "LD_PRELOAD", "NVCC_APPEND_FLAGS", "TRITON_CACHE_DIR", "PATH"]
        env = {"TRITON_CACHE_DIR": "/mine", "NVCC_APPEND_FLAGS": "-DMINE"}
        once = simulate(*show, env=env)
        self.expect(once, 0, "\n/mine/crossref-sm_80\n")
        self.assertIn("\n-DMINE -lineinfo", once.stdout)
        self.assertEqual(simulate(*COMMAND, *show, env=env).stdout, once.stdout)

    def test_builds_and_caches_follow_the_innermost_architecture(self):
        show = ["printenv", "NVCC_APPEND_FLAGS", "TORCH_CUDA_ARCH_LIST", "TRITON_CACHE_DIR"]
        env = {"TRITON_CACHE_DIR": "/mine"}
        for name in ("sm_90", "sm_90a", "SM90", "9.0", "compute_90a", "90"):
            inner = simulate(*COMMAND, "--arch", name, *COMMAND, *show, env=env)
            self.expect(inner, 0, "=arch=compute_90a,code=compute_90a\n9.0a+PTX\n/mine/crossref-sm_90\n")
            self.assertNotIn("80", inner.stdout)

    def test_each_name_of_the_libraries_leads_to_the_device_and_python_lines_are_found(self):
        prefix = self.folder / "a b"
        shutil.copytree(Path(COMMAND[0]).parents[1] / "lib/crossref/device", prefix / "lib/crossref/device")
        (prefix / "bin").mkdir()
        shutil.copy(COMMAND[0], prefix / "bin")
        (self.folder / "script.py").write_text(
            "import ctypes\n"
            "pointer = ctypes.c_void_p()\n"
            "ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.byref(pointer), 8)\n"
            "ctypes.PyDLL('libcudart.so.12').cudaFree(pointer)\n"
            "ctypes.CDLL('libcudart.so.13').cudaMemset(pointer, 0, 8)\n"
        )
        self.expect(
            run(prefix / "bin/crossref", "simulate", sys.executable, self.folder / "script.py"),
            1,
            "crossref: use after free at script.py:5: a memset uses 8 bytes from byte 0 of the "
            "allocation from script.py:3, which was freed at script.py:4\n",
        )

    def test_nvcc_is_fetched_once_and_only_for_a_build(self):
        log = self.folder / "log"
        (self.folder / "python3").write_text(PIP)
        (self.folder / "python3").chmod(0o755)
        env = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "CROSSREF_PYTHON": "",
            "CROSSREF_CACHE": str(self.folder / "the cache"),
            "CROSSREF_FETCH_NVCC": "always",
            "LOG": str(log),
        }
        self.expect(simulate("nvcc", "--version", env=env), 0, "release 13.0")
        self.expect(run(COMMAND[0], "--fetch-nvcc", env={**env, "CROSSREF_FETCH_NVCC": "never"}), 2, "never")
        self.assertFalse(log.exists())
        self.expect(simulate("sh", "-c", "nvcc a.cu 2>/dev/null", env=env), 0, "crossref: fetching nvcc")
        again = simulate("sh", "-c", '"$CUDA_HOME/bin/nvcc" b.cu && ls "$CUDA_HOME/include"', env=env)
        self.assertEqual(again.stdout, "nvcc b.cu\ncuda.h\n")
        self.assertEqual(log.read_text(), "fetched\n")
