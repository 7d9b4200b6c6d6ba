"""A result names the allowances that it used, and no others."""

from support import ProgramTest, case, tensor


def values(numbers, dtype="float32"):
    return tensor([len(numbers)], dtype, values=numbers)


class Allowances(ProgramTest):
    def used(self, call):
        (result,) = self.replay(0, [call])
        self.assertEqual(result["status"], "pass")
        return result.get("allowances", [])

    def test_an_exact_result_uses_none(self):
        self.assertEqual(self.used(case("aten::gelu", {"self": values([1.0, 2.0])})), [])
        self.assertEqual(self.used(case("aten::sigmoid", {"self": values([1.0, -2.0])})), [])

    def test_cancellation_is_recorded_where_the_case_needs_it(self):
        self.assertEqual(self.used(case("aten::gelu", {"self": values([-5.0], "float64")})), ["cancellation"])

    def test_a_tolerance_is_recorded_where_the_case_needs_it(self):
        # Rounding to float32 first lands on a tie of float16, which then goes to the even side.
        call = case("aten::_to_copy", {"self": values([1 + 2**-11 + 2**-40], "float64"), "dtype": "float16"})
        self.assertEqual(self.used(call), ["double_rounding"])

    def test_the_verbose_report_counts_them_with_their_reasons(self):
        cases = self.write_cases([case("aten::gelu", {"self": values([-5.0], "float64")})])
        self.call(0, "replay", cases, "--backend", "cpu", "--verbose")
        self.assertIn("1  cancellation: Terms cancel inside the op", self.out)
