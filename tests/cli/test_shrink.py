"""`crossref shrink`. tests/python runs the scripts."""

import json

from support import ProgramTest, case, plugin, tensor

LOAD = ("--load", plugin("planted"))
CHANNELS_LAST = tensor([3, 8, 5, 200], strides=[8000, 1, 1600, 8])


class Shrink(ProgramTest):
    def shrink(self, call, *words):
        result = self.report(0, "shrink", self.write("case.json", call), *words)["results"][0]
        self.assertEqual(json.loads((self.folder / result["file"]).read_text()), result["case"])
        return result

    def test_it_finds_the_layout_and_the_size_that_matter(self):
        result = self.shrink(case("planted::rare_faults", {"x": CHANNELS_LAST}, like="aten::relu"), *LOAD)
        self.assertEqual(result["case"]["args"]["x"]["sizes"], [1, 2, 1, 65])
        self.assertIn("only when `x` is channels-last and the last size of `x` exceeds 64.", self.out)
        self.call(1, "replay", result["file"], *LOAD, "--backend", "cpu")

    def test_its_script_replaces_only_a_script(self):
        call = case("planted::rare_faults", {"x": CHANNELS_LAST}, like="aten::relu")
        for _ in range(2):
            self.shrink(call, *LOAD, "-o", "small.json")
        self.write("small.py", "# Seen with PyTorch 2.10.0 on the CPU, with AVX2.")
        self.shrink(call, *LOAD, "-o", "small.json")
        self.write("kernels.py", "mine")
        for output, message in (("kernels.json", "would replace this file"), ("small.py", "both be written")):
            self.call(2, "shrink", "case.json", *LOAD, "-o", output)
            self.assertIn(message, self.err)
        self.assertEqual((self.folder / "kernels.py").read_text(), "mine")

    def test_it_keeps_to_the_same_error(self):
        call = case("planted::rare_faults", {"x": tensor([9, 165], strides=[1, 9])}, like="aten::relu")
        result = self.shrink(call, *LOAD)
        self.assertIn("no tile for width", result["failures"][0]["message"])
        self.assertEqual(result["case"]["args"]["x"]["sizes"][0], 2)

    def test_a_crash_shrinks_to_the_values_that_cause_it(self):
        args = {
            "self": tensor([5, 40], "int32", fill="integers", patches=[{"start": 77, "value": -(2**31)}]),
            "other": tensor([5, 40], "int32", values=[3, -1]),
            "rounding_mode": "trunc",
        }
        result = self.shrink(case("aten::div.Tensor_mode", args))
        self.assertEqual(result["check"], "crash")
        self.assertEqual(result["elements_after"], 2)
        self.assertIn("`self` holds -2147483648", self.out)

    def test_optional_arguments_that_do_not_matter_go(self):
        grad = tensor([4, 6, 10], strides=[1, 4, 24])
        call = case(
            "gradients::silu_wants_a_contiguous_gradient", {"x": tensor([4, 6, 10])}, like="aten::silu"
        )
        result = self.shrink(
            {**call, "grads": [grad], "settings": {"threads": 2}}, "--load", plugin("gradients")
        )
        self.assertEqual(result["elements_after"], 4)
        self.assertNotIn("settings", result["case"])
        self.assertIn("the incoming gradient is transposed", self.out)

    def test_a_case_that_passes_is_no_success(self):
        self.call(2, "shrink", self.write("case.json", case("aten::relu", {"self": tensor([3])})))
        self.assertIn("case.json: there is nothing to shrink: it passes", self.err)
        self.call(2, "shrink", "case.json", "--check", "elemnt")
        self.assertIn("did you mean 'element'", self.err)
