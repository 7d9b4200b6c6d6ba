"""`crossref model`, with each kind of candidate."""

import json

from models import ModelTest, model


class Verdict(ModelTest):
    def test_a_wrong_op_fails_with_both_rmses(self):
        rmse = self.judge(1, "transformer", "--replace", "gelu=faults::tanh_gelu")["rmse"]
        self.assertGreater(rmse["candidate"], 100 * rmse["baseline"])
        self.assertIn(f"{rmse['candidate']:.3g}", self.out)
        self.assertIn(f"{rmse['baseline']:.3g}", self.out)

    def test_a_kernel_that_corrupts_only_an_input_fails(self):
        self.judge(1, "two_gelus", "--replace", "@gelu_1=faults::scribbling_gelu")
        self.assertIn("which the model only reads", self.out)

    def test_a_stored_run_may_lack_a_buffer_that_is_written_through_a_view(self):
        self.judge(0, "rewritten_weights", "--save-run", "old.json")
        run = self.read("old.json")
        self.assertEqual(run["outputs"].pop()["name"], "b_viewed")
        self.judge(0, "rewritten_weights", "--baseline", self.write("older.json", run))

    def test_sound_candidates_pass(self):
        for name, *flags in [
            ("transformer", "--replace", "linear=sound::linear", "--replace", "gelu=sound::gelu"),
            ("transformer", "--dtype", "bfloat16"),
            ("transformer", "--dtype", "float64"),
            ("convnet", "--memory-format", "channels_last"),
            ("convnet", "--set", "use_onednn=false"),
            ("pointwise", "--backend", "nnc"),
            ("learnt_mask",),
            ("written_view", "--memory-format", "channels_last"),
            ("selection", "--dtype", "bfloat16"),
        ]:
            with self.subTest(flags):
                self.judge(0, name, *flags)
                self.assertEqual(self.bisect(0, name, *flags)["culprits"], [])

    def test_the_fused_kernels_run_on_the_simulator(self):
        used = ""
        for name in ("transformer", "convnet", "rms"):
            report = self.bisect(0, name, "--fused", "--backend", "sim64", "--dtype", "float16")
            used += " ".join(
                op["op"] for op in report["ops"] if op["backend"] == "sim64" and op["status"] == "pass"
            )
        for op in ("add_rms_norm", "layer_norm", "softmax", "attention", "conv_bias_relu", "relu_max_pool2d"):
            self.assertIn(op, used)

    def test_near_ties_in_a_router_neither_accuse_nor_hide(self):
        words = ("experts", "--dtype", "bfloat16", "--replace")
        self.assertLess(self.judge(0, *words, "gelu=faults::tanh_gelu")["rmse"]["limit"], 0.1)
        self.assertIn("Rounding flips a few", self.out)
        self.judge(1, *words, "@mul_1=scaled::mul")
        self.judge(1, *words, "gelu=faults::flipped_gelu")

    def test_a_fault_in_a_small_output(self):
        words = ("classifier", "--dtype", "bfloat16", "--replace")
        self.judge(0, *words, "softmax=sound::softmax")
        self.judge(1, *words, "softmax=scaled::softmax")
        self.judge(1, *words, "@linear_1=no_tail::linear")

    def test_a_dtype_that_aten_lacks_is_no_failure(self):
        self.refused("LibTorch cannot run it in bfloat16", "model", model("solve"), "--dtype", "bfloat16")

    def test_a_candidate_that_changes_nothing_says_so(self):
        for flags in [("--replace", "gelu=gelu"), ("--memory-format", "channels_last")]:
            self.judge(0, "transformer", *flags)
            self.assertIn("eager ATen itself", self.out)

    def test_nnc_takes_pythons_numbers(self):
        self.assertEqual(self.bisect(0, "pointwise", "--backend", "nnc")["summary"]["skip"], 0)

    def test_a_package(self):
        self.judge(0, "packaged", "--package", model("sound.package"))
        self.assertGreater(
            self.judge(1, "packaged", "--package", model("wrong.package"))["rmse"]["candidate"], 0.01
        )
        self.assertEqual(self.bisect(1, "packaged", "--package", model("wrong.package"))["culprits"], [])
        self.refused(
            "cannot load the AOTInductor package", "model", model("packaged"), "--package", model("view")
        )

    def test_the_first_broken_promise_is_named_and_not_the_view(self):
        report = self.judge(1, "view", "--replace", "gelu=faults::column_major_gelu")
        self.assertEqual(report["model"]["broken_promise"]["node"], "gelu")
        self.assertIn("strides [112, 1, 7], but the model promises [112, 16, 1]", self.out)

    def test_a_scalar_loss_is_judged_by_the_tensor_before_it(self):
        self.judge(0, "loss", "--replace", "linear=sound::linear", "--dtype", "bfloat16")
        report = self.judge(1, "loss", "--replace", "gelu=faults::tanh_gelu")
        self.assertEqual(report["rmse"]["name"], "before output 0")

    def test_a_candidate_that_runs_nothing_of_its_own_is_not_a_pass(self):
        self.judge(2, "pointwise", "--backend", "nnc", "--dtype", "bfloat16")
        self.judge(2, "transformer", "--replace", "@gelu_1=faults::picky_gelu", "--refuses", "unsupported")
        self.judge(0, "transformer", "--replace", "gelu=faults::picky_gelu", "--refuses", "unsupported")

    def test_harvested_calls_are_distinct_and_replay(self):
        self.judge(0, "transformer", "--harvest", "calls.jsonl")
        calls = [json.loads(line) for line in (self.folder / "calls.jsonl").read_text().splitlines()]
        self.assertEqual(sum(call["op"] == "aten::gelu" for call in calls), 3)
        (attention,) = (call for call in calls if "attention" in call["op"])
        self.assertEqual(attention["args"]["query"]["strides"], [336, 8, 48, 1])
        self.assertEqual(
            self.report(0, "replay", "calls.jsonl", "--backend", "cpu")["summary"]["pass"], len(calls)
        )

    def test_a_stored_run_is_the_baseline(self):
        worse = ("--replace", "gelu=faults::tanh_gelu")
        stored = self.judge(1, "transformer", *worse, "--save-run", "old.json")["rmse"]["candidate"]
        self.assertEqual(
            self.judge(0, "transformer", *worse, "--baseline", "old.json")["rmse"]["baseline"], stored
        )
        self.assertIn("so it is a poor baseline", self.out)
        self.judge(0, "transformer", "--save-run", "old.json")
        report = self.bisect(1, "transformer", "--replace", "@gelu_2=scaled::gelu", "--baseline", "old.json")
        self.assertEqual([culprit["node"] for culprit in report["culprits"]], ["gelu_2"])
        self.refused("other weights or inputs", "model", model("convnet"), "--baseline", "old.json")
        self.refused(
            "give --dtype float32", "model", model("transformer"), "--dtype", "half", "--baseline", "old.json"
        )

    def test_a_broken_stored_run_is_not_blamed_on_the_model(self):
        self.judge(0, "transformer", "--save-run", "old.json")
        run = json.loads((self.folder / "old.json").read_text())
        for output in run["outputs"]:
            output["rmse"] = 2 * output["rms"]
        self.write("old.json", run)
        report = self.bisect(0, "transformer", "--baseline", "old.json")
        self.assertFalse(report["model"]["amplifies"])
        self.assertIn("the model passes", self.out)
        self.judge(2, "transformer", "--replace", "gelu=faults::tanh_gelu", "--baseline", "old.json")
        self.assertIn("swamps the result", self.out)

    def test_a_stored_run_shows_a_change_that_is_in_float64_too(self):
        self.judge(
            0,
            "custom_value",
            "--like",
            "gelu",
            "--save-run",
            "old.json",
            "--dtype",
            "float64",
            "--replace",
            "faults::tanh_gelu=sound::gelu",
        )
        report = self.bisect(1, "custom_value", "--baseline", "old.json", "--dtype", "float64")
        self.assertEqual([culprit["node"] for culprit in report["culprits"]], ["tanh_gelu"])
        self.assertIn("even in float64", self.out)
