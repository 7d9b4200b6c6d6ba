"""The `gradient` check, on ops whose forward passes are all right."""

from support import ProgramTest, case, checks, plugin, tensor

LOAD = ("--load", plugin("gradients"))
SILU_SPEC = {
    "format": 1,
    "args": {"x": ["rows", "width"]},
    "dtypes": ["float32"],
    "reduces": 1,
    "reference": "return x * torch.sigmoid(x)",
}


class Gradients(ProgramTest):
    def run_op(self, status, op, dtype, *words):
        like = {"silu": "aten::silu", "softmax": "aten::_softmax", "mm": "aten::mm"}[op.split("_")[0]]
        standard = words if "--spec" in words else ("--like", like, *words)
        run = ("run", *LOAD, "--op", f"gradients::{op}", "--backend", "cpu", "--dtype", dtype, *standard)
        return self.report(status, *run)

    def test_sound_backward_passes_pass_in_every_dtype(self):
        for op in ("silu", "silu_in_its_own_type", "softmax", "mm"):
            with self.subTest(op):
                results = self.run_op(0, op, "float32,float64,float16,bfloat16")["results"]
                self.assertGreater(sum("gradient" in result["passed"] for result in results), 100)

    def test_each_fault_fails_the_gradient_check_and_no_other(self):
        for op, dtype, words in [
            ("silu_without_a_term", "bfloat16", "the gradient of 'x'"),
            ("silu_off_by_a_thousandth", "float32", "noise units"),
            ("silu_ignores_the_incoming", "float16", "the gradient of 'x'"),
            ("silu_wants_a_contiguous_gradient", "float32", "with the incoming gradient transposed"),
            ("silu_wants_a_contiguous_input", "float32", "the gradient of 'x'"),
            ("silu_views_its_gradient", "float32", "the backward pass raises: view size"),
            ("silu_saves_in_half", "float32", "noise units"),
            ("silu_drops_the_tail", "bfloat16", "got 0, want"),
            ("silu_writes_its_gradient", "float32", "writes into its incoming gradient"),
            ("silu_gives_nan_at_zero", "float32", "got nan, want"),
            ("softmax_diagonal_only", "bfloat16", "the gradient of 'x'"),
            ("softmax_sums_the_first_block", "float32", "the gradient of 'x'"),
            ("mm_forgets_one", "float32", "the gradient of 'other'"),
            ("mm_forgets_to_transpose", "float16", "the gradient of 'x'"),
            ("mm_sums_in_its_own_type", "bfloat16", "the gradient of 'other'"),
        ]:
            with self.subTest(op):
                # Its sum takes a call for each row, which is slow on the tallest samples.
                few = ("--sample", "positive/*") if op == "mm_sums_in_its_own_type" else ()
                failed = self.failed(self.run_op(1, op, dtype, *few))
                self.assertEqual(set().union(*map(checks, failed)), {"gradient"})
                self.assertTrue(any(words in result["failures"][0]["message"] for result in failed))

    def test_a_crash_names_the_backward_pass(self):
        failed = self.failed(self.run_op(1, "silu_crashes", "float32", "--sample", "layout/*/contiguous"))
        self.assertEqual(checks(failed[0]), {"crash"})
        self.assertIn("in the backward pass", failed[0]["failures"][0]["message"])

    def test_an_op_that_promises_no_backward_pass_is_neither_accused_nor_passed(self):
        results = self.run_op(0, "silu_unseen", "float32")["results"]
        self.assertFalse(any("gradient" in result["passed"] for result in results))
        self.assertIn("autograd does not see what it computes", self.out)

    def test_a_spec_gives_the_derivative_too(self):
        spec = self.write("silu.json", SILU_SPEC)
        results = self.run_op(0, "silu", "float32", "--spec", spec)["results"]
        self.assertTrue(any("gradient" in result["passed"] for result in results))
        self.run_op(1, "silu_without_a_term", "float32", "--spec", spec)
        self.write("silu.json", {**SILU_SPEC, "gradient": False})
        self.run_op(0, "silu_without_a_term", "float32", "--spec", spec)

    def test_finite_differences_catch_a_formula_that_the_reference_shares(self):
        spec = self.write("silu.json", {**SILU_SPEC, "reference": "gradients::silu_without_a_term"})
        self.run_op(1, "silu_without_a_term", "float32", "--spec", spec)
        self.assertIn("is not the derivative of the reference", self.out)
        self.write("silu.json", {**SILU_SPEC, "reference": "gradients::silu"})
        self.run_op(0, "silu", "float32", "--spec", spec)

    def test_the_setting_turns_it_off(self):
        self.run_op(0, "silu_without_a_term", "float32", "--set", "gradients=false")

    def test_a_case_may_spell_out_its_incoming_gradient(self):
        def call(grad):
            args = {"x": tensor([3, 4])}
            return case("gradients::silu_wants_a_contiguous_gradient", args, like="aten::silu", grads=[grad])

        dense, transposed = self.replay(
            1, [call(tensor([3, 4])), call(tensor([3, 4], strides=[1, 3]))], *LOAD
        )
        self.assertIn("gradient", dense["passed"])
        self.assertEqual(checks(transposed), {"gradient"})
        self.call(2, "replay", self.write("bad.json", call(tensor([4]))), *LOAD, "--backend", "cpu")
        self.assertRegex(self.err, r"bad.json.*grads\[0\].*float32 \[3, 4\]")
