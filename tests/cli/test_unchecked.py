"""What was not checked is never called passed."""

import re
import shlex

from support import ProgramTest, case, plugin, tensor


class Unchecked(ProgramTest):
    def test_a_users_op_needs_a_reference(self):
        report = self.report(2, "run", "--load", plugin("planted"), "--op", "planted::honest_meta")
        self.assertEqual([result["status"] for result in report["results"]], ["skip"])
        self.assertIn("--like", self.out)
        (result,) = self.replay(
            2, [case("planted::honest_meta", {"x": tensor([3])})], "--load", plugin("planted")
        )
        self.assertEqual(result["status"], "skip")

    def test_an_op_is_not_scheduled_on_a_backend_without_its_kernel(self):
        self.assertEqual(self.run_planted(2, "gpu_only", "aten::relu")["ops"], [])
        cases = [case("planted::gpu_only", {"x": tensor([3])}), case("relu", {"self": tensor([3])})]
        results = self.replay(0, cases, "--load", plugin("planted"))
        self.assertEqual(
            {r["op"]: r["status"] for r in results}, {"aten::relu": "pass", "planted::gpu_only": "skip"}
        )

    def test_refusals_are_failures_until_the_suggested_flags_make_them_skips(self):
        words = ("picky_softmax", "aten::_softmax", "--dtype", "float16")
        report = self.run_planted(1, *words)
        self.assertGreater(report["ops"][0]["dropped"], 0)
        flags = [word for flag in re.findall(r"add: (--refuses .*)", self.out) for word in shlex.split(flag)]
        self.assertEqual(len(flags), 4)
        self.run_planted(0, *words[:2], *flags)
        refused = self.run_planted(2, *words, *flags)
        self.assertIn("float16 was named, but no case of it was checked: refused", self.err)
        self.assertEqual(refused["summary"]["skip"], report["summary"]["fail"] + report["summary"]["skip"])
        self.assertEqual({r["dtype"] for r in refused["results"] if r["status"] == "pass"}, {"float32"})

    def test_a_wrong_value_or_a_crash_is_no_refusal(self):
        cases = [
            case("planted::relu_that", {"x": tensor([8]), "fault": fault}, like="relu")
            for fault in ("spoils_one", "aborts")
        ]
        results = self.replay(1, cases, "--load", plugin("planted"), "--refuses", ".*")
        self.assertEqual([result["status"] for result in results], ["fail", "fail"])

    def test_an_op_outside_the_registry_falls_back_to_aten_in_float64(self):
        cases = [
            case("aten::sinc", {"self": tensor([40], "bfloat16")}),
            case("aten::diff", {"self": tensor([4, 9], strides=[1, 4]), "dim": 1}),
            case("aten::sinc", {"self": tensor([4], "int32", values=[0, 1, 2, 7])}),
            case("aten::_unsafe_view", {"self": tensor([2, 3]), "size": [6]}),
            case("aten::square_", {"self": tensor([40], "complex64")}),
            case("aten::split.Tensor", {"self": tensor([5, 2]), "split_size": 2}),
            case("aten::rsub.Tensor", {"self": tensor([5], "complex64"), "other": tensor([5])}),
        ]
        for result in self.replay(0, cases):
            self.assertEqual((result["status"], result["reference"]), ("pass", "aten_float64"), result)

    def test_cases_that_nothing_can_judge_are_skipped_with_a_reason(self):
        reasons = {
            "this very kernel": case("aten::sinc", {"self": tensor([4], "float64")}),
            "random": case("aten::poisson", {"self": tensor([4], values=[2])}),
            "depends on its dtype": case("aten::new_empty", {"self": tensor([4]), "size": [2]}),
            "more than one right": case("aten::linalg_eigh", {"self": tensor([3, 3])}),
            "no reference says": case("aten::diff", {"self": tensor([4]), "dim": 3}),
            "unsupported": case("aten::sinc", {"self": tensor([4], "float8_e5m2")}),
            "uninformative": case("aten::sum", {"self": tensor([3], values=[1e9, 1, -1e9])}),
            "memory limit": case("aten::mm", {"self": tensor([1000000, 1]), "mat2": tensor([1, 1000000])}),
        }
        for words, result in zip(reasons, self.replay(2, reasons.values())):
            self.assertEqual(result["status"], "skip")
            self.assertIn(words, result["message"])

    def test_an_absent_backend_is_bad_usage_or_a_skip(self):
        backends = self.report(0, "env")["backends"]
        absent = next(name for name in ("rocm", "cuda") if not backends[name]["available"])
        self.call(2, "run", "--backend", absent)
        self.assertIn("absent", self.err)
        self.call(77, "run", "--backend", absent, "--skip-absent")
        self.report(77, "run", "--op", "round", "--backend", f"cpu,{absent}", "--skip-absent")
        self.call(77, "report", "show", "report.json", "--markdown", "-")
        self.assertIn("Nothing was checked of 1 named op or backend", self.out)

    def test_a_backend_that_is_named_must_check_something(self):
        self.call(2, "run", "--op", "round", "--backend", "cpu,sim32")
        self.assertIn("nothing was checked of the backend sim32", self.err)

    def test_an_op_that_refuses_all_valid_input_does_not_pass_on_the_invalid(self):
        report = self.run_planted(2, "refuses_all", "aten::_softmax", "--refuses", "not today|no dimensions")
        self.assertEqual(report["ops"][0]["status"], "skip")

    def test_an_op_that_is_named_must_be_checked(self):
        for op in ("planted::gpu_only", "aten::sinc"):
            self.call(2, "run", "--load", plugin("planted"), "--op", "round", "--op", op, "--backend", "cpu")
            self.assertIn(f"nothing was checked of {op}", self.err)

    def test_a_named_op_must_have_each_named_dtype_and_a_glob_need_not(self):
        self.call(2, "run", "--op", "round", "--op", "gelu", "--dtype", "int8")
        self.assertIn("aten::gelu, which has no samples in int8", self.err)
        self.call(0, "run", "--op", "round", "--op", "gelu*", "--dtype", "int8")

    def test_only_the_merged_shards_show_a_gap(self):
        for shard in "12":
            words = ("--op", "silu", "--dtype", "float32,int8", "--backend", "cpu", f"--shard={shard}/2")
            self.call(0, "run", *words, "--json", f"{shard}.json")
        self.call(2, "report", "merge", "1.json", "2.json")
        self.assertIn("no samples in int8", self.err)

    def test_each_sample_glob_must_match(self):
        self.call(
            2, "run", "--op", "relu", "--dtype", "float32", "--sample", "layout/*", "--sample", "specail*"
        )
        self.assertEqual(self.err, "crossref: no sample matches --sample 'specail*'\n")

    def test_source_that_no_backend_builds_is_bad_usage(self):
        self.call(2, "run", "--load", self.write("kernel.cu", ""), "--backend", "cpu")
        self.assertIn("kernel.cu: the backend cpu builds no source", self.err)

    def test_calls_that_aten_leaves_open_accuse_no_one(self):
        shifted = tensor([8], view_of="self", offset=1)
        cases = [
            case("add_.Tensor", {"self": tensor([9]), "other": {**shifted, "sizes": [1]}}),
            case("add.out", {"self": tensor([40]), "other": tensor([40]), "out": tensor([40], "float64")}),
            case("add.Tensor", {"self": tensor([4], "uint16"), "other": tensor([4], "int32")}),
            case("add.Tensor", {"self": tensor([99], "bfloat16"), "other": tensor([], "float64")}),
            case("dropout", {"input": tensor([4]), "p": 0.5, "train": False}),
            case("atleast_1d", {"self": tensor([4], "float16")}),
        ]
        self.assertEqual([result["failures"] for result in self.replay(0, cases)], [[]] * len(cases))
