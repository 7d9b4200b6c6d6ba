// The video instructions, which work on a register's bytes or halves. Each part is extended to 64 bits, so
// that no step overflows.
#include <algorithm>

#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

/// Some bits of a register, or of a pair of them. It fits Instruction::mode.
struct Part {
  std::uint8_t first{}, bits{}, is_signed{}, unused{};
};

u32 mode_of_part(int first, int bits, bool is_signed) {
  return std::bit_cast<u32>(
      Part{static_cast<std::uint8_t>(first), static_cast<std::uint8_t>(bits), is_signed});
}

i64 part_value(u64 value, Part part) {
  const u64 top = value << (64 - part.first - part.bits);
  return part.is_signed != 0 ? static_cast<i64>(top) >> (64 - part.bits)
                             : static_cast<i64>(top >> (64 - part.bits));
}

Register read_part(Decoder& d, Register low, Register high, u32 part) {
  const auto read = [](u32 a, u32 b, Mode mode) {
    return part_value(u64{b} << 32 | a, std::bit_cast<Part>(mode.value));
  };
  return d.apply_scalar(read, low, high, {}, part);
}

Register write_part(Decoder& d, Register value, Register rest, u32 part) {
  const auto write = [](u64 a, u32 b, Mode mode) {
    const auto to = std::bit_cast<Part>(mode.value);
    const u64 mask = ((u64{1} << to.bits) - 1) << to.first;
    return static_cast<u32>((b & ~mask) | (a << to.first & mask));
  };
  return d.apply_scalar(write, value, rest, {}, part);
}

Register clamp_to_part(Decoder& d, Register value, u32 part) {
  const auto clamp = [](i64 a, Mode mode) {
    const auto to = std::bit_cast<Part>(mode.value);
    const i64 count = i64{1} << to.bits, least = to.is_signed != 0 ? -count / 2 : 0;
    return std::clamp(a, least, least + count - 1);
  };
  return d.apply_scalar(clamp, value, {}, {}, part);
}

enum class Video : std::uint8_t { add, min, max, sub, absdiff, avrg, shl, shr, eq, ne, lt, le, gt, ge };

i64 video_result(Video operation, i64 a, i64 b) {
  using enum Video;
  switch (operation) {
    case add:
      return a + b;
    case min:
      return std::min(a, b);
    case max:
      return std::max(a, b);
    case sub:
      return a - b;
    case absdiff:
      return std::abs(a - b);
    case avrg:
      return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case shl:
      return part_value(static_cast<u64>(a) << b, {0, 34, 1});
    case shr:
      return a >> b;
    default:
      const bool truths[] = {a == b, a != b, a<b, a <= b, a> b, a >= b};
      return truths[static_cast<int>(operation) - static_cast<int>(eq)] ? 1 : 0;
  }
}

Register operate(Decoder& d, Video operation, Register x, Register y) {
  return d.apply_scalar(
      [](i64 a, i64 b, Mode mode) { return video_result(static_cast<Video>(mode.value), a, b); }, x, y, {},
      static_cast<u32>(operation));
}

Video take_video_operation(Decoder& d) {
  constexpr std::string_view names[] = {"vadd", "vmin", "vmax", "vsub", "vabsdiff", "vavrg", "vshl", "vshr"};
  const auto* found =
      std::ranges::find_if(names, [&](std::string_view name) { return d.opcode().starts_with(name); });
  if (found != std::end(names)) return static_cast<Video>(found - names);
  const int comparison = d.take_one_of({"eq", "ne", "lt", "le", "gt", "ge"});
  require(comparison >= 0);
  return static_cast<Video>(static_cast<int>(Video::eq) + comparison);
}

/// Whether the result and the two sources are signed. A comparison's result is not.
std::array<bool, 3> take_signs(Decoder& d) {
  return {!d.opcode().starts_with("vset") && d.take_type().is_signed(), d.take_type().is_signed(),
          d.take_type().is_signed()};
}

Operand without_selector(Operand operand) {
  operand.selector = {};
  return operand;
}

/// The part that a selector such as `b2` or `h0` names, or else the whole register.
u32 part_named(std::string_view selector, bool is_signed) {
  if (selector.empty()) return mode_of_part(0, 32, is_signed);
  const int bits = selector[0] == 'b' ? 8 : 16, index = selector.back() - '0';
  require(selector.size() == 2 && (bits == 8 || selector[0] == 'h') && index >= 0 && index < 32 / bits);
  return mode_of_part(index * bits, bits, is_signed);
}

Register selected_part(Decoder& d, const Operand& operand, bool is_signed) {
  return read_part(d, d.source(without_selector(operand), b32), {}, part_named(operand.selector, is_signed));
}

void scalar_video(Decoder& d) {
  const Video operation = take_video_operation(d);
  const auto [is_signed, a_is_signed, b_is_signed] = take_signs(d);
  const u32 target = part_named(d.operand(0).selector, is_signed);
  Register y = selected_part(d, d.operand(2), b_is_signed);
  if (operation == Video::shl || operation == Video::shr) {
    const int mode = d.take_one_of({"wrap", "clamp"});
    require(mode >= 0);
    y = d.apply_scalar([](u64 n, Mode clamps) { return clamps.value != 0 ? std::min<u64>(n, 32) : n & 31; },
                       y, {}, {}, mode);
  }
  Register result = operate(d, operation, selected_part(d, d.operand(1), a_is_signed), y);
  if (d.take("sat")) result = clamp_to_part(d, result, target);
  if (const int second = d.take_one_of({"add", "min", "max"}); second >= 0)
    result = operate(d, static_cast<Video>(second), result, selected_part(d, d.operand(3), is_signed));
  const Register rest = d.operand(0).selector.empty() ? Register{} : d.source(3, b32);
  d.assign(without_selector(d.operand(0)), write_part(d, result, rest, target), b32);
}

void multiply_video(Decoder& d) {
  const auto signs = take_signs(d);
  const bool negates = d.operand(1).has_minus != d.operand(2).has_minus, subtracts = d.operand(3).has_minus;
  const bool is_signed = signs[1] || signs[2] || negates || subtracts;
  const auto part = [&](std::size_t index, bool has_sign, bool is_negative) {
    Operand operand = d.operand(index);
    operand.has_minus = false;
    const Register value = selected_part(d, operand, has_sign);
    return is_negative ? operate(d, Video::sub, {0, true}, value) : value;
  };
  Register addend = part(3, is_signed, subtracts);
  if (d.take("po")) addend = operate(d, Video::add, addend, d.constant(1, true));
  // A sum that needs more than 63 bits keeps its sign and its low bits.
  const auto compute = [](i64 a, i64 b, i64 c, Mode shift) {
    __extension__ const auto sum = (static_cast<__int128>(a) * b + c) >> shift.value;
    constexpr i64 huge = i64{1} << 62;
    return static_cast<i64>(sum > huge ? sum % huge + huge : sum < -huge ? sum % huge - huge : sum);
  };
  constexpr u32 shifts[] = {0, 7, 15};
  Register result = d.apply_scalar(compute, part(1, signs[1], negates), part(2, signs[2], false), addend,
                                   shifts[1 + d.take_one_of({"shr7", "shr15"})]);
  if (d.take("sat")) result = clamp_to_part(d, result, part_named("", is_signed));
  d.finish(d.narrowed(result), b32);
}

/// The forms on two halves or four bytes. A selector lists elements of the two sources, the highest first.
void parallel_video(Decoder& d) {
  const Video operation = take_video_operation(d);
  const auto [is_signed, a_is_signed, b_is_signed] = take_signs(d);
  const bool saturates = d.take("sat"), accumulates = d.take("add");
  const int count = d.opcode().back() - '0', bits = 32 / count;
  const auto digits = [&](std::size_t index) {
    const std::string_view given = d.operand(index).selector;
    if (given.empty()) return std::string_view("76543210").substr(8 - count * (index == 2 ? 2 : 1), count);
    const std::string_view allowed = std::string_view("01234567").substr(0, index == 0 ? count : 2 * count);
    require(given[0] == (count == 2 ? 'h' : 'b') &&
            given.find_first_not_of(allowed, 1) == std::string_view::npos &&
            (index == 0 || std::ssize(given) == count + 1));
    return given.substr(1);
  };
  const Register x = d.source(without_selector(d.operand(1)), b32),
                 y = d.source(without_selector(d.operand(2)), b32);
  Register result = d.source(3, b32);
  for (int i = 0; i < count; ++i) {
    const auto element = [&](std::size_t index, bool has_sign) {
      return read_part(d, x, y, mode_of_part((digits(index)[count - 1 - i] - '0') * bits, bits, has_sign));
    };
    if (digits(0).find(static_cast<char>('0' + i)) == std::string_view::npos) continue;
    const u32 target = mode_of_part(i * bits, bits, is_signed);
    Register value = operate(d, operation, element(1, a_is_signed), element(2, b_is_signed));
    if (saturates) value = clamp_to_part(d, value, target);
    result = accumulates ? d.narrowed(operate(d, Video::add, value, d.widened(result, false)))
                         : write_part(d, value, result, target);
  }
  d.assign(without_selector(d.operand(0)), result, b32);
}

}  // namespace

const Opcodes& video_opcodes() {
  static const Opcodes opcodes = [] {
    Opcodes all = {{"vmad", multiply_video}};
    for (const char* name : {"vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vset"})
      all[name] = scalar_video;
    for (const char* name : {"vadd2", "vsub2", "vavrg2", "vabsdiff2", "vmin2", "vmax2", "vset2", "vadd4",
                             "vsub4", "vavrg4", "vabsdiff4", "vmin4", "vmax4", "vset4"})
      all[name] = parallel_video;
    return all;
  }();
  return opcodes;
}

}  // namespace crossref::sim::ptx
