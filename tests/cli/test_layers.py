"""ci/layers.py accepts the sources, and finds each kind of fault in a small tree."""

import subprocess
import sys
from pathlib import Path

from support import ProgramTest

ROOT = Path(__file__).parents[2]


class Layers(ProgramTest):
    def faults(self, files):
        for name, headers in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.write(name, "".join(f'#include "{header}"\n' for header in headers))
        return self.faults_in(self.folder)

    def faults_in(self, root):
        done = subprocess.run([sys.executable, ROOT / "ci/layers.py", root], capture_output=True, text=True)
        self.assertEqual(done.returncode, 1 if done.stderr else 0)
        return done.stderr

    def test_the_sources_keep_to_their_layers(self):
        self.assertEqual(self.faults_in(ROOT), "")

    def test_a_lower_folder_may_not_include_a_higher_one(self):
        faults = self.faults({"base/a.h": ["reports/b.h"], "sim/memory/c.h": ["sim/source/d.h"]})
        self.assertIn("base/ may not use reports/", faults)
        self.assertIn("sim/source/d.h, which lies above sim/memory/", faults)

    def test_libtorch_is_found_through_another_header(self):
        faults = self.faults(
            {"harness/torch/a.h": ["ATen/ATen.h"], "harness/run/b.cpp": ["harness/torch/a.h"]}
        )
        self.assertIn("harness/run/b.cpp includes LibTorch through harness/torch/a.h", faults)
        self.assertNotIn("a.h includes", faults)

    def test_a_cycle_through_sources_is_found(self):
        files = {"base/a.h": [], "base/b.h": [], "base/a.cpp": ["base/b.h"], "base/b.cpp": ["base/a.h"]}
        self.assertIn("base/a -> base/b", self.faults(files))

    def test_only_a_list_of_families_may_be_long(self):
        faults = self.faults({f"{folder}/m{i}.h": [] for folder in ("base", "reference") for i in range(26)})
        self.assertEqual(faults.strip(), "base/ has 26 modules, and the limit is 25")
