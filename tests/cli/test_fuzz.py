"""`crossref fuzz`."""

import subprocess

from support import ProgramTest, plugin


class Fuzz(ProgramTest):
    def fuzz(self, status, op, *words):
        planted = ("--load", plugin("planted"), "--op", f"planted::{op}", "--like", "aten::relu")
        return self.report(status, "fuzz", *planted, "--backend", "cpu", "--dtype", "float32", *words)

    def test_many_failures_of_one_cause_are_one_saved_case(self):
        report = self.fuzz(1, "lying_meta", "--time", "1e-9")
        self.assertGreater(report["summary"]["fail"], len(report["results"]))
        self.assertGreater(report["summary"]["pass"], 20)
        self.assertLessEqual(len(report["results"]), 2)
        self.assertRegex(self.out, r"the smallest of \d+ cases that fail in this way")
        for result in report["results"]:
            again = subprocess.run(
                result["replay"], shell=True, cwd=self.folder, capture_output=True, check=False
            )
            self.assertEqual(again.returncode, 1)

    def test_the_seed_decides_the_cases(self):
        # So short a time leaves room for the first round alone.
        def first_round(seed):
            report = self.fuzz(1, "lying_meta", "--time", "1e-9", "--seed", seed)
            return report["summary"], [result["case"] for result in report["results"]]

        self.assertEqual(first_round("5"), first_round("5"))
        self.assertNotEqual(first_round("5"), first_round("6"))

    def test_a_table_entry_covers_only_the_drawn_samples_that_it_selects(self):
        def fuzz_with(status, **selection):
            entries = [
                {"op": "planted::lying_meta", "check": check, "reason": "known", **selection}
                for check in ("stride", "memory_format", "meta", "element")
            ]
            table = self.table("cpu", *entries)
            return self.fuzz(status, "lying_meta", "--time", "1e-9", "--expect", table)["summary"]

        self.assertEqual(fuzz_with(1, sample="layout/*")["xfail"], 0)
        self.assertEqual(fuzz_with(1, tags={"*.layout": "far"})["xfail"], 0)
        summary = fuzz_with(0, tags={"*.layout": "!contiguous"})
        self.assertGreater(summary["xfail"], 0)
        self.assertEqual(summary["xpass"], 0)

    def test_expect_describes_a_drawn_failure_by_its_tags(self):
        self.fuzz(1, "lying_meta", "--time", "1e-9")
        self.call(0, "expect", "report.json", "--reason", "known", "--table", "known.json")
        for entry in self.read("known.json")["expect"]:
            self.assertNotIn("sample", entry)
            self.assertEqual(entry["tags"]["axis"], "crossed")
        report = self.fuzz(1, "lying_meta", "--time", "1e-9", "--expect", "known.json")
        self.assertGreater(report["summary"]["xfail"], 0)

    def test_a_sound_op_passes(self):
        report = self.fuzz(0, "honest_meta", "--time", "0.5s")
        self.assertEqual(report["results"], [])
        self.assertGreater(report["ops"][0]["summary"]["pass"], 20)

    def test_a_time_that_is_none_is_refused(self):
        for time in ("0", "soon"):
            self.call(2, "fuzz", "--time", time)
            self.assertIn("--time", self.err)
