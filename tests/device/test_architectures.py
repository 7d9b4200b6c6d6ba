"""One program with PTX for several cards, on each architecture."""

import tempfile
import unittest
from pathlib import Path

from simulating import COMMAND, NVCC, run


@unittest.skipUnless(NVCC, "there is no nvcc")
class Architectures(unittest.TestCase):
    def test_the_device_takes_the_latest_ptx_that_it_can_run(self):
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder) / "architectures"
            targets = [f"-gencode=arch=compute_{each},code=compute_{each}" for each in ("90", "90a", "86")]
            built = run(NVCC, *targets, Path(__file__).with_name("architectures.cu"), "-o", program)
            self.assertEqual(built.returncode, 0, built.stdout)
            ampere, ada, hopper = (run(*COMMAND, "--arch", each, program) for each in (80, 89, 90))
        self.assertEqual(ampere.returncode, 2)
        self.assertRegex(
            ampere.stdout, r"name_target, which has PTX only for sm_86.*\n +It needs --arch sm_89"
        )
        self.assertEqual(ada.stdout, "86\ncrossref virtual GPU (sm_89) 8.9 142\n")
        self.assertEqual(hopper.stdout, "90a\ncrossref virtual GPU (sm_90) 9.0 132\n1 16 16\n")
