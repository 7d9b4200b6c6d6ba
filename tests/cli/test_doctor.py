"""`crossref doctor`."""

import json
import os
import subprocess

from support import PROGRAM, ProgramTest


class Doctor(ProgramTest):
    def examine(self, status, backends, **variables):
        done = subprocess.run(
            [PROGRAM, "doctor", "--backend", backends, "--json", "doctor.json"],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.assertFalse((self.folder / "failures").exists())
        found = json.loads((self.folder / "doctor.json").read_text())["backends"]
        for backend, checkup in found.items():
            self.assertRegex(done.stdout, rf"\n{backend} +{checkup['status']} ")
        return found

    def test_backends_that_work(self):
        found = self.examine(0, "cpu,nnc,sim32")
        self.assertEqual([each["status"] for each in found.values()], ["works"] * 3)
        self.assertIn("fails `gpu`", found["sim32"]["detail"])

    def test_an_absent_backend_says_what_it_needs(self):
        found = self.examine(2, "rocm", HIP_VISIBLE_DEVICES="-1")
        self.assertRegex(found["rocm"]["detail"], r"LibTorch.*It needs an AMD GPU")

    def test_a_backend_that_cannot_build_is_broken(self):
        found = self.examine(1, "cpu,sim64", CROSSREF_CACHE="/dev/null/cache")
        self.assertEqual([each["status"] for each in found.values()], ["works", "broken"])
