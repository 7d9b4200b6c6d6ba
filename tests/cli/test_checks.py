"""Each check is tripped by a kernel with just its fault."""

import os
import unittest

from support import ProgramTest, case, checks, plugin, tensor

POSITIVE = {"kind": "uniform", "low": 1, "high": 2}


def relu_that(fault, sizes=(4, 8), **fields):
    args = {"x": tensor(sizes, fill=POSITIVE, **fields), "fault": fault}
    return case("planted::relu_that", args, sample=fault, like="aten::relu")


class Checks(ProgramTest):
    def test_each_fault_trips_its_check_and_the_run_goes_on(self):
        expected = [
            (relu_that("drops_a_row"), {"shape"}, "got sizes [3, 8], want [4, 8]"),
            (relu_that("widens"), {"dtype"}, "got float64, want float32"),
            (relu_that("transposes"), {"stride"}, "strides [1, 4], want [8, 1]"),
            (relu_that("is_channels_last", (2, 3, 4, 5)), {"memory_format"}, "(channels-last)"),
            (relu_that("spoils_one"), {"element"}, "worst [0, 3]"),
            (relu_that("makes_nan"), {"nonfinite"}, "got nan"),
            (relu_that("writes_input"), {"mutation"}, "it wrote 'x'"),
            (relu_that("returns_input"), {"alias"}, "shares the memory of 'x'"),
            (relu_that("writes_past_output"), {"memory"}, "4 bytes past the end of output 0"),
            (relu_that("adds_past_output"), {"memory"}, "4 bytes past the end of output 0"),
            (relu_that("writes_before_input"), {"memory"}, "4 bytes before the start of 'x'"),
            (relu_that("writes_between", strides=[16, 2]), {"memory"}, "between the elements of 'x'"),
            (relu_that("overruns_scratch"), {"memory"}, "a buffer of 128 bytes"),
            (relu_that("skips_last"), {"memory", "nonfinite"}, "never written"),
            (relu_that("varies"), {"determinism", "element"}, "not the same in two runs"),
            (relu_that("raises"), {"error"}, "out of cheese"),
            (relu_that("aborts"), {"crash"}, "SIGABRT (Aborted) in the kernel\nassertion `n > 0' failed"),
            (relu_that("segfaults"), {"crash"}, "SIGSEGV"),
            (relu_that("exits"), {"crash"}, "exited with status 0"),
            (relu_that("hangs"), {"timeout"}, "no result after 3 s"),
            (case("planted::raising_meta", {"x": tensor([3])}, like="relu"), {"meta"}, "no shape rule"),
            ({**relu_that("none"), "outcome": "error"}, {"error"}, "without raising"),
        ]
        cases = [each for faulty, _, _ in expected for each in (faulty, relu_that("none"))]
        results = self.replay(1, cases, "--load", plugin("planted"), "--timeout", "3")
        self.assertEqual(len(results), len(cases))
        for (faulty, tripped, words), result, after in zip(expected, results[::2], results[1::2]):
            with self.subTest(faulty.get("sample")):
                self.assertEqual(checks(result), tripped)
                self.assertIn(words, "\n".join(failure["message"] for failure in result["failures"]))
                self.assertEqual(result["case"]["op"], faulty["op"])
                self.assertEqual(after["status"], "pass")

    def test_a_small_error_in_every_element_trips_rmse_alone(self):
        scaled = {**relu_that("scales"), "like": "aten::silu"}
        scaled["args"]["x"]["fill"] = {"kind": "uniform", "low": 30, "high": 40}
        (result,) = self.replay(1, [scaled], "--load", plugin("planted"))
        self.assertEqual(checks(result), {"rmse"})
        self.assertIn("worst [", result["failures"][0]["message"])

    def test_repeated_hangs_are_cut_short(self):
        report = self.run_planted(1, "hang", "aten::relu", "--timeout", "0.2")
        self.assertEqual(report["summary"]["fail"], 2)
        self.assertGreater(report["summary"]["skip"], 20)
        self.assertEqual(report["summary"]["pass"], 0)

    def test_an_entry_can_keep_a_case_from_running(self):
        entry = {"op": "planted::hang", "check": "timeout", "reason": "it spins", "skip": True}
        report = self.run_planted(2, "hang", "aten::relu", "--expect", self.table("cpu", entry))
        self.assertIn("it spins", report["results"][0]["message"])

    def test_the_accuracy_rule_follows_the_tf32_setting(self):
        words = ("tf32_mm", "aten::mm", "--sample", "size/*")
        self.assertIn("rmse", set().union(*map(checks, self.failed(self.run_planted(1, *words)))))
        self.assertEqual(self.run_planted(0, *words, "--set", "tf32=on")["env"]["tf32"], "true")

    def test_the_tf32_setting_allows_truncation_but_nothing_coarser(self):
        words = ("aten::mm", "--set", "tf32=on")
        results = self.run_planted(0, "mm_truncated_to_tf32", *words)["results"]
        self.assertIn("tf32", {name for result in results for name in result.get("allowances", [])})
        failed = self.failed(self.run_planted(1, "mm_truncated_to_bfloat16", *words))
        self.assertGreater(len(failed), len(results) / 2)

    def test_a_repeated_case_checks_every_block(self):
        args = {"x": tensor([2, 4], fill=POSITIVE), "fault": "none"}
        repeated = case("planted::relu_that", args, like="relu", repeat={"args": ["x"], "times": 5})
        faulty = {**repeated, "args": {**args, "fault": "skips_last"}}
        first_block = {**repeated, "args": {**args, "fault": "spoils_one"}}
        results = self.replay(1, [repeated, faulty, first_block], "--load", plugin("planted"))
        self.assertEqual([result["status"] for result in results], ["pass", "fail", "fail"])

    def test_a_kernel_cannot_change_how_later_cases_round(self):
        sums = case("add.Tensor", {"self": tensor([99]), "other": tensor([99])})
        name = self.write("cases.json", [relu_that("rounds_up"), {**relu_that("none"), "like": "relu"}, sums])
        self.call(0, "replay", name, "--load", plugin("planted"), "--backend", "cpu", "-j", "1")

    def test_a_broken_device_is_a_crash_even_on_invalid_input(self):
        name = self.write("case.json", case("relu", {"self": tensor([9], "bool")}))
        words = ("--load", plugin("stand_ins"), "--backend", "breaks", "--refuses", ".*")
        (result,) = self.report(1, "replay", name, *words)["results"]
        self.assertEqual(checks(result), {"crash"})

    def test_an_assertion_that_aborts_the_process_counts_as_raising(self):
        cases = [case("relu", {"self": tensor([9], dtype)}, sample=dtype) for dtype in ("bool", "float32")]
        words = ("replay", self.write("cases.json", cases), "--load", plugin("stand_ins"), "--backend")
        invalid, valid = sorted(self.report(1, *words, "traps")["results"], key=lambda each: each["sample"])
        self.assertEqual((invalid["status"], checks(valid)), ("pass", {"error"}))
        self.assertEqual([*map(checks, self.report(1, *words, "faults")["results"])], [{"crash"}] * 2)

    def test_a_kernel_that_escapes_graph_capture_trips_gpu(self):
        cases = [case("relu", {"self": tensor([9])}), case("relu_", {"self": tensor([9], values=[-1])})]
        name = self.write("cases.json", cases)
        report = self.report(1, "replay", name, "--load", plugin("stand_ins"), "--backend", "escapes")
        self.assertEqual([checks(result) for result in report["results"]], [{"gpu"}, {"gpu"}])
        self.assertIn("replayed from a graph, it fails nonfinite", self.out)
        self.assertNotIn("on a side stream", self.out)

    def test_some_samples_run_on_several_threads(self):
        failed = self.failed(self.run_planted(1, "equal_shares", "aten::relu"))
        self.assertEqual({result["case"]["settings"]["threads"] for result in failed}, {"3"})
        self.run_planted(0, "equal_shares", "aten::relu", "--set", "threads=1")

    @unittest.skipUnless(os.environ.get("CROSSREF_LARGE_TESTS"), "it needs 8 GiB; set CROSSREF_LARGE_TESTS=1")
    def test_large_samples_pass_2_to_the_31_elements(self):
        words = ("run", "--load", plugin("planted"), "--op", "planted::int_index", "--like", "relu")
        words += ("--dtype", "int8", "--backend", "cpu")
        self.call(0, *words)
        (failed,) = self.failed(self.report(1, *words, "--large"))
        self.assertRegex(failed["sample"], "^past_2_31/")
