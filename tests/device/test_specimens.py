"""The source simulator's specimens, as nvcc compiles them: both simulators must give the same verdicts."""

import re
import tempfile
import unittest
from pathlib import Path

from simulating import NVCC, simulate

SOURCE = Path(__file__).with_name("specimens.cu")

# PTX counts a thread that has exited as having reached every barrier, and these go straight to the end.
SOUND_IN_PTX = {"barrier_in_branch", "barrier_in_ragged_loop"}
# nvcc replaces this loop with a formula, and drops this unused array.
COMPILED_AWAY = {"steps_past_its_bound", "too_much_static"}
# The source simulator declines these, since its blocks cannot wait for later ones.
SOUND_SPECIALS = {"special_grid_barrier", "special_chain_of_blocks"}


@unittest.skipUnless(NVCC, "there is no nvcc")
class Specimens(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.program = Path(folder.name) / "specimens"
        flags = ["-std=c++20", "-w", "--expt-relaxed-constexpr", "-arch=compute_80", "-code=compute_80"]
        built = simulate(NVCC, *flags, f"-I{SOURCE.parents[2]}", SOURCE, "-o", cls.program)
        assert built.returncode == 0, built.stdout
        cls.specimens = [line.split("\t") for line in simulate(cls.program).stdout.splitlines()]

    def outcome(self, name):
        return simulate(self.program, name, env={"CUDA_LAUNCH_BLOCKING": "1"})

    def test_each_fault_is_found_at_its_line(self):
        faulty = [each for each in self.specimens if each[2] and each[0] not in SOUND_IN_PTX | COMPILED_AWAY]
        self.assertGreater(len(faulty), 50)
        for name, file, kind in faulty:
            with self.subTest(name):
                lines = Path(file).read_text().splitlines()
                (line,) = (n for n, text in enumerate(lines, 1) if re.search(rf"// {name}\b", text))
                outcome = self.outcome(name)
                self.assertEqual(outcome.returncode, 1, outcome.stdout)
                self.assertIn(kind, outcome.stdout)
                self.assertRegex(outcome.stdout, rf"{Path(file).name}:{line}\b")

    def test_no_sound_kernel_is_accused_and_each_gives_its_results(self):
        sound = {name for name, _, kind in self.specimens if not kind and not name.startswith("special_")}
        self.assertGreater(len(sound), 30)
        for name in sorted(sound | SOUND_SPECIALS | SOUND_IN_PTX):
            with self.subTest(name):
                outcome = self.outcome(name)
                self.assertEqual((outcome.returncode, outcome.stdout), (0, ""))

    def test_a_missing_acquire_is_named(self):
        self.assertIn("has read the flag, but needs a fence", self.outcome("no_acquire").stdout)
