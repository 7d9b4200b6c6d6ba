// Integer arithmetic, logic and bit fields. Types of 16 bits are extended to 32 where their upper bits
// matter.
#include <algorithm>
#include <limits>

#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Applies an expression of a, b and c at the width of the first register.
#define BY_WIDTH(expression, first, ...)                                                                  \
  ((first).is_wide                                                                                        \
       ? d.apply([](u64 a, [[maybe_unused]] u64 b, [[maybe_unused]] u64 c) -> u64 { return expression; }, \
                 first __VA_OPT__(, ) __VA_ARGS__)                                                        \
       : d.apply([](u32 a, [[maybe_unused]] u32 b, [[maybe_unused]] u32 c) -> u32 { return expression; }, \
                 first __VA_OPT__(, ) __VA_ARGS__))

/// Applies an expression of a and b, which have the C++ type T that matches `type`.
#define BY_TYPE(apply, expression)                                                                     \
  (type.is_wide() ? (type.is_signed() ? d.apply([](i64 a, i64 b) -> i64 { return expression; }, x, y)  \
                                      : d.apply([](u64 a, u64 b) -> u64 { return expression; }, x, y)) \
                  : (type.is_signed() ? d.apply([](i32 a, i32 b) -> i32 { return expression; }, x, y)  \
                                      : d.apply([](u32 a, u32 b) -> u32 { return expression; }, x, y)))
// NOLINTEND(bugprone-macro-parentheses)

__extension__ using i128 = __int128;
__extension__ using u128 = unsigned __int128;

Register whole(Decoder& d, std::size_t index, Type type) { return d.extended(d.source(index, type), type); }
Register sum(Decoder& d, Register x, Register y) { return BY_WIDTH(a + b, x, y); }

Register saturating_sum(Decoder& d, Register x, Register y, bool subtracts) {
  const auto add = [](i32 a, i32 b, Mode negates) {
    using Limits = std::numeric_limits<i32>;
    return static_cast<i32>(
        std::clamp<i64>(negates.value != 0 ? i64{a} - b : i64{a} + b, Limits::min(), Limits::max()));
  };
  return d.apply_scalar(add, x, y, {}, subtracts ? 1 : 0);
}

/// x + y or x - y, with the carry flag as the opcode and `.cc` say.
Register with_carry(Decoder& d, Register x, Register y, bool subtracts, bool takes_carry, bool gives_carry) {
  const Register in = takes_carry ? d.carry() : Register{};
  const u32 mode = subtracts ? 1 : 0;
  const auto result = []<class T>() {
    return [](T a, T b, u32 c, Mode minus) -> T { return minus.value != 0 ? a - b - c : a + b + c; };
  };
  const auto carry = []<class T>() {
    return [](T a, T b, u32 c, Mode minus) {
      return (minus.value != 0 ? u128{a} - b - c : u128{a} + b + c) >> sizeof(T) * 8 != 0;
    };
  };
  const Register value = x.is_wide ? d.apply_scalar(result.operator()<u64>(), x, y, in, mode)
                                   : d.apply_scalar(result.operator()<u32>(), x, y, in, mode);
  if (gives_carry) {
    d.copy(d.carry(), x.is_wide ? d.apply_scalar(carry.operator()<u64>(), x, y, in, mode)
                                : d.apply_scalar(carry.operator()<u32>(), x, y, in, mode));
  }
  return value;
}

/// The type of each half, if the statement has .u16x2 or .s16x2.
std::optional<Type> take_integer_pair(Decoder& d) {
  const int found = d.take_one_of({"u16x2", "s16x2"});
  if (found < 0) return std::nullopt;
  d.require_architecture(90);
  return Type{found == 0 ? Type::Kind::unsigned_integer : Type::Kind::signed_integer, 16};
}

void add_or_subtract(Decoder& d) {
  if (d.opcode() == "add" && take_integer_pair(d)) {
    const auto add = [](u32 a, u32 b) { return ((a + b) & 0xffff) | ((a & 0xffff0000) + (b & 0xffff0000)); };
    return d.finish(d.apply(add, d.source(1, b32), d.source(2, b32)), b32);
  }
  const bool subtracts = d.opcode().starts_with("sub"), takes_carry = d.opcode().ends_with('c'),
             gives_carry = d.take("cc");
  const Type type = d.take_type();
  const Register x = d.source(1, type), y = d.source(2, type);
  if (takes_carry || gives_carry)
    return d.finish(with_carry(d, x, y, subtracts, takes_carry, gives_carry), type);
  if (type == s32 && d.take("sat")) return d.finish(saturating_sum(d, x, y, subtracts), type);
  d.finish(subtracts ? BY_WIDTH(a - b, x, y) : sum(d, x, y), type);
}

Register high_product(Decoder& d, Register x, Register y, Type type) {
  if (type.bits == 16) return d.apply_scalar([](u32 a, u32 b) { return a * b >> 16; }, x, y);
  if (type.is_wide() && type.is_signed())
    return d.apply_scalar([](i64 a, i64 b) { return static_cast<i64>(i128{a} * b >> 64); }, x, y);
  if (type.is_wide())
    return d.apply_scalar([](u64 a, u64 b) { return static_cast<u64>(u128{a} * b >> 64); }, x, y);
  if (type.is_signed()) return d.apply([](i32 a, i32 b) { return static_cast<i32>(i64{a} * b >> 32); }, x, y);
  return d.apply([](u32 a, u32 b) { return static_cast<u32>(u64{a} * b >> 32); }, x, y);
}

/// mul, mad, madc, mul24 and mad24.
void multiply_integers(Decoder& d) {
  enum Part : std::uint8_t { low, high, wide };
  const int part = d.take_one_of({"lo", "hi", "wide"});
  const bool adds = d.opcode().starts_with("mad"), takes_carry = d.opcode() == "madc",
             gives_carry = adds && d.take("cc");
  const Type type = d.take_type(), result{type.kind, type.bits * (part == wide ? 2 : 1)};
  require(part >= 0 && result.bits <= 64);
  Register x = d.source(1, type), y = d.source(2, type), product;
  if (part != low) std::tie(x, y) = std::pair(d.extended(x, type), d.extended(y, type));
  const Register addend = adds ? d.source(3, result) : Register{};
  if (d.opcode().ends_with("24")) {
    require(result.bits == 32);
    const Type narrow{type.kind, 24};
    product =
        d.apply_scalar([](i32 a, i32 b, Mode shift) { return static_cast<u32>(i64{a} * b >> shift.value); },
                       d.extended(x, narrow), d.extended(y, narrow), {}, part == high ? 16 : 0);
  } else if (part == high) {
    product = high_product(d, x, y, type);
  } else if (part == wide && result.is_wide()) {
    product = type.is_signed() ? d.apply([](i32 a, i32 b) { return i64{a} * b; }, x, y)
                               : d.apply([](u32 a, u32 b) { return u64{a} * b; }, x, y);
  } else if (takes_carry || gives_carry) {
    product = BY_WIDTH(a * b + c, x, y);
  } else {
    return d.finish(BY_WIDTH(a * b + c, x, y, addend), result);
  }
  if (takes_carry || gives_carry)
    return d.finish(with_carry(d, product, addend, false, takes_carry, gives_carry), result);
  if (adds && part == high && type == s32 && d.take("sat"))
    return d.finish(saturating_sum(d, product, addend, false), result);
  d.finish(adds ? sum(d, product, addend) : product, result);
}

// PTX leaves the result of a division by zero open.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - static_cast<u64>(a));
  return a / b;
}

void divide_integers(Decoder& d) {
  const Type type = d.take_type();
  const Register x = whole(d, 1, type), y = whole(d, 2, type);
  const Register times = BY_TYPE(apply_scalar, quotient(a, b));
  d.finish(d.opcode() == "div" ? times : BY_WIDTH(a - b * c, x, y, times), type);
}

Register extreme(Decoder& d, Register x, Register y, Type type, bool is_least) {
  return is_least ? BY_TYPE(apply, std::min(a, b)) : BY_TYPE(apply, std::max(a, b));
}

void integer_extreme(Decoder& d) {
  const std::optional<Type> half = take_integer_pair(d);
  const Type type = half ? *half : d.take_type();
  const bool rectifies = type.is_signed() && d.take("relu");
  if (rectifies) d.require_architecture(90);
  const auto choose = [&](Register x, Register y) {
    const Register chosen = extreme(d, d.extended(x, type), d.extended(y, type), type, d.opcode() == "min");
    return rectifies ? extreme(d, chosen, {}, type, false) : chosen;
  };
  const Register x = d.source(1, half ? b32 : type), y = d.source(2, half ? b32 : type), low = choose(x, y);
  if (!half) return d.finish(low, type);
  const auto upper = [&](Register pair) { return d.apply([](u32 a) { return a >> 16; }, pair); };
  d.finish(packed(d, low, choose(upper(x), upper(y))), b32);
}

void absolute_difference(Decoder& d) {
  const Type type = d.take_type();
  const Register x = whole(d, 1, type), y = whole(d, 2, type);
  const Register most = extreme(d, x, y, type, false), least = extreme(d, x, y, type, true),
                 addend = d.source(3, type);
  d.finish(BY_WIDTH(a - b + c, most, least, addend), type);
}

void integer_sign(Decoder& d) {
  const Type type = d.take_type();
  const Register x = whole(d, 1, type), negative = BY_WIDTH(0 - a, x);
  d.finish(d.opcode() == "neg" ? negative : extreme(d, x, negative, type, false), type);
}

void logic(Decoder& d) {
  const Type type = d.take_type();
  const Register x = d.source(1, type), y = d.source(2, type);
  d.finish(d.opcode() == "and"  ? BY_WIDTH(a & b, x, y)
           : d.opcode() == "or" ? BY_WIDTH(a | b, x, y)
                                : BY_WIDTH(a ^ b, x, y),
           type);
}

void logical_not(Decoder& d) {
  const Type type = d.take_type();
  const Register x = whole(d, 1, type);
  d.finish(d.opcode() == "cnot" || type == pred ? BY_WIDTH(a == 0, x) : BY_WIDTH(~a, x), type);
}

void look_up_logic(Decoder& d) {
  require(d.take_type() == b32 && d.operand(4).kind == Operand::Kind::integer);
  const auto look_up = [](u32 a, u32 b, u32 c, Mode table) {
    const auto row = [&](int index) { return 0 - (table.value >> index & 1); };
    const auto choose = [](u32 by, u32 if_set, u32 if_clear) { return (by & if_set) | (~by & if_clear); };
    return choose(a, choose(b, choose(c, row(7), row(6)), choose(c, row(5), row(4))),
                  choose(b, choose(c, row(3), row(2)), choose(c, row(1), row(0))));
  };
  const Register result =
      d.apply(look_up, d.source(1, b32), d.source(2, b32), d.source(3, b32), d.operand(4).value);
  const int combination = d.take_one_of({"and", "or"});
  if (combination < 0) return d.finish(result, b32);
  const std::vector<Operand>& targets = d.operand(0).items;
  require(targets.size() == 2);
  const auto combine = [](u32 a, u32 b, Mode is_or) {
    return is_or.value != 0 ? a != 0 || b != 0 : a != 0 && b != 0;
  };
  d.assign(targets[1], d.apply_scalar(combine, result, d.source(5, pred), {}, combination), pred);
  d.assign(targets[0], result, b32);
}

/// A count of the type's width or more shifts every bit out.
void shift(Decoder& d) {
  const Type type = d.take_type();
  const bool is_left = d.opcode() == "shl";
  const Register x = is_left ? d.source(1, type) : whole(d, 1, type), n = d.source(2, b32);
  const auto shifted = [&]<class T>() {
    using Signed = std::make_signed_t<T>;
    constexpr u32 last = sizeof(T) * 8 - 1;
    if (is_left)
      return d.apply([](T a, u32 b) -> T { return (a << T{b & last}) & (0 - T{b <= last}); }, x, n);
    if (type.is_signed())
      return d.apply(
          [](Signed a, u32 b) -> Signed { return a >> Signed{static_cast<i32>(b < last ? b : last)}; }, x, n);
    return d.apply([](T a, u32 b) -> T { return (a >> T{b & last}) & (0 - T{b <= last}); }, x, n);
  };
  d.finish(type.is_wide() ? shifted.operator()<u64>() : shifted.operator()<u32>(), type);
}

/// The count of an instruction that has `.wrap` or `.clamp`.
Register limited_count(Decoder& d, Register count, int mode) {
  require(mode >= 0);
  return d.apply([](u32 n, Mode clamps) { return clamps.value != 0 ? std::min(n, 32U) : n & 31; }, count, {},
                 {}, mode);
}

void funnel_shift(Decoder& d) {
  const int direction = d.take_one_of({"l", "r"});
  require(direction >= 0 && d.take_type() == b32);
  const Register count = limited_count(d, d.source(3, b32), d.take_one_of({"wrap", "clamp"}));
  const auto funnel = [](u32 low, u32 high, u32 n, Mode is_right) {
    return static_cast<u32>((u64{high} << 32 | low) >> (is_right.value != 0 ? n : 32 - n));
  };
  d.finish(d.apply(funnel, d.source(1, b32), d.source(2, b32), count, direction), b32);
}

constexpr u64 low_bits(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

void count_bits(Decoder& d) {
  const Type type = d.take_type();
  const Register x = d.widened(d.source(1, type), false);
  d.finish(
      d.opcode() == "popc"
          ? d.apply_scalar([](u64 a) { return std::popcount(a); }, x)
          : d.apply_scalar([](u64 a, Mode bits) { return bits.value - static_cast<u32>(std::bit_width(a)); },
                           x, {}, {}, type.bits),
      b32);
}

void find_bit(Decoder& d) {
  const bool gives_shift = d.take("shiftamt");
  const Type type = d.take_type();
  Register x = d.widened(d.source(1, type), type.is_signed());
  if (type.is_signed()) x = d.apply_scalar([](i64 a) { return a < 0 ? ~a : a; }, x);
  const auto find = [](u64 a, Mode bits) {
    const auto width = static_cast<u32>(std::bit_width(a));
    return a == 0 || bits.value == 0 ? width - 1 : bits.value - width;
  };
  d.finish(d.apply_scalar(find, x, {}, {}, gives_shift ? type.bits : 0), b32);
}

void find_nth_bit(Decoder& d) {
  require(d.take_type() == b32);
  const auto find = [](u32 mask, u32 base, i32 offset) {
    if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : ~0U;
    i64 left = std::abs(i64{offset});
    for (u32 at = base; at < 32; offset > 0 ? ++at : --at) {
      if ((mask >> at & 1) != 0 && --left == 0) return at;
    }
    return ~0U;
  };
  d.finish(d.apply_scalar(find, d.source(1, b32), d.source(2, b32), d.source(3, b32)), b32);
}

/// Gives a result that was computed in 64 bits the width of the type.
Register fitted(Decoder& d, Register value, Type type) { return type.is_wide() ? value : d.narrowed(value); }

void reverse_bits(Decoder& d) {
  const Type type = d.take_type();
  const auto reverse = [](u64 a, Mode bits) {
    u64 result = 0;
    for (u32 i = 0; i < bits.value; ++i) result = result << 1 | (a >> i & 1);
    return result;
  };
  d.finish(fitted(d, d.apply_scalar(reverse, d.widened(d.source(1, type), false), {}, {}, type.bits), type),
           type);
}

void extract_field(Decoder& d) {
  const Type type = d.take_type();
  const Register x = d.source(1, type), position = d.source(2, b32), length = d.source(3, b32);
  if (!type.is_wide() && !type.is_signed()) {
    const auto extract = [](u32 a, u32 from, u32 count) {
      return static_cast<u32>(u64{a} >> u64{std::min(from & 255, 32U)} &
                              ~(~u64{0} << u64{std::min(count & 255, 32U)}));
    };
    return d.finish(d.apply(extract, x, position, length), type);
  }
  const auto extract = [](u64 a, u32 from, u32 count, Mode is_signed) -> u64 {
    const i128 value = is_signed.value != 0 ? i128{static_cast<i64>(a)} : i128{a};
    const auto moved = static_cast<u64>(value >> std::min(from & 255, 64U));
    const u32 bits = std::min(count & 255, 64U);
    const bool is_negative = is_signed.value != 0 && bits != 0 && (moved >> (bits - 1) & 1) != 0;
    return is_negative ? moved | ~low_bits(bits) : moved & low_bits(bits);
  };
  d.finish(fitted(d,
                  d.apply_scalar(extract, d.widened(x, type.is_signed()), position, length,
                                 type.is_signed() ? 1 : 0),
                  type),
           type);
}

void insert_field(Decoder& d) {
  const Type type = d.take_type();
  const Register field = d.apply_scalar([](u32 from, u32 count) { return (from & 255) << 8 | (count & 255); },
                                        d.source(3, b32), d.source(4, b32));
  const auto insert = [](u64 a, u64 b, u32 place) {
    const u32 from = place >> 8;
    return from >= 64 ? b : b ^ ((b ^ a << from) & low_bits(place & 255) << from);
  };
  d.finish(fitted(d,
                  d.apply_scalar(insert, d.widened(d.source(1, type), false),
                                 d.widened(d.source(2, type), false), field),
                  type),
           type);
}

void extend_field(Decoder& d) {
  const Register count = limited_count(d, d.source(2, b32), d.take_one_of({"wrap", "clamp"}));
  const Type type = d.take_type();
  const auto extend = [](u32 a, u32 n, Mode is_signed) {
    const bool is_negative = is_signed.value != 0 && n != 0 && (a >> (n - 1) & 1) != 0;
    return static_cast<u32>(is_negative ? a | ~low_bits(n) : a & low_bits(n));
  };
  d.finish(d.apply_scalar(extend, d.source(1, b32), count, {}, type.is_signed() ? 1 : 0), b32);
}

void make_mask(Decoder& d) {
  const int mode = d.take_one_of({"wrap", "clamp"});
  require(d.take_type() == b32);
  const Register from = limited_count(d, d.source(1, b32), mode),
                 count = limited_count(d, d.source(2, b32), mode);
  d.finish(d.apply_scalar([](u32 a, u32 b) { return static_cast<u32>(low_bits(b) << a); }, from, count), b32);
}

void permute_bytes(Decoder& d) {
  require(d.take_type() == b32);
  Register selector = d.source(3, b32);
  if (const int mode = d.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0) {
    const auto selector_of = [](u32 c, Mode named) -> u32 {
      constexpr u32 selectors[6][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                       {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                       {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
      return selectors[named.value][c & 3];
    };
    selector = d.apply_scalar(selector_of, selector, {}, {}, mode);
  }
  const auto permute = [](u32 a, u32 b, u32 c) {
    const auto byte = [&](u32 choice) {
      const u32 value = ((choice & 4) != 0 ? b : a) >> (choice & 3) * 8 & 255;
      return (choice & 8) != 0 ? (value >> 7) * 255 : value;
    };
    return byte(c) | byte(c >> 4) << 8 | byte(c >> 8) << 16 | byte(c >> 12) << 24;
  };
  d.finish(d.apply(permute, d.source(1, b32), d.source(2, b32), selector), b32);
}

/// dp4a and dp2a.
void dot_product(Decoder& d) {
  enum Setting : std::uint8_t { a_is_signed = 1, b_is_signed = 2, has_halves = 4, takes_high = 8 };
  u32 mode = d.opcode() == "dp2a" ? has_halves : 0;
  if (mode != 0 && !d.take("lo")) mode |= (require(d.take("hi")), takes_high);
  if (d.take_type().is_signed()) mode |= a_is_signed;
  if (d.take_type().is_signed()) mode |= b_is_signed;
  const auto dot = [](u32 a, u32 b, u32 c, Mode settings) {
    const auto part = [](u32 value, u32 index, u32 bits, bool is_signed) {
      const u32 top = value << (32 - (index + 1) * bits);
      return is_signed ? static_cast<u32>(static_cast<i32>(top) >> (32 - bits)) : top >> (32 - bits);
    };
    const u32 bits = (settings.value & has_halves) != 0 ? 16 : 8,
              first = (settings.value & takes_high) != 0 ? 2 : 0;
    for (u32 i = 0; i < 32 / bits; ++i)
      c += part(a, i, bits, (settings.value & a_is_signed) != 0) *
           part(b, first + i, 8, (settings.value & b_is_signed) != 0);
    return c;
  };
  d.finish(d.apply_scalar(dot, d.source(1, b32), d.source(2, b32), d.source(3, b32), mode), b32);
}

#undef BY_TYPE
#undef BY_WIDTH

}  // namespace

const Opcodes& integer_opcodes() {
  static const Opcodes opcodes = {{"add", add_or_subtract},
                                  {"addc", add_or_subtract},
                                  {"sub", add_or_subtract},
                                  {"subc", add_or_subtract},
                                  {"mul", multiply_integers},
                                  {"mad", multiply_integers},
                                  {"madc", multiply_integers},
                                  {"mul24", multiply_integers},
                                  {"mad24", multiply_integers},
                                  {"div", divide_integers},
                                  {"rem", divide_integers},
                                  {"min", integer_extreme},
                                  {"max", integer_extreme},
                                  {"sad", absolute_difference},
                                  {"abs", integer_sign},
                                  {"neg", integer_sign},
                                  {"and", logic},
                                  {"or", logic},
                                  {"xor", logic},
                                  {"not", logical_not},
                                  {"cnot", logical_not},
                                  {"lop3", look_up_logic},
                                  {"shl", shift},
                                  {"shr", shift},
                                  {"shf", funnel_shift},
                                  {"popc", count_bits},
                                  {"clz", count_bits},
                                  {"bfind", find_bit},
                                  {"fns", find_nth_bit},
                                  {"brev", reverse_bits},
                                  {"bfe", extract_field},
                                  {"bfi", insert_field},
                                  {"szext", extend_field},
                                  {"bmsk", make_mask},
                                  {"prmt", permute_bytes},
                                  {"dp4a", dot_product},
                                  {"dp2a", dot_product}};
  return opcodes;
}

}  // namespace crossref::sim::ptx
