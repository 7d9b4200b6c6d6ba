"""How --like pairs the schemas that users write."""

from support import ProgramTest, plugin


class Like(ProgramTest):
    def test_results_beyond_the_models_are_reported_as_unchecked(self):
        report = self.run_planted(0, "softmax_and_more", "aten::_softmax", "--sample", "size/*")
        self.assertEqual(report["ops"][0]["pairing"], "x as self, results past the first 1 unchecked")
        self.assertIn("with x as self", self.out)

    def test_a_buffer_is_found_when_the_op_lacks_optional_tensors(self):
        report = self.run_planted(0, "norm_into", "aten::rms_norm", "--sample", "size/*")
        self.assertEqual(report["ops"][0]["pairing"], "x as input")

    def test_more_buffers_than_results_are_refused(self):
        self.call(2, "run", "--load", plugin("planted"), "--op", "planted::two_buffers", "--like", "relu")
        self.assertIn("writes into out and out2, but its model has only 1 result", self.err)
