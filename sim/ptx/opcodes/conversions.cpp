// The opcode cvt, and the conversions that other opcodes use for half types.
#include <algorithm>
#include <limits>

#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

/// What a rare conversion needs to know, packed into Instruction::mode.
struct Conversion {
  std::uint8_t exponent_bits, fraction_bits;
  Rounding rounding;
  bool is_signed;
};

Format format_of(Type type) {
  return type == f64                       ? Format{11, 52}
         : type == f32                     ? Format{8, 23}
         : type.kind == Type::Kind::bfloat ? Format{8, 7}
                                           : Format{5, 10};
}

u32 conversion_to(Format format, Rounding rounding, bool is_signed = false) {
  return std::bit_cast<u32>(Conversion{static_cast<std::uint8_t>(format.exponent_bits),
                                       static_cast<std::uint8_t>(format.fraction_bits), rounding, is_signed});
}

u64 converted(long double value, Mode mode) {
  const auto to = std::bit_cast<Conversion>(mode.value);
  return rounded_to({to.exponent_bits, to.fraction_bits}, value, to.rounding);
}

Register as_double(Decoder& d, Register value) {
  return value.is_wide ? value : d.apply([](float a) { return double{a}; }, value);
}

/// Rounds a float or a double to any format. The result is in a wide register.
Register rounded_slowly(Decoder& d, Register value, Format format, Rounding rounding) {
  return d.apply_scalar([](double a, Mode mode) { return converted(a, mode); }, as_double(d, value), {}, {},
                        conversion_to(format, rounding));
}

/// Converts a float or a double to a floating-point type, or to one half of a pair.
Register to_float(Decoder& d, Register value, Type type, Rounding rounding) {
  if (type == f64) return as_double(d, value);
  if (type == f32 && !value.is_wide) return value;
  if (rounding == Rounding::nearest && type == f32)
    return d.apply([](double a) { return canonical(static_cast<float>(a)); }, value);
  if (rounding == Rounding::nearest && !value.is_wide) return as_half(d, value, type);
  return d.narrowed(rounded_slowly(d, value, format_of(type), rounding));
}

Register integer_to_float(Decoder& d, Register value, Type from, Type to, Rounding rounding) {
  if (rounding == Rounding::nearest && from == s32 && to == f32)
    return d.apply([](i32 a) { return static_cast<float>(a); }, value);
  const Register wide = d.widened(value, from.is_signed());
  if (rounding == Rounding::nearest && !to.is_half() && (from.is_signed() || !from.is_wide())) {
    return to == f32 ? d.apply([](i64 a) { return static_cast<float>(a); }, wide)
                     : d.apply([](i64 a) { return static_cast<double>(a); }, wide);
  }
  static_assert(std::numeric_limits<long double>::digits >= 64);
  const auto convert = [](u64 a, Mode mode) {
    return converted(
        std::bit_cast<Conversion>(mode.value).is_signed ? static_cast<long double>(static_cast<i64>(a)) : a,
        mode);
  };
  const Register result =
      d.apply_scalar(convert, wide, {}, {}, conversion_to(format_of(to), rounding, from.is_signed()));
  return to == f64 ? result : d.narrowed(result);
}

/// `mode` is the type's width, plus 128 if it is signed.
u64 clamped_to_integer(long double value, u32 mode) {
  const u32 magnitude_bits = (mode & 127) - (mode >> 7);
  const long double most = ~u64{0} >> (64 - magnitude_bits), least = (mode >> 7) != 0 ? -most - 1 : 0;
  value = std::clamp(value, least, most);
  return value < 0 ? static_cast<u64>(static_cast<i64>(value)) : static_cast<u64>(value);
}

u32 integer_mode(Type type) { return type.bits + (type.is_signed() ? 128 : 0); }

Register integer_to_integer(Decoder& d, Register value, Type from, Type to, bool saturates) {
  if (saturates) {
    const auto clamp = [](u64 a, u32 is_signed, Mode mode) {
      return clamped_to_integer(is_signed != 0 ? static_cast<long double>(static_cast<i64>(a)) : a,
                                mode.value);
    };
    value = d.apply_scalar(clamp, d.widened(value, from.is_signed()), d.constant(from.is_signed() ? 1 : 0),
                           {}, integer_mode(to));
  }
  return to.is_wide() ? d.widened(value, from.is_signed()) : d.extended(d.narrowed(value), to);
}

Register float_to_integer(Decoder& d, Register value, Type to, Rounding rounding) {
  if (to == s32 && !value.is_wide && rounding == Rounding::zero) {
    return d.apply(
        [](float a) {
          const i32 inside = static_cast<i32>(a >= -0x1p31F && a < 0x1p31F ? a : a < 0 ? -0x1p31F : 0);
          return a >= 0x1p31F ? std::numeric_limits<i32>::max() : inside;
        },
        value);
  }
  const u64 of_nan = value.is_wide || to.is_wide() ? (to.is_signed() ? ~u64{0} : 1) << (to.bits - 1) : 0;
  const auto convert = [](double a, u64 nan, Mode mode) {
    return std::isnan(a) ? nan
                         : clamped_to_integer(rounded_to_integer(a, static_cast<Rounding>(mode.value >> 8)),
                                              mode.value & 255);
  };
  const Register result = d.apply_scalar(convert, as_double(d, value), d.constant(of_nan, true), {},
                                         static_cast<u32>(rounding) << 8 | integer_mode(to));
  return to.is_wide() ? result : d.narrowed(result);
}

/// Turns an infinity of a half type or of TF32 into the largest finite value.
Register made_finite(Decoder& d, Register bits, Format format) {
  const u32 infinity = ((1U << format.exponent_bits) - 1) << format.fraction_bits;
  const auto limit = [](u32 a, Mode inf) {
    return (a & (inf.value | (inf.value - 1))) == inf.value ? a - 1 : a;
  };
  return d.apply_scalar(limit, bits, {}, {}, infinity);
}

void convert_to_tf32(Decoder& d) {
  constexpr u32 dropped = 0x1fff, infinity = 0x7f800000;
  const int rounding = d.take_one_of({"rna", "rn", "rz"});
  require(rounding >= 0 && d.take_type() == f32);
  if (rounding > 0) d.require_architecture(90);
  Register value = d.source(1, f32);
  if (rounding > 0 && d.take("relu")) value = rectified(d, value);
  const auto round = [](u32 a, u32 added, u32 largest, Mode to_even) {
    const u32 magnitude = a & 0x7fffffffU;
    const u32 rounded = std::min((magnitude + added + (a >> 13 & to_even.value)) & ~dropped, largest);
    return magnitude > infinity ? 0x7fffffffU & ~dropped : rounded | (a & 0x80000000U);
  };
  constexpr u32 added[] = {0x1000, 0xfff, 0};
  d.finish(
      d.apply(round, value, d.constant(added[rounding]),
              d.constant(d.take("satfinite") ? (infinity - 1) & ~dropped : infinity), rounding == 1 ? 1 : 0),
      b32);
}

/// To e4m3x2 or e5m2x2, which always has `.satfinite`, or from one of them.
void convert_float8(Decoder& d, bool is_e4m3) {
  d.require_architecture(89);
  const bool narrows = d.take("satfinite"), rectifies = d.take("relu");
  const Type other = d.take_type();
  require(d.take("rn") && (other == f16x2 || (narrows && other == f32)));
  const Register given = narrows ? d.source(1, other) : widened_float8_pair(d, d.source(1, b16), is_e4m3);
  if (!narrows && !rectifies) return d.finish(given, other);
  std::array<Register, 2> halves;
  for (const int half : {0, 1}) {
    Register value = other.is_pair ? as_single(d, given, other, half, false)
                     : half == 1   ? given
                                   : d.source(2, f32);
    if (rectifies) value = rectified(d, value);
    halves[half] = !narrows  ? as_half(d, value, other)
                   : is_e4m3 ? d.apply([](float a) { return to_float8<3>(a); }, value)
                             : d.apply([](float a) { return to_float8<2>(a); }, value);
  }
  if (!narrows) return d.finish(packed(d, halves[0], halves[1]), other);
  d.finish(d.apply([](u32 low, u32 high) { return low | high << 8; }, halves[0], halves[1]), b16);
}

/// cvt.pack.sat
void convert_and_pack(Decoder& d) {
  const int kind = d.take_one_of({"u16", "u8", "u4", "u2", "s16", "s8", "s4", "s2"});
  require(kind >= 0 && d.take("sat") && d.take_type() == s32);
  const u32 bits = 16 >> kind % 4;
  require(bits == 16 || d.take_type() == b32);
  const auto pack = [](i32 a, i32 b, u32 c, Mode mode) {
    const u32 width = mode.value & 127;
    const auto field = [&](i32 value) { return clamped_to_integer(value, mode.value) & ((1U << width) - 1); };
    return static_cast<u32>((u64{c} << width | field(a)) << width | field(b));
  };
  d.finish(d.apply_scalar(pack, d.source(1, s32), d.source(2, s32),
                          bits == 16 ? Register{} : d.source(3, b32), bits + (kind >= 4 ? 128 : 0)),
           b32);
}

}  // namespace

Register as_single(Decoder& d, Register value, Type type, int half, bool flushes) {
  if (half == 1) value = d.apply([](u32 a) { return a >> 16; }, value);
  if (flushes) value = flushed(d, value, type);
  if (!type.is_half()) return value;
  return type.kind == Type::Kind::bfloat ? d.apply([](u32 a) { return from_bfloat16(a); }, value)
                                         : d.apply([](u32 a) { return from_float16(a); }, value);
}

Register as_half(Decoder& d, Register value, Type type) {
  return type.kind == Type::Kind::bfloat ? d.apply([](float a) { return to_bfloat16(a); }, value)
                                         : d.apply([](float a) { return to_float16(a); }, value);
}

Register widened_float8_pair(Decoder& d, Register pair, bool is_e4m3) {
  if (is_e4m3)
    return d.apply([](u32 a) { return to_float16(from_e4m3(a)) | to_float16(from_e4m3(a >> 8)) << 16; },
                   pair);
  return d.apply([](u32 a) { return to_float16(from_e5m2(a)) | to_float16(from_e5m2(a >> 8)) << 16; }, pair);
}

Register packed(Decoder& d, Register low, Register high) {
  return d.apply([](u32 a, u32 b) { return (a & 0xffff) | b << 16; }, low, high);
}

Register flushed(Decoder& d, Register value, Type type) {
  if (type == f32) return d.apply([](float a) { return flushed(a); }, value);
  const u32 exponent = type.kind == Type::Kind::bfloat ? 0x7f80 : 0x7c00;
  return d.apply([](u32 a, Mode bits) { return (a & bits.value) == 0 ? a & 0x8000 : a; }, value, {}, {},
                 exponent);
}

Register saturated(Decoder& d, Register value) {
  if (value.is_wide) return d.apply_scalar([](double a) { return a > 0 ? std::min(a, 1.0) : 0; }, value);
  return d.apply([](float a) { return a > 0 ? std::min(a, 1.0F) : 0; }, value);
}

Register rectified(Decoder& d, Register value) {
  return d.apply([](float a) { return a <= 0 ? 0 : a; }, value);
}

void decode_conversion(Decoder& d) {
  if (d.take("tf32")) return convert_to_tf32(d);
  if (d.take("pack")) return convert_and_pack(d);
  for (const char* later : {"rs", "e2m", "e3m", "ue8m0", "s2f6"}) {
    if (d.take_prefixed(later)) throw Unsupported("it is for Blackwell");
  }
  if (const int float8 = d.take_one_of({"e4m3x2", "e5m2x2"}); float8 >= 0)
    return convert_float8(d, float8 == 0);
  const int to_whole = d.take_one_of({"rni", "rzi", "rmi", "rpi"});
  const Rounding rounding = d.take_rounding().value_or(Rounding::nearest);
  const bool flushes = d.take("ftz"), saturates = d.take("sat");
  const Type to = d.take_type(), from = d.take_type();
  require(to != pred && from != pred && !from.is_pair && (!to.is_pair || from == f32));
  if (!from.is_float()) {
    const Register value = d.extended(d.source(1, from), from);
    if (!to.is_float()) return d.finish(integer_to_integer(d, value, from, to, saturates), to);
    const Type bit{Type::Kind::unsigned_integer, 1};
    return d.finish(
        saturates ? integer_to_float(d, integer_to_integer(d, value, from, bit, true), s32, to, rounding)
                  : integer_to_float(d, value, from, to, rounding),
        to);
  }
  const auto operand = [&](std::size_t index) {
    return as_single(d, d.source(index, from), from, 0, flushes && from == f32);
  };
  if (!to.is_float()) {
    require(to_whole >= 0);
    return d.finish(float_to_integer(d, operand(1), to, static_cast<Rounding>(to_whole)), to);
  }
  const bool rectifies = from == f32 && d.take("relu"), stays_finite = to.is_half() && d.take("satfinite");
  const auto convert = [&](std::size_t index) {
    Register value = operand(index);
    if (to_whole >= 0) {
      value = d.apply_scalar(
          [](double a, Mode mode) { return rounded_to_integer(a, static_cast<Rounding>(mode.value)); },
          as_double(d, value), {}, {}, to_whole);
      if (from != f64) value = to_float(d, value, f32, Rounding::nearest);
    }
    if (saturates) value = saturated(d, value);
    if (rectifies) value = rectified(d, value);
    value = to_float(d, value, to, rounding);
    if (stays_finite) value = made_finite(d, value, format_of(to));
    return flushes && to == f32 ? flushed(d, value, to) : value;
  };
  const Register first = convert(1);
  d.finish(to.is_pair ? packed(d, convert(2), first) : first, to);
}

}  // namespace crossref::sim::ptx
