#include "sim/ptx/syntax.h"

#include <bit>

namespace crossref::sim::ptx {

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
                                                                   {"f16x2", {real, 32, true}},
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
  if (type != f32 && type != f64) return value;
  if (kind == (type == f32 ? Kind::single : Kind::real)) return value;
  const double number = kind == Kind::single ? std::bit_cast<float>(static_cast<std::uint32_t>(value))
                        : kind == Kind::real ? std::bit_cast<double>(value)
                                             : static_cast<double>(static_cast<std::int64_t>(value));
  return type == f32 ? std::bit_cast<std::uint32_t>(static_cast<float>(number))
                     : std::bit_cast<std::uint64_t>(number);
}

}  // namespace crossref::sim::ptx
