#include "sim/ptx/opcodes/updates.h"

#include <algorithm>

namespace crossref::sim::ptx {
namespace {

template <class T>
Update extreme_update(bool is_least) {
  if (is_least)
    return [](u64 old, u64 b, u64) -> u64 { return std::min(static_cast<T>(old), static_cast<T>(b)); };
  return [](u64 old, u64 b, u64) -> u64 { return std::max(static_cast<T>(old), static_cast<T>(b)); };
}

float single(u64 bits) { return std::bit_cast<float>(static_cast<u32>(bits)); }

template <float (*from)(u32), u32 (*to)(float), Reduction reduction>
u64 update_halves(u64 old, u64 b, u64 /*c*/) {
  const auto half = [&](int shift) {
    const float x = from(old >> shift & 0xffff), y = from(b >> shift & 0xffff);
    if (reduction == Reduction::add) return to(x + y) << shift;
    const bool is_less = x < y || (x == y && std::signbit(x));
    return to(std::isnan(y) || (!std::isnan(x) && is_less == (reduction == Reduction::min)) ? x : y) << shift;
  };
  return half(0) | half(16);
}

template <float (*from)(u32), u32 (*to)(float)>
Update half_update(Reduction reduction) {
  using enum Reduction;
  return reduction == add   ? update_halves<from, to, add>
         : reduction == min ? update_halves<from, to, min>
         : reduction == max ? update_halves<from, to, max>
                            : nullptr;
}

Update float_update(Reduction reduction, Type type, bool is_global) {
  if (type.is_half())
    return type.kind == Type::Kind::bfloat ? half_update<from_bfloat16, to_bfloat16>(reduction)
                                           : half_update<from_float16, to_float16>(reduction);
  if (reduction != Reduction::add) return nullptr;
  if (type == f64)
    return [](u64 old, u64 b, u64) {
      return std::bit_cast<u64>(std::bit_cast<double>(old) + std::bit_cast<double>(b));
    };
  if (is_global)
    return [](u64 old, u64 b, u64) -> u64 {
      return std::bit_cast<u32>(canonical(flushed(flushed(single(old)) + flushed(single(b)))));
    };
  return [](u64 old, u64 b, u64) -> u64 { return std::bit_cast<u32>(canonical(single(old) + single(b))); };
}

}  // namespace

Reduction take_reduction(Decoder& d) {
  const int found = d.take_one_of({"add", "and", "or", "xor", "inc", "dec", "min", "max"});
  require(found >= 0);
  return static_cast<Reduction>(found);
}

Update update_for(Reduction reduction, Type type, bool is_global) {
  if (type.is_float()) return float_update(reduction, type, is_global);
  if (type.bits < 32) return nullptr;
  if (reduction >= Reduction::min) {
    const bool is_least = reduction == Reduction::min;
    return !type.is_signed() ? extreme_update<u64>(is_least)
           : type.is_wide()  ? extreme_update<i64>(is_least)
                             : extreme_update<i32>(is_least);
  }
  constexpr Update updates[] = {[](u64 old, u64 b, u64) { return old + b; },
                                [](u64 old, u64 b, u64) { return old & b; },
                                [](u64 old, u64 b, u64) { return old | b; },
                                [](u64 old, u64 b, u64) { return old ^ b; },
                                [](u64 old, u64 b, u64) { return old >= b ? 0 : old + 1; },
                                [](u64 old, u64 b, u64) { return old == 0 || old > b ? b : old - 1; }};
  return updates[static_cast<int>(reduction)];
}

}  // namespace crossref::sim::ptx
