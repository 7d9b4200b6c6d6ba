"""Living with tables: `expect`, `report diff`, and runs of what has failed."""

import json

from support import ProgramTest, case, plugin, tensor, unruly

LYING = ("lying_meta", "aten::relu")
TABLE = """\ufeff// Known faults\r
{"format": 1, "backend": "CPU", "expect": [\r
  // Mended long ago\r
  {"op": "planted::lying_meta", "check": "alias", "dtype": "fp32", /* keep me */ "reason": "a ] b"},\r
  {"op": ["planted::lying_meta", "planted::hang"], "check": "shape", "dtype": "fp32", "reason": "two ops"},\r
  {"op": "planted::hang", "check": "timeout", "reason": "it did not run"} # last words\r
]}\r
"""


class Expect(ProgramTest):
    def test_its_entries_excuse_the_failures_and_nothing_more(self):
        before = self.run_planted(1, *LYING)
        self.call(2, "expect", "report.json")
        self.assertIn("--reason", self.err)
        self.call(0, "expect", "report.json", "--reason", 'it "lies"', "--env", "torch")
        entries = json.loads(self.out)["expect"]
        self.assertTrue(
            all(
                entry["dtype"] == "float32" and entry["env"] == {"torch": before["env"]["torch"]}
                for entry in entries
            )
        )
        after = self.run_planted(0, *LYING, "--expect", self.write("known.json", self.out))
        self.assertEqual(after["summary"]["xfail"], before["summary"]["fail"])
        # As entries that skip, they show all that they select.
        self.table("cpu", *({**entry, "skip": True} for entry in entries))
        skipped = self.run_planted(0, *LYING, "--expect", "cpu.json")["summary"]
        self.assertEqual(
            (skipped["skip"], skipped["pass"]), (before["summary"]["fail"], before["summary"]["pass"])
        )

    def test_a_glob_stands_for_a_kind_of_sample_that_fails_throughout(self):
        report = self.run_planted(0, "honest_meta", "relu")
        for result in report["results"]:
            # As in a report of the first release.
            del result["tags"]
            if result["sample"].startswith("size/"):
                result.update(status="fail", failures=[{"check": "crash", "message": "it died"}])
                report["summary"]["pass"] -= 1
                report["summary"]["fail"] += 1
        self.call(0, "expect", self.write("report.json", report), "--reason", "known")
        self.assertEqual([entry["sample"] for entry in json.loads(self.out)["expect"]], ["size/*"])

    def test_tags_stand_for_a_cause_and_hold_under_another_seed(self):
        self.run_planted(1, *LYING)
        self.call(0, "expect", "report.json", "--reason", "known", "--table", "known.json")
        tags = {
            entry["check"]: entry["tags"] for entry in self.read("known.json")["expect"] if "tags" in entry
        }
        self.assertEqual(tags["stride"], {"x.layout": "transposed"})
        self.assertEqual(tags["memory_format"], {"x.layout": "channels_last"})
        self.run_planted(0, *LYING, "--expect", "known.json", "--seed", "1")

    def test_an_error_gets_a_cap_and_a_refusal_its_message(self):
        results = self.replay(1, [unruly("is_wrong"), unruly("raises_markup")], "--load", plugin("unruly"))
        self.call(0, "expect", "report.json", "--reason", "known", "--table", "new/known.json")
        wrong, raises = self.read("new/known.json")["expect"]
        self.assertTrue(2 <= wrong["max_error"] / results[0]["failures"][0]["error"] <= 2.2)
        self.assertEqual(wrong["sample"], "is_wrong/7")
        self.assertIn("script", raises["message"])
        self.call(0, "replay", "cases.jsonl", "--load", plugin("unruly"), "--expect", "new/known.json")

    def test_a_wrong_gradient_gets_a_cap(self):
        self.replay(1, [unruly("is_wrong")], "--load", plugin("unruly"))
        report = self.read("report.json")
        report["results"][0]["failures"] = [{"check": "gradient", "message": "off", "error": 20}]
        self.call(0, "expect", self.write("report.json", report), "--reason", "known")
        self.assertEqual([entry["max_error"] for entry in json.loads(self.out)["expect"]], [40])

    def test_it_prunes_and_adds_and_keeps_the_rest(self):
        table = self.folder / "known.json"
        table.write_bytes(TABLE.encode())
        self.run_planted(1, *LYING, "--expect", "known.json")
        self.call(0, "expect", "report.json", "--table", "known.json", "--prune")
        pruned = TABLE.replace(
            '{"op": "planted::lying_meta", "check": "alias", "dtype": "fp32", '
            '/* keep me */ "reason": "a ] b"},',
            " /* keep me */ ",
        )
        pruned = pruned.replace('"planted::lying_meta", ', "")
        self.assertEqual(table.read_bytes().decode(), pruned)
        self.call(0, "expect", "report.json", "--table", "known.json", "--reason", "it lies")
        edited = table.read_bytes().decode()
        self.assertIn('"it did not run"}, # last words\r\n  {"op": "planted::lying_meta"', edited)
        self.assertEqual(edited.count("\n"), edited.count("\r\n"))
        self.run_planted(0, *LYING, "--expect", "known.json")
        self.call(0, "expect", "report.json", "--table", "known.json", "--reason", "again")
        self.assertEqual(table.read_bytes().decode(), edited)

    def test_a_partial_run_prunes_nothing(self):
        entry = {"op": "aten::relu", "check": "element", "reason": "only in float16"}
        self.report(0, "run", "--op", "relu", "--dtype", "float32", "--backend", "cpu")
        self.call(0, "expect", "report.json", "--table", self.table("cpu", entry), "--prune")
        self.assertEqual(self.read("cpu.json")["expect"], [entry])


class Diff(ProgramTest):
    def test_it_lists_what_broke_what_was_fixed_and_what_grew(self):
        def store(name, status, habits, factor):
            cases = [unruly(habit, sample=sample) for sample, habit in habits.items()]
            args = {"x": tensor([8], fill={"kind": "uniform", "low": 30, "high": 40}), "factor": factor}
            cases.append(case("planted::scaled", args, spec="same.json", sample="drifts"))
            loads = ("--load", plugin("unruly"), "--load", plugin("planted"))
            self.call(
                status, "replay", self.write_cases(cases), *loads, "--refuses", "script", "--json", name
            )

        self.write(
            "same.json", {"format": 1, "args": {"x": ["n"]}, "reduces": 1, "reference": "return x * 1"}
        )
        store(
            "a.json",
            1,
            {"breaks": "none", "mends": "is_wrong", "stays": "is_wrong", "hides": "none", "goes": "none"},
            1.0,
        )
        store(
            "b.json",
            1,
            {"breaks": "crashes", "mends": "none", "stays": "is_wrong", "hides": "raises_markup"},
            1 + 1e-6,
        )
        diff = self.report(1, "report", "diff", "a.json", "b.json")
        found = {
            kind: [row["sample"] for row in diff[kind]]
            for kind in ("broke", "fixed", "grew", "unchecked", "gone")
        }
        self.assertEqual(
            found,
            {
                "broke": ["breaks"],
                "fixed": ["mends"],
                "grew": ["drifts"],
                "unchecked": ["hides"],
                "gone": ["goes"],
            },
        )
        self.assertRegex(self.out, r"Broke\n  unruly::relu  cpu  1 case\n    float32  breaks  crash: ")
        self.call(0, "report", "diff", "b.json", "b.json")
        self.report(0, "run", "--op", "relu", "--dtype", "int32", "--backend", "cpu")
        self.call(2, "report", "diff", "a.json", "report.json")

    def test_a_run_that_checked_only_a_part_or_nothing_shows_no_health(self):
        replay = ("replay", self.write_cases([case("relu", {"self": tensor([3])})] * 2), "--backend", "cpu")
        skip = self.table("cpu", {"op": "relu", "check": "crash", "skip": True, "reason": "why"})
        self.call(0, *replay, "--json", "whole.json")
        for status, flags, message in (
            (0, ("--shard", "1/2"), "one shard"),
            (2, ("--expect", skip), "checked nothing"),
        ):
            self.report(status, *replay, *flags)
            self.call(2, "report", "diff", "whole.json", "report.json")
            self.assertIn(message, self.err)


class LastFailed(ProgramTest):
    def test_a_failure_stays_until_it_has_run_again(self):
        load = ("--load", plugin("unruly"))
        self.replay(1, [unruly("is_wrong", sample="one"), unruly("is_wrong", sample="other")], *load)
        known = self.table("cpu", {"op": "unruly::relu", "check": "element", "reason": "known"})
        self.call(0, "run", *load, "--last-failed", "--sample", "one", "--expect", known)
        self.assertEqual(
            [row["sample"] for row in self.report(1, "run", *load, "--last-failed")["results"]], ["other"]
        )

    def test_the_failures_of_a_library_that_is_not_loaded_wait(self):
        self.replay(1, [unruly("is_wrong")], "--load", plugin("unruly"))
        self.run_planted(1, *LYING, "--sample", "layout/*")
        for library in ("planted", "unruly"):
            failed = self.failed(self.report(1, "run", "--load", plugin(library), "--last-failed"))
            self.assertEqual({row["op"].split("::")[0] for row in failed}, {library})

    def test_only_the_failures_run_again(self):
        def names(results):
            return [(result["sample"], result["status"]) for result in results]

        failed = self.failed(self.run_planted(1, *LYING, "--seed", "3"))
        (self.folder / "report.json").rename(self.folder / "first.json")
        load = ("--load", plugin("planted"))
        self.assertEqual(names(self.report(1, "run", *load, "--last-failed")["results"]), names(failed))
        self.run_planted(0, "honest_meta", "relu")
        self.assertEqual(names(self.report(1, "run", *load, "--last-failed")["results"]), names(failed))
        entries = [
            {"op": "planted::lying_meta", "check": check, "reason": "known", "flaky": True}
            for check in ("meta", "stride", "memory_format")
        ]
        self.run_planted(0, *LYING, "--expect", self.table("cpu", *entries))
        self.call(2, "run", *load, "--last-failed")
        self.assertIn("left no failing case", self.err)
        some = self.report(1, "run", *load, "--failed-in", "first.json", "--sample", "layout/*")["results"]
        self.assertEqual(names(some), [name for name in names(failed) if name[0].startswith("layout/")])
