#include "opinfo/graph/expr.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

using Maybe = std::optional<Number>;

Maybe whole(double real) {
  return std::abs(real) < 0x1p63 ? Maybe(static_cast<int64_t>(real)) : std::nullopt;
}
Number truth(bool flag) { return int64_t{flag ? 1 : 0}; }

Maybe integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return std::nullopt;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return std::nullopt;
  }
  return result;
}

Maybe integer_arithmetic(const std::string& function, int64_t a, int64_t b) {
  int64_t result = 0;
  if (function == "add") return __builtin_add_overflow(a, b, &result) ? Maybe() : result;
  if (function == "sub") return __builtin_sub_overflow(a, b, &result) ? Maybe() : result;
  if (function == "mul") return __builtin_mul_overflow(a, b, &result) ? Maybe() : result;
  if (function == "pow") return b < 0 ? std::pow(a, b) : integer_power(a, b);
  if (function == "bitand") return a & b;
  if (function == "bitor") return a | b;
  if (function == "xor") return a ^ b;
  if (function == "rshift") return b < 0 ? Maybe() : a >> std::min<int64_t>(b, 63);
  if (function == "lshift")
    return b < 0 || b > 62 || __builtin_mul_overflow(a, int64_t{1} << b, &result) ? Maybe() : result;
  if (b == 0 || (a == INT64_MIN && b == -1)) return std::nullopt;
  const int64_t floored = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  if (function == "floordiv") return floored;
  return function == "mod" ? a % b + (floored != a / b ? b : 0) : floored + (a % b != 0 ? 1 : 0);
}

Maybe binary(const std::string& function, const Number& left, const Number& right) {
  const double a = as_double(left);
  const double b = as_double(right);
  if (function == "min") return b < a ? right : left;
  if (function == "max") return b > a ? right : left;
  if (function == "truediv") return b == 0 ? Maybe() : a / b;
  const std::map<std::string_view, bool> tests = {{"eq", a == b},
                                                  {"ne", a != b},
                                                  {"lt", a < b},
                                                  {"le", a <= b},
                                                  {"gt", a > b},
                                                  {"ge", a >= b},
                                                  {"and", a != 0 && b != 0},
                                                  {"or", a != 0 || b != 0}};
  if (const auto test = tests.find(function); test != tests.end()) return truth(test->second);
  if (std::holds_alternative<int64_t>(left) && std::holds_alternative<int64_t>(right))
    return integer_arithmetic(function, std::get<int64_t>(left), std::get<int64_t>(right));
  if (function == "add") return a + b;
  if (function == "sub") return a - b;
  if (function == "mul") return a * b;
  if (function == "pow") return std::pow(a, b);
  if (b == 0) return std::nullopt;
  if (function == "mod") return a - b * std::floor(a / b);
  if (function == "floordiv") return std::floor(a / b);
  return function == "ceildiv" ? std::ceil(a / b) : Maybe();
}

Maybe unary(const std::string& function, const Number& operand) {
  const double a = as_double(operand);
  if (function == "neg" || (function == "abs" && a < 0)) return binary("sub", int64_t{0}, operand);
  if (function == "not") return truth(a == 0);
  if (function == "float") return a;
  if (function == "sqrt") return std::sqrt(a);
  if (function == "pos" || function == "abs" || std::holds_alternative<int64_t>(operand)) return operand;
  if (function == "floor") return whole(std::floor(a));
  if (function == "ceil") return whole(std::ceil(a));
  return whole(function == "round" ? std::nearbyint(a) : std::trunc(a));
}

bool is_unary(std::string_view function) {
  const std::vector<std::string_view> names = {"neg",  "pos",   "abs",  "not",   "float",
                                               "sqrt", "floor", "ceil", "round", "trunc"};
  return std::ranges::count(names, function) > 0;
}

class Parser {
 public:
  Parser(std::string_view text, Symbols& symbols) : rest_(text), symbols_(symbols) {}

  std::optional<Expr> all() {
    std::optional<Expr> expr = term(0);
    return rest_.empty() ? expr : std::nullopt;
  }

 private:
  bool take(char letter) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// A name or a number, with or without quotes.
  std::string word() {
    const bool quoted = take('\'');
    std::string letters(rest_.substr(0, rest_.find_first_of("'(), ")));
    rest_.remove_prefix(letters.size());
    if (quoted) take('\'');
    return letters;
  }

  template <class T>
  static std::optional<Expr> literal(const std::string& digits) {
    T number{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return error == std::errc() && *end == 0 ? std::optional(Expr::constant(number)) : std::nullopt;
  }

  std::optional<Expr> leaf(const std::string& kind) {
    const std::string name = word();
    // Skip the remaining arguments, which are SymPy's assumptions and precision.
    rest_.remove_prefix(std::min(rest_.find(')'), rest_.size()));
    if (!take(')')) return std::nullopt;
    if (kind != "Symbol") return kind == "Integer" ? literal<int64_t>(name) : literal<double>(name);
    std::shared_ptr<const Symbol>& symbol = symbols_[name];
    if (!symbol) symbol = std::make_shared<const Symbol>(Symbol{.name = name});
    return Expr::of(symbol);
  }

  std::optional<Expr> term(int depth) {
    constexpr int deepest = 64;
    const std::string name = word();
    if (!take('(')) return literal<int64_t>(name);
    if (name == "Symbol" || name == "Integer" || name == "Float") return leaf(name);
    Expr call = Expr::call(canonical_function(name), {});
    if (call.function.empty() || depth == deepest) return std::nullopt;
    do {
      std::optional<Expr> operand = term(depth + 1);
      if (!operand) return std::nullopt;
      call.operands.push_back(*std::move(operand));
    } while (take(','));
    return take(')') ? std::optional(call) : std::nullopt;
  }

  std::string_view rest_;
  Symbols& symbols_;
};

}  // namespace

std::string canonical_function(std::string_view spelling) {
  static const std::map<std::string, std::string> others = {{"cleandiv", "floordiv"},
                                                            {"pythonmod", "mod"},
                                                            {"inttruediv", "truediv"},
                                                            {"floattruediv", "truediv"},
                                                            {"rational", "truediv"},
                                                            {"powbynatural", "pow"},
                                                            {"floatpow", "pow"},
                                                            {"tofloat", "float"},
                                                            {"int", "trunc"},
                                                            {"trunctoint", "trunc"},
                                                            {"floortoint", "floor"},
                                                            {"ceiltoint", "ceil"},
                                                            {"ceiling", "ceil"},
                                                            {"roundtoint", "round"},
                                                            {"identity", "pos"},
                                                            {"equality", "eq"},
                                                            {"unequality", "ne"},
                                                            {"strictlessthan", "lt"},
                                                            {"lessthan", "le"},
                                                            {"strictgreaterthan", "gt"},
                                                            {"greaterthan", "ge"},
                                                            {"opaqueunaryfn_sqrt", "sqrt"},
                                                            {"bitwisefn_bitwise_and", "bitand"},
                                                            {"bitwisefn_bitwise_or", "bitor"},
                                                            {"bitwisefn_bitwise_xor", "xor"},
                                                            {"and_", "bitand"},
                                                            {"or_", "bitor"}};
  const std::vector<std::string_view> plain = {
      "add", "sub", "mul", "pow", "floordiv", "ceildiv", "mod", "truediv", "min",    "max",    "eq",
      "ne",  "lt",  "le",  "gt",  "ge",       "and",     "or",  "ite",     "lshift", "rshift", "xor"};
  std::string name = lowercase(spelling.substr(spelling.rfind('.') + 1));
  for (const std::string_view prefix : {"_", "sym_"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (name.ends_with('_') && !others.contains(name)) name.pop_back();
  if (others.contains(name)) return others.at(name);
  return is_unary(name) || std::ranges::count(plain, name) > 0 ? name : "";
}

std::optional<Number> evaluate(const Expr& expr, const Leaves& leaves) {
  if (expr.kind == Expr::Kind::number) return expr.number;
  if (expr.kind != Expr::Kind::call) return leaves ? leaves(expr) : std::nullopt;
  if (expr.is_complex()) return std::nullopt;
  std::vector<Number> operands;
  for (const Expr& operand : expr.operands) {
    const Maybe number = evaluate(operand, leaves);
    if (!number) return std::nullopt;
    operands.push_back(*number);
  }
  if (is_unary(expr.function)) return operands.size() == 1 ? unary(expr.function, operands[0]) : std::nullopt;
  if (expr.function == "ite")
    return operands.size() == 3 ? Maybe(operands[as_double(operands[0]) != 0 ? 1 : 2]) : std::nullopt;
  Maybe result = operands.empty() ? Maybe() : operands[0];
  for (std::size_t i = 1; i < operands.size() && result; ++i)
    result = binary(expr.function, *result, operands[i]);
  return result;
}

std::optional<Expr> parse_expr(std::string_view text, Symbols& symbols) {
  return Parser(text, symbols).all();
}

}  // namespace crossref::inline opinfo
