"""`crossref bisect`, on each kind of fault."""

import math
import shlex
import subprocess
import sys
from pathlib import Path

from models import BUILD, LOAD, ModelTest, model, named


class Bisect(ModelTest):
    def assert_replays(self, culprit):
        self.assertTrue(culprit["confirmed"])
        self.call(1, *shlex.split(culprit["replay"])[1:])
        self.assertIn(f"  {culprit['check']}: ", self.out)

    def test_a_wrong_value_is_laid_at_its_node_and_not_downstream(self):
        report = self.bisect(1, "transformer", "--replace", "@gelu_1=faults::tanh_gelu")
        (culprit,) = report["culprits"]
        self.assertEqual(
            (culprit["node"], culprit["op"], culprit["module"]), ("gelu_1", "aten::gelu", "blocks.1.mlp.1")
        )
        self.assertRegex(culprit["source"], r"export_fixtures.py:\d+: return x \+ self.mlp\(x\)")
        self.assertEqual(report["runs"], 5)
        errors = {node["node"]: node for node in report["model"]["nodes"]}
        self.assertGreater(errors["gelu_1"]["growth"], 100)
        self.assertLess(errors["gelu"]["candidate"], 1e-6)
        self.assert_replays(culprit)

    def test_a_large_case_keeps_its_values_beside_it(self):
        inputs = self.safetensors(x=[8, 40, 16])
        (culprit,) = self.bisect(1, "transformer", "--inputs", inputs, "--replace", "@gelu=one_wrong::gelu")[
            "culprits"
        ]
        self.assertEqual(len(list(self.folder.glob("failures/*.safetensors"))), 1)
        self.assert_replays(culprit)
        self.assertIn(culprit["message"].splitlines()[1], self.out)

    def test_a_fault_that_the_models_noise_hides(self):
        words = ("transformer", "--dtype", "float16", "--replace", "@gelu_1=faults::tanh_gelu")
        self.judge(0, *words)
        self.assertEqual([node for node, _ in named(self.bisect(1, *words))], ["gelu_1"])

    def test_a_wrong_stride_is_laid_at_its_maker_and_not_the_view(self):
        for name, node, *flags in [
            ("view", "gelu", "--replace", "gelu=faults::column_major_gelu"),
            ("view", "gelu", "--replace", "gelu=faults::honest_gelu"),
            ("custom_view", "column_major_gelu"),
        ]:
            report = self.bisect(1, name, *flags)
            self.assertEqual(named(report), [(node, "stride")])
            self.assert_replays(report["culprits"][0])

    def test_strides_that_an_op_declares_and_nothing_trips_on_are_no_fault(self):
        self.assertEqual(
            self.bisect(0, "transformer", "--replace", "gelu=faults::honest_gelu")["culprits"], []
        )

    def test_a_models_own_custom_op_needs_a_reference(self):
        self.bisect(2, "custom_value")
        self.assertNotIn("PASS", self.out)
        self.assertRegex(self.err, "1 node of faults::tanh_gelu went unchecked.* name one with --like")
        self.assertEqual(named(self.bisect(1, "custom_value", "--like", "gelu")), [("tanh_gelu", "element")])

    def test_two_faults(self):
        words = ("--replace", "@gelu=scaled::gelu", "--replace", "@layer_norm_2=makes_nan::layer_norm")
        report = self.bisect(1, "transformer", *words)
        self.assertEqual(named(report), [("gelu", "element"), ("layer_norm_2", "nonfinite")])

    def test_a_crash_a_hang_and_a_refusal(self):
        for op, check in [("crashing", "crash"), ("hanging", "timeout"), ("picky", "error")]:
            report = self.bisect(1, "transformer", "--replace", f"gelu=faults::{op}_gelu", "--timeout", "2")
            self.assertEqual(named(report), [("gelu_1", check)])
            self.assert_replays(report["culprits"][0])

    def test_a_fault_that_needs_two_nodes_compiled_together(self):
        report = self.bisect(1, "pointwise", "--backend", "bad_fuser")
        (culprit,) = report["culprits"]
        self.assertEqual(culprit["region"], ["mul", "sub"])
        self.assertLessEqual(report["runs"], 2 * math.log2(len(report["model"]["nodes"])) + 6)
        self.assert_replays(culprit)

    def test_a_fault_that_needs_two_calls(self):
        report = self.bisect(1, "two_gelus", "--replace", "gelu=faults::gelu_into_one_buffer")
        self.assertEqual([culprit["region"] for culprit in report["culprits"]], [["gelu", "gelu_1"]])
        self.assert_replays(report["culprits"][0])

    def test_a_kernel_that_keeps_state_is_not_taken_for_rounding(self):
        report = self.bisect(1, "transformer", "--replace", "gelu=faults::forgetful_gelu")
        self.assertEqual([culprit["region"] for culprit in report["culprits"]], [["gelu_1", "gelu_2"]])
        self.assertFalse(report["model"]["amplifies"])
        self.call(1, *shlex.split(report["culprits"][0]["replay"])[1:])

    def test_a_part_that_the_model_runs_in_float32_does_not_overflow(self):
        self.assertEqual(self.bisect(0, "upcast", "--dtype", "float16")["culprits"], [])
        self.assertIn("export the model in that dtype", self.out)

    def test_an_output_that_cannot_be_judged_is_no_pass(self):
        self.bisect(2, "all_nan")
        self.bisect(
            2, "transformer", "--inputs", self.safetensors(x=[0, 7, 16]), "--replace", "gelu=scaled::gelu"
        )
        self.assertIn("UNCHECKED", self.out)

    def test_overflow_in_float16(self):
        self.judge(1, "overflow", "--dtype", "float16")
        report = self.bisect(1, "overflow", "--dtype", "float16")
        self.assertEqual(named(report), [("pow_1", "nonfinite")])
        self.assert_replays(report["culprits"][0])
        self.bisect(0, "overflow", "--dtype", "bfloat16")

    def test_an_overflow_that_does_no_harm_is_not_accused(self):
        for dtype in ("float32", "float16"):
            self.assertEqual(self.bisect(0, "masked_twice", "--dtype", dtype)["culprits"], [])

    def test_amplified_rounding_accuses_no_op(self):
        for status, *flags in [(1, "--replace", "tanh=faults::rough_tanh"), (0,)]:
            report = self.bisect(status, "amplifier", *flags)
            self.assertEqual((report["culprits"], report["model"]["amplifies"]), ([], True))
            self.assertIn("The error grows most at sub_1 ", self.out)

    def test_a_table_excuses_a_node_unless_the_model_fails_by_it(self):
        entries = [
            {"op": "faults::tanh_gelu", "check": check, "reason": "known"} for check in ("element", "rmse")
        ]
        words = ("--replace", "gelu=faults::tanh_gelu", "--expect", self.table("cpu", *entries))
        self.assertGreater(self.bisect(0, "transformer", *words, "--dtype", "float16")["summary"]["xfail"], 0)
        self.assertEqual(len(self.bisect(1, "transformer", *words)["culprits"]), 3)

    def test_a_wrong_gradient_in_a_training_run(self):
        subprocess.run(
            [BUILD / "bin/train-mnist", self.folder / "steps.pt2"], check=True, capture_output=True
        )
        words = ("steps.pt2", *LOAD, "--replace")
        self.call(0, "model", *words, "convolution_backward=sound::convolution_backward")
        report = self.report(1, "bisect", *words, "@convolution_backward=scaled::convolution_backward")
        (culprit,) = report["culprits"]
        self.assertEqual((culprit["module"], culprit["steps"]), ("conv2", list(range(1, 21))))
        failed = [result["sample"] for result in self.failed(report) if result["op"] == "model"]
        self.assertEqual(failed, ["conv2.weight.grad"])
        self.assertEqual(
            {result["op"] for result in self.failed(report)}, {"model", "scaled::convolution_backward"}
        )
        self.assert_replays(culprit)

    def test_faults_at_seeded_places(self):
        script = Path(__file__).parents[2] / "examples/models/plant.py"
        command = [sys.executable, script, "--build", BUILD, model("transformer"), model("convnet")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stdout.count("ok ")), (0, 20), done.stdout + done.stderr)
