// The expressions in a graph: uses of values, and arithmetic on symbolic sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opinfo/case/fill.h"

namespace crossref::inline opinfo {

/// A symbolic size, which depends on the sizes of the model's inputs or on their data.
struct Symbol {
  std::string name;
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
  std::optional<int64_t> hint;  ///< Its value when the model was exported. A data-dependent size has none.
};

using Symbols = std::map<std::string, std::shared_ptr<const Symbol>>;

/// An expression tree with value semantics. A copy has its own operands, and shares only the immutable
/// symbols.
struct Expr {
  enum class Kind : uint8_t { number, value, symbol, call };

  Kind kind = Kind::number;
  Number number = int64_t{0};  ///< A bool is 0 or 1.
  std::size_t value = 0;       ///< An index into the graph's values.
  std::shared_ptr<const Symbol> symbol;
  std::string function;  ///< As canonical_function() names it.
  std::vector<Expr> operands;

  static Expr constant(Number number) { return {.number = number}; }
  static Expr use(std::size_t value) { return {.kind = Kind::value, .value = value}; }
  static Expr of(std::shared_ptr<const Symbol> symbol) {
    return {.kind = Kind::symbol, .symbol = std::move(symbol)};
  }
  static Expr call(std::string function, std::vector<Expr> operands) {
    return {.kind = Kind::call, .function = std::move(function), .operands = std::move(operands)};
  }

  /// A complex constant. It has no Number, so evaluate() gives nothing for it.
  static Expr complex(double real, double imaginary) {
    return call("complex", {constant(real), constant(imaginary)});
  }
  [[nodiscard]] bool is_complex() const { return function == "complex"; }

  bool operator==(const Expr& other) const = default;
};

/// Calls `visit` on the expression and on all its subexpressions.
template <class E, class Visit>
void walk(E& expr, const Visit& visit) {
  visit(expr);
  for (auto& operand : expr.operands) walk(operand, visit);
}

/// Normalizes a function's name: SymPy's "FloorDiv" and Python's "_operator.floordiv" both become "floordiv".
/// Returns an empty string if evaluate() does not support the function.
std::string canonical_function(std::string_view spelling);

/// Looks up the number that a graph value or a symbol stands for, if it is known.
using Leaves = std::function<std::optional<Number>(const Expr&)>;

/// Evaluates by Python's rules. Returns nullopt if a leaf is unknown, a divisor is zero, or an integer
/// overflows.
std::optional<Number> evaluate(const Expr& expr, const Leaves& leaves = {});

/// Parses Python's arithmetic, comparisons and logic, such as "heads % groups == 0 and 2 * d <= max(n, 8)".
/// New symbols are added to `symbols`. Throws an InputError that mentions `place`.
Expr parse_infix(std::string_view text, Symbols& symbols, const std::string& place);

/// Parses SymPy's `srepr`, such as "Mul(Integer(8), Symbol('s0', integer=True))". New symbols are added to
/// `symbols`. Returns nullopt if the text is malformed, has an unknown function, or is nested more than 64
/// deep.
std::optional<Expr> parse_expr(std::string_view text, Symbols& symbols);

}  // namespace crossref::inline opinfo
