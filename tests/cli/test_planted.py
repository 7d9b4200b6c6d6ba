"""Three faults from real reports, each from the first run to its table entry."""

import subprocess

from support import ProgramTest, checks, plugin


class Planted(ProgramTest):
    def test_a_max_pool_that_asserts_on_an_empty_stride(self):
        report = self.run_planted(1, "max_pool", "aten::max_pool2d_with_indices")
        asserted = [result for result in self.failed(report) if checks(result) == {"error"}]
        self.assertTrue(any("stride must be given" in result.get("refusal", "") for result in asserted))
        for result in asserted:
            if "refusal" in result:
                self.assertEqual(result["case"]["args"]["stride"], [])
        self.assertGreater(report["summary"]["pass"], 10)

    def test_real_strides_that_differ_from_the_meta_kernels(self):
        failed = self.failed(self.run_planted(1, "lying_meta", "aten::relu"))
        self.assertTrue(all("meta" in checks(result) for result in failed))
        self.assertIn("real [", self.out)
        self.assertRegex(self.out, r"real \[.*\] \(contiguous\), meta \[.*\], rule \[")
        again = subprocess.run(
            failed[0]["replay"], shell=True, cwd=self.folder, capture_output=True, check=False
        )
        self.assertEqual(again.returncode, 1)
        self.assertIn(b"meta: ", again.stdout)

    def test_a_meta_kernel_that_tells_the_truth_is_the_layout_rule(self):
        report = self.run_planted(0, "honest_meta", "aten::relu")
        self.assertIn("meta", report["results"][0]["passed"])

    def test_a_convolution_that_ignores_its_weights_format(self):
        run = ("run", "--load", plugin("stand_ins"), "--op", "aten::convolution", "--dtype", "float32")
        run += ("--backend", "cuda", "--backend", "rocm")
        failed = self.failed(self.report(1, *run))
        self.assertEqual({result["backend"] for result in failed}, {"cuda"})
        self.assertEqual(set().union(*map(checks, failed)), {"memory_format"})
        self.assertTrue(any(result["sample"].endswith("/weight:channels_last") for result in failed))

        entry = {"op": "aten::convolution", "dtype": ["float32"], "check": "memory_format"}
        entry["reason"] = "the weight's format is ignored"
        report = self.report(0, *run, "--expect", self.table("cuda", entry))
        self.assertEqual(
            {op["backend"]: op["status"] for op in report["ops"]}, {"cuda": "xfail", "rocm": "pass"}
        )

        report = self.report(1, *run, "--expect", "cuda.json", "--expect", self.table("rocm", entry))
        self.assertEqual(
            {op["backend"]: op["status"] for op in report["ops"]}, {"cuda": "xfail", "rocm": "xpass"}
        )
        self.assertRegex(self.out, r"XPASS  aten::convolution  rocm")
        self.assertRegex(
            self.out, r"rocm.json: expect\[0\].*the weight's format is ignored.*Delete the entry"
        )
