"""The files in tests/formats are as releases wrote or documented them. Add to them, and never change one."""

import shutil
from pathlib import Path

from support import PROGRAM, ProgramTest

FORMATS = Path(__file__).parents[1] / "formats"
EXAMPLES = ("--load", str(Path(PROGRAM).parents[1] / "lib/libexample-kernels.so"))


def outcomes(report):
    return {row["sample"]: (row["status"], row.get("passed")) for row in report["results"]}


def without_commands(rows):
    return [{**row, "replay": None} for row in rows]


def without_additions(shown, stored):
    """Leaves out the keys that later releases have added, at any depth."""
    if isinstance(shown, dict) and isinstance(stored, dict):
        return {key: without_additions(shown[key], stored[key]) for key in shown if key in stored}
    if isinstance(shown, list) and isinstance(stored, list) and len(shown) == len(stored):
        return list(map(without_additions, shown, stored))
    return shown


class Format1(ProgramTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(FORMATS / "1", self.folder, dirs_exist_ok=True)

    def again(self, status, *words):
        self.call(status, *words, "--json", "again.json")
        return self.read("again.json")

    def test_cases_and_a_spec_give_the_results_that_they_gave(self):
        stored = self.read("report.json")
        report = self.again(1, "replay", "cases.jsonl", *EXAMPLES, "--backend", "cpu", "--no-expect")
        for sample, (status, passed) in outcomes(stored).items():
            self.assertEqual(outcomes(report)[sample][0], status)
            self.assertLessEqual(set(passed), set(outcomes(report)[sample][1]))
        (old,), (new,) = self.failed(stored), self.failed(report)
        self.assertEqual(new["case"], old["case"])
        self.assertEqual(new["failures"][0]["witness"]["index"], old["failures"][0]["witness"]["index"])

    def test_a_table_excuses_and_skips(self):
        found = outcomes(
            self.again(0, "replay", "cases.jsonl", *EXAMPLES, "--backend", "cpu", "--expect", "table.json")
        )
        self.assertEqual((found["like"][0], found["repeat"][0]), ("xfail", "skip"))

    def test_reports_open_whole(self):
        for name, status in (
            ("report.json", 1),
            ("model_report.json", 1),
            ("shard1.json", 0),
            ("shard2.json", 0),
        ):
            with self.subTest(name):
                stored, shown = self.read(name), self.again(status, "report", "show", name)
                self.assertEqual(
                    without_commands(shown.pop("results")), without_commands(stored.pop("results"))
                )
                self.assertEqual(without_additions(shown, stored), stored)

    def test_shards_merge(self):
        merged = self.again(0, "report", "merge", "shard1.json", "shard2.json")
        self.assertEqual(merged["summary"], {"pass": 6, "fail": 0, "xfail": 1, "xpass": 0, "skip": 1})

    def test_shards_merge_by_the_digests_that_they_store(self):
        other = self.read("shard2.json")
        other["request"]["selection"]["cases"] = "cases.jsonl(0123456789abcdef)"
        self.call(2, "report", "merge", "shard1.json", self.write("other.json", other))
        self.assertIn("are shards of different runs: --cases", self.err)

    def test_a_stored_report_is_the_baseline_of_a_new_run(self):
        self.again(1, "replay", "cases.jsonl", *EXAMPLES, "--backend", "cpu", "--no-expect")
        self.call(0, "report", "diff", "report.json", "again.json")
        self.assertIn("8 cases in both: 0 broke", self.out)

    def test_a_region_is_held_to_a_stored_run(self):
        report = self.again(0, "bisect", "region.pt2", "--baseline", "run.json")
        self.assertEqual([node["node"] for node in report["model"]["nodes"]], ["gelu", "gelu_1"])
        stored = {output["name"]: output["rmse"] for output in self.read("run.json")["outputs"]}
        self.assertEqual(
            {output["name"]: output["baseline"] for output in report["model"]["outputs"]}, stored
        )
