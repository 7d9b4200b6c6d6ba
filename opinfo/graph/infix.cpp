// Parses the infix expressions that users write in specs.
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/input_error.h"
#include "base/text.h"
#include "opinfo/graph/expr.h"

namespace crossref::inline opinfo {
namespace {

constexpr std::size_t longest = 500;

struct Infix {
  std::string_view token;
  const char* function;
  int level;  ///< A higher one binds tighter.
};

constexpr int not_level = 2;
constexpr int comparison_level = 3;
constexpr int sign_level = 6;

/// A token must be listed before its prefixes, as "<=" is before "<".
constexpr std::array<Infix, 15> operators = {{{"or", "or", 0},
                                              {"and", "and", 1},
                                              {"==", "eq", comparison_level},
                                              {"!=", "ne", comparison_level},
                                              {"<=", "le", comparison_level},
                                              {">=", "ge", comparison_level},
                                              {"<", "lt", comparison_level},
                                              {">", "gt", comparison_level},
                                              {"+", "add", 4},
                                              {"-", "sub", 4},
                                              {"**", "pow", 7},
                                              {"*", "mul", 5},
                                              {"//", "floordiv", 5},
                                              {"/", "truediv", 5},
                                              {"%", "mod", 5}}};

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

class Reader {
 public:
  Reader(std::string_view source, Symbols& symbols, const std::string& place)
      : source_(source), rest_(source), symbols_(symbols), place_(place) {}

  Expr all() {
    Expr expr = binary(0);
    if (!rest_.empty()) fail("an operator");
    return expr;
  }

 private:
  [[noreturn]] void fail(std::string_view wanted) const {
    throw InputError(text("{}: expected {} at {} of '{}'", place_, wanted,
                          rest_.empty() ? "the end" : text("column {}", source_.size() - rest_.size() + 1),
                          source_));
  }

  bool sees(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
    const bool goes_on = rest_.size() > token.size() && is_word_letter(rest_[token.size()]);
    return rest_.starts_with(token) && !(is_word_letter(token.back()) && goes_on);
  }

  bool take(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  Expr binary(int least_level) {
    Expr left = take("not") ? Expr::call("not", {binary(not_level)})
                : take("-") ? Expr::call("neg", {binary(sign_level)})
                            : primary();
    // Comparisons chain as in Python: a < b < c means a < b and b < c.
    std::optional<Expr> compared;
    for (;;) {
      const auto* op = std::ranges::find_if(operators, [&](const Infix& any) { return sees(any.token); });
      if (op == operators.end() || op->level < least_level) return left;
      take(op->token);
      const Expr right = binary(op->token == "**" ? sign_level : op->level + 1);
      const bool compares = op->level == comparison_level;
      left = compares && compared ? Expr::call("and", {left, Expr::call(op->function, {*compared, right})})
                                  : Expr::call(op->function, {left, right});
      compared = compares ? std::optional(right) : std::nullopt;
    }
  }

  Expr number() {
    double real = 0;
    int64_t whole = 0;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), real).ptr;
    const auto [whole_end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), whole);
    if (end == rest_.data()) fail("a number");
    rest_.remove_prefix(end - rest_.data());
    return Expr::constant(whole_end == end && error == std::errc() ? Number(whole) : Number(real));
  }

  Expr primary() {
    if (take("(")) {
      Expr inner = binary(0);
      if (!take(")")) fail("')'");
      return inner;
    }
    if (rest_.starts_with('.') || (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0))
      return number();
    const std::string name(rest_.begin(), std::ranges::find_if_not(rest_, is_word_letter));
    if (name.empty()) fail("a number or a name");
    rest_.remove_prefix(name.size());
    if (take("(")) return call(name);
    std::shared_ptr<const Symbol>& symbol = symbols_[name];
    if (!symbol) symbol = std::make_shared<const Symbol>(Symbol{.name = name});
    return Expr::of(symbol);
  }

  Expr call(const std::string& name) {
    const std::vector<std::string> known = {"min", "max", "ceildiv", "abs", "sqrt"};
    if (std::ranges::count(known, name) == 0)
      throw InputError(text("{}: {}", place_, unknown_name("function", name, known)));
    Expr call = Expr::call(name, {binary(0)});
    while (take(",")) call.operands.push_back(binary(0));
    if (!take(")")) fail("')'");
    return call;
  }

  std::string_view source_;
  std::string_view rest_;
  Symbols& symbols_;
  const std::string& place_;
};

}  // namespace

Expr parse_infix(std::string_view source, Symbols& symbols, const std::string& place) {
  if (source.size() > longest)
    throw InputError(text("{}: an expression has at most {} characters", place, longest));
  return Reader(source, symbols, place).all();
}

}  // namespace crossref::inline opinfo
