#include "opinfo/graph/expr.h"

#include <gtest/gtest.h>

#include "base/input_error.h"

namespace crossref::expr_test {
namespace {

/// With every symbol at 7.
std::optional<Number> value_of(std::string_view text) {
  Symbols symbols;
  return evaluate(parse_expr(text, symbols).value(), [](const Expr&) { return int64_t{7}; });
}

TEST(Expr, ReadsInfixWithPythonsPrecedence) {
  const std::vector<std::pair<std::string, Number>> cases = {{"1 + 2 * n - 3", int64_t{12}},
                                                             {"n - 2 - 3", int64_t{2}},
                                                             {"-n // 2", int64_t{-4}},
                                                             {"-2 ** 2", int64_t{-4}},
                                                             {"2 ** 3 ** 2", int64_t{512}},
                                                             {"4 ** -0.5", 0.5},
                                                             {"n / 2", 3.5},
                                                             {"1e-3 * 1000", 1.0},
                                                             {"1 < n < 5", int64_t{0}},
                                                             {"not n % 2 == 0 and n >= 7", int64_t{1}},
                                                             {"0 or order > notes", int64_t{0}},
                                                             {" ceildiv(n, 2) * min(n, 3, 9) ", int64_t{12}}};
  for (const auto& [source, want] : cases) {
    Symbols symbols;
    EXPECT_EQ(evaluate(parse_infix(source, symbols, "here"), [](const Expr&) { return int64_t{7}; }), want)
        << source;
  }
  for (const char* bad : {"", "n +", "(n", "n n", "n = 1", "log(n)", "."}) {
    Symbols symbols;
    EXPECT_THROW(parse_infix(bad, symbols, "here"), InputError) << bad;
  }
}

TEST(Expr, FollowsPythonsArithmetic) {
  const std::vector<std::pair<std::string, Number>> cases = {
      {"Add(Mul(Integer(8), Symbol('s0', integer=True, positive=True)), Integer(-1), Integer(2))",
       int64_t{57}},
      {"FloorDiv(Integer(-7), Integer(2))", int64_t{-4}},
      {"PythonMod(Integer(-7), Integer(2))", int64_t{1}},
      {"PythonMod(Integer(7), Integer(-2))", int64_t{-1}},
      {"CeilDiv(Symbol('s0'), Integer(2))", int64_t{4}},
      {"IntTrueDiv(Symbol('s0'), Integer(2))", 3.5},
      {"RoundToInt(Float('2.5', precision=53))", int64_t{2}},
      {"TruncToInt(Rational(-7, 2))", int64_t{-3}},
      {"Max(Integer(1), Symbol('s0'), Integer(3))", int64_t{7}},
      {"PowByNatural(Integer(3), Integer(39))", int64_t{4052555153018976267}},
      {"StrictLessThan(Symbol('s0'), Integer(7))", int64_t{0}},
  };
  for (const auto& [text, want] : cases) EXPECT_EQ(value_of(text), want) << text;
}

TEST(Expr, HasNoValueWherePythonRaisesOrAnIntegerOverflows) {
  for (const char* text : {"FloorDiv(Integer(1), Integer(0))", "IntTrueDiv(Integer(1), Integer(0))",
                           "Mul(Integer(9223372036854775807), Integer(2))", "Pow(Integer(2), Integer(63))",
                           "FloorDiv(Integer(-9223372036854775808), Integer(-1))"})
    EXPECT_EQ(value_of(text), std::nullopt) << text;
}

TEST(Expr, OneNameIsOneSymbol) {
  Symbols symbols;
  const Expr sum = parse_expr("Add(Symbol('a'), Symbol('b'), Symbol('a'))", symbols).value();
  EXPECT_EQ(sum.operands[0].symbol, sum.operands[2].symbol);
  EXPECT_NE(sum.operands[0].symbol, sum.operands[1].symbol);
  EXPECT_EQ(evaluate(sum), std::nullopt);
}

TEST(Expr, MalformedOrDeepTextIsRefused) {
  std::string deep;
  for (int i = 0; i < 100000; ++i) deep += "Abs(";
  Symbols symbols;
  for (const std::string& text : {std::string(), std::string("Add(Integer(1)"), std::string("Integer(x)"),
                                  std::string("exec('1')"), std::string("Integer(1) 2"), deep})
    EXPECT_EQ(parse_expr(text, symbols), std::nullopt) << text.substr(0, 20);
}

}  // namespace
}  // namespace crossref::expr_test
