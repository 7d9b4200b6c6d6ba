"""`crossref mutate`."""

import json
import subprocess

from support import PROGRAM, ProgramTest, plugin

SPEC = {"format": 1, "dtypes": ["float32"], "reduces": 1, "reference": "return x * factor"}


class Mutate(ProgramTest):
    def fates(self, status, *words):
        mutants = self.report(status, "mutate", *words)["mutants"]
        return {mutant["mutant"]: mutant["status"] for mutant in mutants}

    def with_spec(self, status, args):
        spec = self.write("spec.json", {**SPEC, "args": args})
        return self.fates(status, "--load", plugin("planted"), "--op", "planted::scaled", "--spec", spec)

    def test_the_registrys_samples_catch_every_kind(self):
        fates = self.fates(0, "--op", "aten::native_layer_norm", "--dtype", "float32")
        for mutant in (
            "ignored stride of weight",
            "ignored argument bias",
            "ignored argument eps",
            "dropped tail of input",
            "low precision of input",
            "lost NaN of input",
            "one wrong element in result 2",
        ):
            self.assertEqual(fates[mutant], "caught", mutant)

    def test_the_registrys_samples_catch_99_in_100(self):
        # A slice through every family.
        ops = [op["op"] for op in self.report(0, "list", "--backend", "cpu")["ops"]][::16]
        words = [PROGRAM, "mutate", "--dtype", "float32", "--json", "-", *(f"--op={op}" for op in ops)]
        summary = json.loads(subprocess.run(words, capture_output=True, check=False).stdout)["summary"]
        self.assertGreater(summary["caught"], max(500, 99 * (summary["missed"] + summary["hidden"])))

    def test_a_mutant_that_cannot_change_the_result_is_left_out(self):
        fates = self.fates(0, "--op", "aten::relu", "--dtype", "int32")
        self.assertEqual(fates["lost NaN of self"], "left_out")
        self.assertEqual(fates["ignored stride of self"], "caught")

    def test_thin_samples_miss(self):
        fates = self.fates(1, "--op", "aten::relu", "--dtype", "float32", "--sample", "layout/*/contiguous")
        self.assertEqual(fates["ignored stride of self"], "missed")
        self.assertEqual(fates["lost NaN of self"], "missed")
        self.assertEqual(fates["one wrong element in the result"], "caught")

    def test_it_shows_what_a_spec_leaves_out(self):
        fates = self.with_spec(1, {"x": {"sizes": ["rows", "width"], "layouts": "contiguous"}})
        missed = {mutant for mutant, fate in fates.items() if fate == "missed"}
        self.assertEqual(missed, {"ignored stride of x", "ignored argument factor"})
        self.assertIn("it would show where factor is 0.875", self.out)
        self.with_spec(0, {"x": ["rows", "width"], "factor": 3.0})

    def test_a_mutant_whose_failures_are_all_excused_is_hidden(self):
        entry = {"op": "aten::neg", "check": "nonfinite", "tags": {"self.holds": "nan"}, "reason": "known"}
        words = ("--op", "aten::neg", "--dtype", "float32", "--expect", self.table("cpu", entry))
        fates = self.fates(1, *words)
        self.assertEqual(fates["lost NaN of self"], "hidden")
        self.assertEqual(fates["ignored stride of self"], "caught")
        self.assertIn("which cpu.json: expect[0] excuses", self.out)
        self.assertEqual(self.fates(0, *words, "--no-expect")["lost NaN of self"], "caught")

    def test_a_named_op_must_be_tried(self):
        self.call(2, "mutate", "--op", "neg", "--op", "aten::_foobar", "--dtype", "float32")
        self.assertIn("nothing was checked of aten::_foobar", self.err)

    def test_an_unknown_op_is_an_error(self):
        self.call(2, "mutate", "--op", "aten::rellu")
        self.assertIn("did you mean 'aten::relu'", self.err)
