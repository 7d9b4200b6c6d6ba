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

    def test_a_case_that_fails_and_corrupts_does_not_take_later_ones_with_it(self):
        results = self.replay(1, around(unruly("is_wrong_and_corrupts")), *LOAD)
        failed = {result["sample"]: checks(result) for result in results if result["status"] != "pass"}
        self.assertEqual(list(failed), ["is_wrong_and_corrupts/7"])
        self.assertLessEqual({"element", "memory"}, failed["is_wrong_and_corrupts/7"])
        self.assertEqual(len(results), 16)

    def test_damage_is_traced_past_a_case_that_fails_by_itself(self):
        wrong = unruly("is_wrong")
        cases = [wrong, unruly("corrupts_a_value"), {**wrong, "sample": "wrong again"}]
        results = self.replay(1, around(*cases), *LOAD)
        failed = {result["sample"]: result for result in results if result["status"] != "pass"}
        self.assertEqual(set(failed), {"is_wrong/7", "corrupts_a_value/7", "wrong again"})
        self.assertEqual(checks(failed["corrupts_a_value/7"]), {"memory"})
        self.assertFalse(any(result.get("flaky") for result in results))

    def test_a_flaky_failure_is_kept_among_steady_ones_and_before_a_crash(self):
        cases = around(unruly("is_wrong"), unruly("slips_once"), unruly("crashes"))
        results = self.replay(1, cases, *LOAD)
        failed = {result["sample"]: result.get("flaky") for result in results if result["failures"]}
        self.assertEqual(failed, {"is_wrong/7": None, "slips_once/7": True, "crashes/7": None})
        self.assertEqual([result["sample"] for result in results], [each["sample"] for each in cases])

    def test_failures_that_repeat_are_confirmed_together_in_one_more_process(self):
        cases = [unruly("counts_processes", sample=f"wrong/{i}") for i in range(3)]
        results = self.replay(1, around(*cases, unruly("raises_markup")), *LOAD)
        self.assertEqual(sum(result["status"] == "fail" for result in results), 4)
        self.assertEqual(self.err.count("a new process"), 2)

    def test_what_a_worker_prints_as_it_crashes_is_in_the_failure_and_not_on_the_terminal(self):
        cases = self.write_cases([unruly("chats", 10), unruly("ruins_the_heap"), unruly("chats", 11)])
        table = self.table("cpu", {"op": "unruly::relu", "check": "crash", "reason": "known"})
        report = self.report(0, "replay", cases, *LOAD, "--backend", "cpu", "--expect", table)
        (failure,) = report["results"][1]["failures"]
        self.assertEqual(failure["message"].splitlines()[1:], ["free(): invalid next size (normal)"])
        self.assertNotIn("free()", self.out + self.err)
        self.assertIn("a call on 10 elements", self.err)
        self.assertIn("a call on 11 elements", self.err)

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
