"""The comparison with which ci/gpu holds the virtual GPU to a card."""

import subprocess
import sys
from pathlib import Path

from support import ProgramTest

SCRIPT = Path(__file__).parents[2] / "ci/compare_outcomes.py"


class CompareOutcomes(ProgramTest):
    def status(self, *runs):
        files = []
        for number, outcomes in enumerate(runs):
            tests = (f'<testcase name="t{i}"><{each}/></testcase>' for i, each in enumerate(outcomes.split()))
            files.append(self.write(f"{number}.xml", f"<testsuite>{''.join(tests)}</testsuite>"))
        command = [sys.executable, SCRIPT, *files]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=False).returncode

    def test_only_a_whole_run_that_agrees_passes(self):
        self.assertEqual(self.status("ok skipped", "ok ok"), 0)
        self.assertEqual(self.status("ok failure", "ok ok"), 1)
        self.assertEqual(self.status("ok", "ok ok"), 2)
        self.assertEqual(self.status("skipped skipped", "ok ok"), 2)
