"""How the flags and the model's file become the candidate."""

from models import LOAD, ModelTest, model, named

PYTHON_OPS = """
import torch
from torch.nn import functional

library = torch.library.Library("my", "DEF")
for schema, kernel in [
    ("lookup(Tensor weight, Tensor indices)", lambda weight, indices: weight[indices]),
    ("norm(Tensor x, Tensor weight, Tensor bias)", lambda x, w, b: functional.layer_norm(x, w.shape, w, b)),
    ("attend(Tensor q, Tensor k, Tensor v)", functional.scaled_dot_product_attention),
]:
    library.impl(library.define(schema + " -> Tensor"), kernel, "CPU")


@torch.library.custom_op("transformers::grouped_mm_fallback", mutates_args=())
def first_expert_only(input: torch.Tensor, weight: torch.Tensor, offs: torch.Tensor) -> torch.Tensor:
    return input @ weight[0]
"""


def statuses(report, op):
    return [result["status"] for result in report["results"] if result["op"] == op]


class HalfCast(ModelTest):
    def test_norms_that_convert_to_float32_are_checked_in_it(self):
        for dtype in ("float16", "bfloat16"):
            report = self.bisect(0, "pre_norm", "--dtype", dtype)
            self.assertEqual(report["summary"]["skip"], 0)
            dtypes = {result["sample"]: result["dtype"] for result in report["results"]}
            self.assertEqual({dtypes[node] for node in dtypes if node.startswith("pow")}, {"float32"})
            narrow = [node for node in dtypes if node.startswith("linear") and "." not in node]
            self.assertEqual({dtypes[node] for node in [*narrow, "output 0"]}, {dtype})

    def test_an_overflow_beside_a_float32_part_is_found(self):
        for name, node in [
            ("residual_LlamaNorm", "add_2"),
            ("residual_T5Norm", "add_2"),
            ("unused_upcast", "pow_1"),
            ("narrowed", "to_1"),
            ("helper_attention", "matmul"),
        ]:
            with self.subTest(name):
                report = self.bisect(1, name, "--dtype", "float16")
                self.assertEqual(named(report), [(node, "nonfinite")])
                self.assertTrue(report["culprits"][0]["confirmed"])

    def test_arithmetic_on_indices_stays_in_float32(self):
        report = self.bisect(0, "counted", "--dtype", "bfloat16")
        self.assertEqual([row["dtype"] for row in report["results"] if row["sample"] == "histc"], ["float32"])


class Experts(ModelTest):
    def test_their_products_are_checked_without_python(self):
        for flags in [(), ("--dtype", "float16")]:
            self.assertEqual(statuses(self.bisect(0, "grouped", *flags), "aten::_grouped_mm"), ["pass"])
            self.assertIn("add --import transformers.integrations.moe", self.out)

    def test_sizes_that_aten_refuses_need_the_op_itself(self):
        self.refused("add --import transformers.integrations.moe", "bisect", model("grouped_unaligned"))

    def test_the_imported_op_has_a_reference(self):
        (self.folder / "ops.py").write_text(PYTHON_OPS)
        report = self.bisect(1, "grouped", "--import", "ops.py")
        self.assertEqual([node for node, _ in named(report)], ["grouped_mm_fallback"])

    def test_an_unknown_op_is_refused_with_both_cures(self):
        self.refused("with --load, or the Python module with --import", "model", model("custom_value"))
        self.assertIn("export_fixtures.py", self.err)


class Unchecked(ModelTest):
    def test_a_node_past_the_memory_limit_is_no_pass(self):
        self.bisect(0, "large_weight")
        self.bisect(2, "large_weight", "--memory-limit", "1")
        self.assertRegex(self.err, "aten::linear went unchecked.*--memory-limit")


class Replace(ModelTest):
    def test_an_op_may_lack_defaults_and_arguments_without_effect(self):
        (self.folder / "ops.py").write_text(PYTHON_OPS)
        pairs = ("embedding=my::lookup", "layer_norm=my::norm", "scaled_dot_product_attention=my::attend")
        flags = [word for pair in pairs for word in ("--replace", pair)]
        report = self.bisect(0, "defaults", "--import", "ops.py", *flags)
        for op in ("my::lookup", "my::norm", "my::attend"):
            self.assertEqual(statuses(report, op), ["pass"])
        self.refused("lacks is_causal", "model", model("transformer"), "--import", "ops.py", *flags[-2:])

    def test_modules_select_nodes(self):
        for selector, nodes in [
            ("blocks.1:gelu", ["gelu_1"]),
            ("blocks.1.mlp:aten::gelu", ["gelu_1"]),
            ("*.2.mlp:gelu", ["gelu_2"]),
            ("blocks.?.mlp.1", ["gelu", "gelu_1", "gelu_2"]),
        ]:
            with self.subTest(selector):
                report = self.bisect(1, "transformer", "--replace", f"{selector}=scaled::gelu")
                self.assertEqual([node for node, _ in named(report)], nodes)

    def test_a_module_that_selects_nothing_or_too_much_is_refused(self):
        for selector, cause in [
            ("block.1:gelu", "blocks.1"),
            ("blocks.1.ml:gelu", "blocks.1.mlp"),
            ("head:gelu", "in head, "),
            ("blocks.1.mlp", "say which, as in blocks.1.mlp:aten::gelu"),
        ]:
            self.refused(cause, "model", model("transformer"), *LOAD, "--replace", f"{selector}=scaled::gelu")
