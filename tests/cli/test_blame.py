"""Whose fault a failure is, when a kernel treats its process badly."""

import json
import subprocess

from support import ProgramTest, checks, plugin, unruly

LOAD = ("--load", plugin("unruly"))


def around(*cases):
    return (
        [unruly("none", size) for size in range(10, 15)]
        + [*cases]
        + [unruly("none", size) for size in range(20, 30)]
    )


class Blame(ProgramTest):
    def assert_replay_fails(self, result):
        again = subprocess.run(
            result["replay"], shell=True, cwd=self.folder, capture_output=True, check=False
        )
        self.assertEqual(again.returncode, 1)

    def test_the_case_that_corrupts_memory_fails_and_no_later_one(self):
        for habit, effect in [("corrupts_a_value", "fails element"), ("corrupts_a_pointer", "fails crash")]:
            with self.subTest(habit):
                results = self.replay(1, around(unruly(habit)), *LOAD)
                (failed,) = [result for result in results if result["status"] != "pass"]
                self.assertEqual(len(results), 16)
                self.assertEqual((failed["sample"], checks(failed)), (f"{habit}/7", {"memory"}))
                self.assertIn(f"none/20 passes alone, and then {effect}", failed["failures"][0]["message"])
                self.assert_replay_fails(failed)

    def test_damage_that_builds_up_is_laid_at_no_single_case(self):
        results = self.replay(1, [unruly("wears_out", size) for size in range(10, 25)], *LOAD)
        (failed,) = [result for result in results if result["status"] != "pass"]
        self.assertEqual(failed["sample"], "wears_out/10/afterwards")
        self.assertEqual(len(failed["sequel"]), 10)
        self.assert_replay_fails(failed)

    def test_a_failure_that_does_not_repeat_is_flaky(self):
        for habit, words in [("slips_once", ()), ("crashes_once", ()), ("slips_once", ("--in-process",))]:
            with self.subTest(habit, words=words):
                (self.folder / "called").unlink(missing_ok=True)
                results = self.replay(1, around(unruly(habit), unruly("is_wrong")), *LOAD, *words)
                failed = {result["sample"]: result.get("flaky") for result in results if result["failures"]}
                self.assertEqual(failed, {f"{habit}/7": True, "is_wrong/7": None})
                self.assertIn("flaky: the failure did not repeat", self.out)

    def test_a_flood_of_output_is_cut_and_stays_out_of_the_report(self):
        self.call(
            0, "replay", self.write_cases(around(unruly("floods"))), *LOAD, "--backend", "cpu", "--json", "-"
        )
        self.assertEqual(json.loads(self.out)["summary"]["pass"], 16)
        self.assertIn("xxxx", self.err)
        self.assertLess(len(self.err), 2 << 20)

    def test_a_kernel_that_uses_up_memory_costs_one_case(self):
        results = self.replay(1, around(unruly("eats_memory")), *LOAD, "--memory-limit", "1")
        (failed,) = [result for result in results if result["status"] != "pass"]
        self.assertEqual(failed["failures"][0]["message"], "the worker used up its memory in the kernel")

    def test_workers_spread_over_the_devices(self):
        words = (
            "run",
            "--load",
            plugin("stand_ins"),
            "--backend",
            "three_devices",
            "--op",
            "relu",
            "--sample",
            "layout/*/contiguous",
        )
        for workers, devices in [("1", "0"), ("2", "01"), ("5", "012")]:
            reasons = {result["message"] for result in self.report(2, *words, "-j", workers)["results"]}
            self.assertEqual(reasons, {f"it ran on device {device}" for device in devices})
