#include "sim/ptx/syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace crossref::sim::ptx {
namespace {

Operand whole_number(std::uint64_t value, bool is_unsigned = false) {
  return {.kind = Operand::Kind::integer, .is_unsigned = is_unsigned, .value = value};
}

Operand real_number(double value) {
  return {.kind = Operand::Kind::real, .value = std::bit_cast<std::uint64_t>(value)};
}

template <class T>
std::optional<Operand> compared_constants(T a, std::string_view mark, T b) {
  const std::pair<std::string_view, bool> truths[] = {{"<", a < b},   {">", a > b},   {"<=", a <= b},
                                                      {">=", a >= b}, {"==", a == b}, {"!=", a != b}};
  for (const auto& [known, truth] : truths) {
    if (mark == known) return whole_number(truth ? 1 : 0);
  }
  return std::nullopt;
}

std::optional<Operand> evaluated_reals(double a, std::string_view mark, double b) {
  if (mark == "+") return real_number(a + b);
  if (mark == "-") return real_number(a - b);
  if (mark == "*") return real_number(a * b);
  return mark == "/" ? real_number(a / b) : compared_constants(a, mark, b);
}

std::optional<Operand> evaluated_integers(const Operand& left, std::string_view mark, const Operand& right) {
  const std::uint64_t a = left.value, b = right.value;
  const auto signed_a = static_cast<std::int64_t>(a), signed_b = static_cast<std::int64_t>(b);
  const bool is_unsigned = left.is_unsigned || right.is_unsigned;
  if (mark == "/" || mark == "%") {
    if (b == 0) return std::nullopt;
    if (mark == "%" || is_unsigned) return whole_number(mark == "%" ? a % b : a / b, mark == "/");
    return whole_number(signed_b == -1 ? 0 - a : signed_a / signed_b);
  }
  if (mark == "<<" || mark == ">>") {
    if (b >= 64) return std::nullopt;
    return whole_number(mark == "<<" ? a << b : left.is_unsigned ? a >> b : signed_a >> b, left.is_unsigned);
  }
  if (mark == "&&") return whole_number(a != 0 && b != 0 ? 1 : 0);
  if (mark == "||") return whole_number(a != 0 || b != 0 ? 1 : 0);
  const std::pair<std::string_view, std::uint64_t> results[] = {{"+", a + b}, {"-", a - b}, {"*", a * b},
                                                                {"&", a & b}, {"|", a | b}, {"^", a ^ b}};
  for (const auto& [known, result] : results) {
    if (mark == known) return whole_number(result, is_unsigned);
  }
  return is_unsigned ? compared_constants(a, mark, b) : compared_constants(signed_a, mark, signed_b);
}

}  // namespace

std::optional<Operand> number_in(std::string_view text) {
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  const int base = prefix == 'x' || prefix == 'f' || prefix == 'd' ? 16
                   : prefix == 'b'                                 ? 2
                   : text.starts_with('0')                         ? 8
                                                                   : 10;
  const auto is_whole = [&](std::from_chars_result read) {
    return read.ec == std::errc() && read.ptr == text.data() + text.size();
  };
  if (base != 16 && text.find_first_of(".eE") != std::string_view::npos) {
    double real = 0;
    if (!is_whole(std::from_chars(text.data(), text.data() + text.size(), real))) return std::nullopt;
    return real_number(real);
  }
  Operand result = whole_number(0, text.ends_with('U'));
  if (result.is_unsigned) text.remove_suffix(1);
  if (base == 16 || base == 2) text.remove_prefix(2);
  if (!is_whole(std::from_chars(text.data(), text.data() + text.size(), result.value, base)))
    return std::nullopt;
  result.is_unsigned |= result.value >> 63 != 0;
  if (prefix == 'f' || prefix == 'd')
    result.kind = prefix == 'f' ? Operand::Kind::single : Operand::Kind::real;
  return result;
}

int precedence_of(std::string_view mark) {
  if (mark.empty() || std::string_view("|&^=!<>+-*/%").find(mark[0]) == std::string_view::npos) return 0;
  constexpr std::pair<std::string_view, int> levels[] = {
      {"||", 1}, {"&&", 2}, {"|", 3},  {"^", 4},  {"&", 5}, {"==", 6}, {"!=", 6}, {"<", 7},  {">", 7},
      {"<=", 7}, {">=", 7}, {"<<", 8}, {">>", 8}, {"+", 9}, {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};
  const auto* found = std::ranges::find(levels, mark, &std::pair<std::string_view, int>::first);
  return found == std::end(levels) ? 0 : found->second;
}

std::optional<Operand> evaluated(const Operand& left, std::string_view mark, const Operand& right) {
  using enum Operand::Kind;
  if (left.kind == real && right.kind == real)
    return evaluated_reals(std::bit_cast<double>(left.value), mark, std::bit_cast<double>(right.value));
  if (right.kind != integer) return std::nullopt;
  if (left.kind == integer) return evaluated_integers(left, mark, right);
  if (left.kind != name || left.is_element || (mark != "+" && mark != "-")) return std::nullopt;
  Operand moved = left;
  moved.value += mark == "+" ? right.value : 0 - right.value;
  return moved;
}

std::optional<Type> type_named(std::string_view word) {
  using enum Type::Kind;
  static const std::unordered_map<std::string_view, Type> types = {{"b8", {untyped, 8}},
                                                                   {"b16", b16},
                                                                   {"b32", b32},
                                                                   {"b64", b64},
                                                                   {"u8", {unsigned_integer, 8}},
                                                                   {"u16", {unsigned_integer, 16}},
                                                                   {"u32", {unsigned_integer, 32}},
                                                                   {"u64", {unsigned_integer, 64}},
                                                                   {"s8", {signed_integer, 8}},
                                                                   {"s16", {signed_integer, 16}},
                                                                   {"s32", s32},
                                                                   {"s64", {signed_integer, 64}},
                                                                   {"f16", {real, 16}},
                                                                   {"f16x2", f16x2},
                                                                   {"bf16", {bfloat, 16}},
                                                                   {"bf16x2", {bfloat, 32, true}},
                                                                   {"f32", f32},
                                                                   {"f64", f64},
                                                                   {"pred", pred}};
  const auto found = types.find(word);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t Operand::bits_as(Type type) const {
  if (type == pred) return value != 0 ? 1 : 0;
  if (type == b32 && kind == Kind::real) type = f32;
  if (type != f32 && type != f64) return value;
  if (kind == (type == f32 ? Kind::single : Kind::real)) return value;
  const double number = kind == Kind::single ? std::bit_cast<float>(static_cast<std::uint32_t>(value))
                        : kind == Kind::real ? std::bit_cast<double>(value)
                                             : static_cast<double>(static_cast<std::int64_t>(value));
  return type == f32 ? std::bit_cast<std::uint32_t>(static_cast<float>(number))
                     : std::bit_cast<std::uint64_t>(number);
}

}  // namespace crossref::sim::ptx
