"""What a report on a model shows, and what it leaves to --verbose."""

import json
from pathlib import Path
from xml.etree import ElementTree

from comparisons import LAYERS, MODULES, OUTPUTS, comparison, culprit
from support import ProgramTest

ATTENTION = "model.layers.7.self_attn"


def unpaired(side, name):
    return {"side": side, "kind": "module", "name": name, "reason": "the other model has none"}


class ModelReports(ProgramTest):
    def show(self, status, report, *words):
        self.call(status, "report", "show", self.write("in.json", report), *words)
        return self.out.splitlines()

    def test_a_clean_model_takes_15_lines_however_much_there_is_to_say(self):
        report = comparison(
            skipped={path: f"reason {i}" for i, path in enumerate(list(MODULES)[:20])},
            unpaired=[unpaired("old", f"extra_{i}") for i in range(20)],
            notes=[f"Note {i}.\nIt goes on." for i in range(20)],
            layers=["model.*"],
        )
        lines = self.show(0, report)
        self.assertLessEqual(len(lines), 15)
        self.assertIn("Only these layers were searched: model.*", lines)
        self.assertIn("more lines, which --verbose prints", self.out)
        self.assertRegex(lines[-1], "^PASS: the new model agrees .* 70 pass, 0 fail, 20 skip")
        self.show(0, report, "--verbose")
        for words in (*MODULES, *OUTPUTS, "reason 19", "extra_19", "Note 19"):
            self.assertIn(words, self.out)

    def test_a_clean_bisection_takes_15_lines_too(self):
        report = comparison(skipped={path: f"reason {path}" for path in list(MODULES)[:20]})
        stored = json.loads((Path(__file__).parents[1] / "formats/1/model_report.json").read_text())
        own = {key: report["model"][key] for key in ("outputs", "nodes", "passed")}
        lines = self.show(0, {**report, "model": {**stored["model"], **own}})
        self.assertLessEqual(len(lines), 15)
        self.assertIn("of its nodes alone, 70 pass", lines[-1])

    def test_a_skipped_output_is_no_pass_in_any_format(self):
        lines = self.show(2, comparison(skipped={"logits": "it is all NaN"}), "--junit", "junit.xml")
        self.assertIn("Not checked: logits: it is all NaN", lines)
        self.assertTrue(lines[-1].startswith("UNCHECKED"))
        failures = ElementTree.parse(self.folder / "junit.xml").findall(".//failure")
        self.assertEqual([each.get("type") for each in failures], ["unchecked"])

    def test_a_culprit_comes_with_its_place_and_its_neighbours(self):
        lines = self.show(1, comparison([culprit(ATTENTION, call=5, steps=[5, 6, 7, 9])]))
        start = lines.index(f"CULPRIT  {ATTENTION}  Attention")
        self.assertEqual(
            lines[start + 1 : start + 4],
            [
                "  when: call 5 of the module, in step 5; it fails in steps 5-7, 9",
                "  op: aten::softmax",
                "  source: net.py:12: weights = scores.softmax(-1)",
            ],
        )
        self.assertIn("FAIL  logits, and 30 more outputs", lines)
        self.assertRegex(self.out, r"layers.7.input_layernorm .* pass\n\S+7.self_attn .* FAIL\n\S+7.mlp ")
        self.assertNotIn("layers.20", self.out)
        self.assertLessEqual(len(lines), 35)

    def test_one_fault_in_many_layers_is_one_entry_and_another_fault_is_not(self):
        same = [culprit(f"model.layers.{i}.self_attn") for i in LAYERS if i != 7]
        report = comparison([*same, culprit(ATTENTION, op="aten::mul")])
        lines = self.show(1, report, "--md", "report.md", "--junit", "junit.xml")
        folded = "model.layers.*.self_attn (29 modules: * is 0-6, 8-29)  Attention"
        self.assertEqual(
            [line for line in lines if line.startswith("CULPRIT")],
            [f"CULPRIT  {folded}", f"CULPRIT  {ATTENTION}  Attention"],
        )
        self.assertIn(f"| `{folded}` |", (self.folder / "report.md").read_text())
        failure = ElementTree.parse(self.folder / "junit.xml").find(".//failure")
        self.assertEqual((failure.get("message"), failure.text), (f"culprit: {folded}", self.out))
        self.assertEqual(sum(line.startswith("CULPRIT") for line in self.show(1, report, "-v")), 30)

    def test_a_quantised_copy_shows_the_top_ten_and_folds_its_weights(self):
        ranked = [culprit(path, error=1 / (i + 2)) for i, path in enumerate(reversed(MODULES))]
        weights = [
            {"name": f"model.layers.{i}.mlp.weight", "message": f"off by {30 - i}", "error": 30 - i}
            for i in LAYERS
        ]
        scales = [unpaired("new", f"model.layers.{i}.mlp.scale") for i in LAYERS]
        lines = self.show(1, comparison(ranked, ranked=True, weights=weights, unpaired=scales))
        self.assertRegex(self.out, r"\n +1 +0.5 +model.layers.29.mlp +MLP\n")
        self.assertRegex(self.out, r"\n +10 .*\nand 80 more modules")
        self.assertIn("  model.layers.*.mlp.weight (30 weights: * is 0-29): at worst, off by 30", self.out)
        self.assertIn("Not paired: new module model.layers.*.mlp.scale (30 modules: * is 0-29)", self.out)
        self.assertLessEqual(len(lines), 40)

    def test_a_stored_comparison_keeps_every_member(self):
        steps = [{"step": 0, "candidate": 1e-7, "baseline": None}]
        weights = [{"name": "w", "message": "it differs", "error": 0.5}]
        report = comparison(
            [culprit("", call=3)], steps=steps, weights=weights, unpaired=[unpaired("old", "a")]
        )
        self.show(1, report, "--json", "out.json")
        self.assertIn("CULPRIT  (the model itself)  Net", self.out)
        again = self.read("out.json")
        self.assertEqual(again["model"], again["model"] | report["model"])
        self.assertEqual(again["culprits"][0], again["culprits"][0] | report["culprits"][0])
