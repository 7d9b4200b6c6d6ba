"""CUDA programs that nvcc built, on the virtual GPU: each fault beside its sound twin."""

import tempfile
import unittest
from pathlib import Path

from simulating import COMMAND, NVCC, run, simulate

SOURCE = Path(__file__).with_name("modes.cu")


# For each mode, the kind of its twin's fault and the lines that the report names.
FAULTS = {
    "overrun": ("out of bounds", "fill", "overrun", "ints"),
    "misaligned": ("misaligned", "fill"),
    "long_copy": ("out of bounds", "long_copy"),
    "freed": ("use after free", "fill", "free"),
    "freed_twice": ("use after free", "first_free", "second_free"),
    "freed_early": ("stream", "fill", "free_async"),
    "unset": ("unset", "load"),
    "dereference": ("wrong device", "dereference"),
    "streams": ("stream", "fill", "load"),
    "halves": ("stream", "fill"),
    "default_stream": ("stream", "fill", "load"),
    "early_read": ("stream", "download", "early_read"),
    "early_write": ("stream", "upload", "early_write"),
    "managed": ("stream", "fill", "managed"),
    "peer": ("wrong device", "load"),
    "cooperative": ("race", "give", "take"),
    "big_block": ("launch", "big_block"),
    "big_shared": ("launch", "big_shared"),
    "graph_branches": ("stream", "store", "load"),
    "graph_after_free": ("use after free", "fill", "graph_free"),
    "built_graph": ("stream", "fill", "memset_node"),
}
SOUND = ["capture_errors", "callback", "variables", "rows", "capacity", "timing", "forks", "assertion"]


def place(marker):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if line.endswith("// @" + marker))
    return rf"modes\.cu:{number}\b"


@unittest.skipUnless(NVCC, "there is no nvcc")
class Programs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        # As a newcomer builds it: with a static runtime and compressed PTX.
        cls.program = cls.folder / "modes"
        built = run(NVCC, "-g", "-lineinfo", SOURCE, "-o", cls.program)
        assert built.returncode == 0, built.stdout

    def expect(self, finished, status, output=None):
        self.assertEqual(finished.returncode, status, finished.stdout)
        if output is not None:
            self.assertEqual(finished.stdout, output)

    def expect_fault(self, finished, kind, *markers, summary="1 GPU fault"):
        self.expect(finished, 1)
        self.assertRegex(finished.stdout, rf"(?m)^crossref: {kind}")
        self.assertIn(f"crossref: {summary}\n", finished.stdout)
        for marker in markers:
            self.assertRegex(finished.stdout, place(marker))

    def test_sound_programs_pass_in_silence(self):
        for mode in [*FAULTS, *SOUND]:
            with self.subTest(mode):
                self.expect(simulate(self.program, mode), 0, "done\n")

    def test_each_fault_is_printed_once_with_its_kind_and_lines(self):
        for mode, expected in FAULTS.items():
            with self.subTest(mode):
                finished = simulate(self.program, mode, "wrong")
                self.expect_fault(finished, *expected)
                # The program has seen CUDA's errors, unless it crashed as it would have on a card.
                self.assertEqual("done\n" in finished.stdout, mode != "dereference", finished.stdout)

    def test_a_build_under_simulate_gets_ptx_lines_and_the_shared_runtime(self):
        program = self.folder / "per-thread"
        flags = ["-gencode=arch=compute_90,code=compute_90", "--default-stream=per-thread"]
        self.expect(simulate(NVCC, *flags, SOURCE, "-o", program), 0)
        self.expect(simulate(program, "streams"), 0, "done\n")
        # The thread's own stream does not order other streams.
        self.expect_fault(simulate(program, "default_stream"), *FAULTS["default_stream"])
        self.expect_fault(simulate(program, "overrun", "wrong"), *FAULTS["overrun"])

    def test_a_failed_assertion_is_an_error_and_no_fault(self):
        finished = simulate(self.program, "assertion", "wrong")
        self.expect(finished, 0)
        self.assertIn("value == 1", finished.stdout)

    def test_addresses_are_reused_only_around_live_memory(self):
        self.expect(simulate("sh", "-c", 'ulimit -v 2000000 && "$0" churn', self.program), 0, "done\n")

    def test_a_kernel_prints(self):
        self.expect(simulate(self.program, "printing"), 0, "thread 0 has 7\nthread 1 has 7\ndone\n")

    def test_visible_devices(self):
        self.expect(simulate(self.program, "properties"), 0, "2 devices\ndone\n")
        self.expect(
            simulate(self.program, "properties", env={"CUDA_VISIBLE_DEVICES": "1"}), 0, "1 devices\ndone\n"
        )
        self.expect(simulate(self.program, "properties", env={"CUDA_VISIBLE_DEVICES": ""}), 9)

    def test_the_driver_loads_ptx(self):
        self.expect(simulate(self.program, "driver"), 0, "error 0, value 7\ndone\n")

    def test_a_kernel_without_ptx_is_refused_or_dropped(self):
        finished = simulate(self.program, "driver", "wrong")
        self.expect(finished, 2)
        self.assertRegex(
            finished.stdout, "cannot simulate kernel put, which has no PTX, at " + place("driver")
        )
        dropped = simulate(self.program, "driver", "wrong", env={"CROSSREF_SIM_LAUNCHES": "drop"})
        self.expect(dropped, 0, "error 0, value -1\ndone\n")

    def test_a_fault_names_its_test_and_hides_no_refusal(self):
        both = '"$0" overrun wrong; "$0" texture'
        finished = simulate(
            "sh", "-c", both, self.program, env={"PYTEST_CURRENT_TEST": "a.py::test_b (call)"}
        )
        self.expect(finished, 1)
        self.assertEqual(finished.stdout.count("\n  in the test a.py::test_b (call)\n"), 2, finished.stdout)
        self.assertIn("crossref: 1 GPU fault, and a part of the command could not be", finished.stdout)

    def test_a_missing_function_is_refused_though_the_program_goes_on(self):
        finished = simulate(self.program, "texture")
        self.expect(finished, 2)
        self.assertRegex(finished.stdout, "cannot simulate cudaMallocArray, at " + place("texture"))
        self.assertIn("done\n", finished.stdout)

    def test_nvrtc_gives_code_that_runs_and_cublas_is_refused(self):
        program = self.folder / "libraries"
        built = simulate(
            NVCC, SOURCE.with_name("libraries.cpp"), "-lcuda", "-lnvrtc", "-lcublas", "-o", program
        )
        if "No such file" in built.stdout or "cannot find" in built.stdout:
            self.skipTest("this toolkit has no NVRTC or cuBLAS")
        self.expect(built, 0)
        finished = simulate(program)
        self.expect(finished, 2)
        self.assertIn("compiled at run time\n", finished.stdout)
        self.assertEqual(finished.stdout.count("cannot simulate"), 1, finished.stdout)
        self.assertRegex(finished.stdout, r"cannot simulate cublasCreate_v2 of \S+, at libraries.cpp:\d+")

    def test_a_stripped_static_runtime_is_refused_with_the_flag_that_helps(self):
        self.expect(run("strip", self.program, "-o", self.folder / "stripped"), 0)
        finished = simulate(self.folder / "stripped", "streams")
        self.expect(finished, 2)
        self.assertIn("-cudart shared", finished.stdout)

    def test_a_fault_of_any_process_counts_even_if_its_output_is_hidden(self):
        script = 'for n in 1 2; do "$0" overrun wrong >/dev/null 2>&1; done; "$0" texture; exit 0'
        summary = "1 GPU fault, and a part of the command could not be simulated"
        self.expect_fault(simulate("sh", "-c", script, self.program), *FAULTS["overrun"], summary=summary)

    def test_an_inner_simulate_keeps_its_faults(self):
        finished = simulate(
            "sh", "-c", '"$@"; echo status $?', "sh", *COMMAND, self.program, "overrun", "wrong"
        )
        self.expect(finished, 0)
        self.assertIn("status 1\n", finished.stdout)
