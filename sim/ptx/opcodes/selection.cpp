// Moves, comparisons and selections, which take any type.
#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

/// `{a, b}` or `{a, b, c, d}` as one value, with the first in the lowest bits.
void pack_vector(Decoder& d, const std::vector<Operand>& items, Type type) {
  const Type part{Type::Kind::untyped, type.bits / static_cast<int>(items.size())};
  std::vector<Register> parts;
  parts.reserve(items.size());
  for (const Operand& item : items) parts.push_back(d.source(item, part));
  for (int bits = part.bits; parts.size() > 1; bits *= 2) {
    for (std::size_t i = 0; i < parts.size() / 2; ++i) {
      const Register low = parts[2 * i], high = parts[2 * i + 1];
      parts[i] = bits == 32   ? d.apply([](u32 a, u32 b) { return u64{b} << 32 | a; }, low, high)
                 : bits == 16 ? packed(d, low, high)
                              : d.apply([](u32 a, u32 b) { return (a & 0xff) | b << 8; }, low, high);
    }
    parts.resize(parts.size() / 2);
  }
  d.finish(parts[0], type);
}

void unpack_vector(Decoder& d, const std::vector<Operand>& items, Type type) {
  const Type part{Type::Kind::untyped, type.bits / static_cast<int>(items.size())};
  const Register whole = d.source(1, type);
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items[i].name == "_") continue;
    const u32 shift = i * part.bits;
    d.assign(items[i],
             whole.is_wide
                 ? d.apply([](u64 a, Mode n) { return static_cast<u32>(a >> n.value); }, whole, {}, {}, shift)
             : shift == 0 ? whole
                          : d.apply([](u32 a, Mode n) { return a >> n.value; }, whole, {}, {}, shift),
             part);
  }
}

void move(Decoder& d) {
  const bool is_quad = d.take("b128");
  const Type type = is_quad ? b64 : d.take_type();
  const std::vector<Operand> to = d.elements(d.operand(0)), from = d.elements(d.operand(1));
  if (const std::size_t count = is_quad || d.take("v2") ? 2 : d.take("v4") ? 4 : 0; count != 0) {
    require(to.size() == count && from.size() == count);
    // The two vectors may share registers.
    std::array<Register, 4> values;
    for (std::size_t i = 0; i < count; ++i) {
      const Register value = d.source(from[i], type);
      values[i] = d.scratch(value.is_wide);
      d.copy(values[i], value);
    }
    for (std::size_t i = 0; i < count; ++i) d.assign(to[i], values[i], type);
    return;
  }
  const auto are_parts = [&](const std::vector<Operand>& items) {
    return (items.size() == 2 || items.size() == 4) && type.bits / items.size() >= 8;
  };
  if (are_parts(from)) return pack_vector(d, from, type);
  if (are_parts(to)) return unpack_vector(d, to, type);
  d.finish(d.source(1, type), type);
}

enum Relation : std::uint8_t { less = 1, equal = 2, greater = 4, unordered = 8 };

/// The relations for which the statement's comparison is true.
u32 take_comparison(Decoder& d) {
  constexpr u32 relations[] = {equal, less | greater, less, less | equal, greater, greater | equal};
  if (const int found = d.take_one_of({"eq", "ne", "lt", "le", "gt", "ge"}); found >= 0)
    return relations[found];
  if (const int found = d.take_one_of({"lo", "ls", "hi", "hs"}); found >= 0) return relations[found + 2];
  if (const int found = d.take_one_of({"equ", "neu", "ltu", "leu", "gtu", "geu"}); found >= 0)
    return relations[found] | unordered;
  if (d.take("nan")) return unordered;
  require(d.take("num"));
  return less | equal | greater;
}

template <class T>
Register compare_as(Decoder& d, Register x, Register y, u32 relations) {
  return d.apply(
      [](T a, T b, Mode wanted) -> u32 {
        const auto has = [&](Relation relation) -> Bits<T> { return (wanted.value & relation) != 0 ? 1 : 0; };
        return a < b ? has(less) : a == b ? has(equal) : a > b ? has(greater) : has(unordered);
      },
      x, y, {}, relations);
}

Register compare(Decoder& d, Register x, Register y, Type type, u32 relations, int half, bool flushes) {
  if (type.is_float()) {
    if (type == f64) return compare_as<double>(d, x, y, relations);
    return compare_as<float>(d, as_single(d, x, type, half, flushes), as_single(d, y, type, half, flushes),
                             relations);
  }
  x = d.extended(x, type);
  y = d.extended(y, type);
  if (type.is_wide())
    return type.is_signed() ? compare_as<i64>(d, x, y, relations) : compare_as<u64>(d, x, y, relations);
  return type.is_signed() ? compare_as<i32>(d, x, y, relations) : compare_as<u32>(d, x, y, relations);
}

Register selected(Decoder& d, Register x, Register y, Register condition) {
  return x.is_wide ? d.apply([](u64 a, u64 b, u32 c) { return c != 0 ? a : b; }, x, y, condition)
                   : d.apply([](u32 a, u32 b, u32 c) { return c != 0 ? a : b; }, x, y, condition);
}

/// The value that `set` gives for true, or for one half of a pair.
u32 truth_of(Type type) {
  return type == f32                       ? 0x3f800000
         : !type.is_float()                ? ~0U
         : type.kind == Type::Kind::bfloat ? 0x3f80
                                           : 0x3c00;
}

/// setp and set.
void comparison(Decoder& d) {
  const u32 relations = take_comparison(d);
  const int combination = d.take_one_of({"and", "or", "xor"});
  const bool flushes = d.take("ftz");
  const Type result = d.opcode() == "set" ? d.take_type() : pred, type = d.take_type();
  const Register x = d.source(1, type), y = d.source(2, type);
  for (const std::size_t index : {1, 2}) d.note_compared(d.operand(index));
  const auto outcome = [&](u32 wanted, int half) {
    const Register holds = compare(d, x, y, type, wanted, half, flushes);
    if (combination < 0) return holds;
    const auto combine = [](u32 a, u32 b, Mode how) {
      return how.value == 0 ? a & b : how.value == 1 ? a | b : a ^ b;
    };
    return d.apply(combine, holds, d.source(3, pred), {}, combination);
  };
  const Register first = outcome(relations, 0);
  if (result != pred) {
    require(!result.is_wide());
    const auto number = [&](Register holds) { return selected(d, d.constant(truth_of(result)), {}, holds); };
    return d.finish(type.is_pair ? packed(d, number(first), number(outcome(relations, 1))) : number(first),
                    result);
  }
  const Operand& target = d.operand(0);
  if (target.items.size() != 2) return d.finish(first, pred);
  const Register second = type.is_pair ? outcome(relations, 1) : outcome(~relations, 0);
  d.assign(target.items[0], first, pred);
  d.assign(target.items[1], second, pred);
}

/// selp and slct.
void select(Decoder& d) {
  const Type type = d.take_type(), tested = d.opcode() == "selp" ? pred : d.take_type();
  Register condition = d.source(3, tested);
  if (tested != pred) condition = compare(d, condition, {}, tested, greater | equal, 0, d.take("ftz"));
  d.finish(selected(d, d.source(1, type), d.source(2, type), condition), type);
}

}  // namespace

const Opcodes& selection_opcodes() {
  static const Opcodes opcodes = {{"mov", move},       {"cvt", decode_conversion}, {"setp", comparison},
                                  {"set", comparison}, {"selp", select},           {"slct", select}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
