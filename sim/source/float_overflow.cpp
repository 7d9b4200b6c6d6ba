#include "sim/source/include/crossref_sim/float_overflow.h"

#include <bit>
#include <cmath>

#include "sim/source/engine_state.h"

namespace crossref::sim {
namespace {

/// As UBSan describes a type.
struct SanitizedType {
  std::uint16_t kind, info;

  [[nodiscard]] bool is_integer() const { return kind == 0; }
  [[nodiscard]] int bits() const { return is_integer() ? 1 << (info >> 1) : info; }
  [[nodiscard]] bool is_signed() const { return (info & 1) != 0; }
};

struct SanitizedConversion {
  const char* file;
  unsigned line, column;
  const SanitizedType *from, *to;
};

std::uint64_t top_bit(int bits) { return std::uint64_t{1} << (bits - 1); }

/// x86 has only signed conversions, and gives the least integer for all that is out of range.
std::uint64_t converted_by_x86(double x, int bits) {
  return std::abs(x) < std::ldexp(1, bits - 1) ? static_cast<std::int64_t>(x) : top_bit(bits);
}

std::uint64_t saturated(double x, int bits, bool is_signed) {
  if (x >= std::ldexp(1, is_signed ? bits - 1 : bits))
    return top_bit(bits) - 1 + (is_signed ? 0 : top_bit(bits));
  if (x < 0 && !is_signed) return 0;
  return x < -std::ldexp(1, bits - 1) ? top_bit(bits) : static_cast<std::int64_t>(x);
}

}  // namespace

bool abi::in_kernel() { return engine.running; }

void abi::plan_repair(const void* conversion, std::uint64_t value, int warp_size, Repairs* repairs) {
  const auto& [file, line, column, from, to] = *static_cast<const SanitizedConversion*>(conversion);
  if (!in_kernel() || !to->is_integer() || to->bits() > 64 || from->bits() > 64 || from->bits() < 32) return;
  const double x = from->bits() == 32 ? std::bit_cast<float>(static_cast<std::uint32_t>(value))
                                      : std::bit_cast<double>(value);
  // A GPU converts to 32 bits first, and cuts a narrower integer from that.
  const int bits = to->bits() == 64 ? 64 : 32;
  const bool nan_is_top_bit = warp_size == 32 && (bits == 64 || from->bits() == 64);
  std::uint64_t wanted = nan_is_top_bit ? top_bit(bits) : 0;
  if (!std::isnan(x)) wanted = saturated(x, bits, to->is_signed());
  // For an unsigned long from 2^63 on, g++ converts x - 2^63 and flips the top bit of the result.
  if (bits == 64 && !to->is_signed() && x > 0) wanted ^= top_bit(64);

  const bool is_wide = bits == 64 || (to->bits() == 32 && !to->is_signed());
  *repairs = {};
  const std::uint64_t found = converted_by_x86(x, is_wide ? 64 : 32);
  // Such a value may come from a conversion that is in range, so leave it alone if that does no harm.
  if ((found ^ wanted) << (64 - to->bits()) != 0)
    (is_wide ? repairs->wide : repairs->narrow) = {found, wanted};
}

}  // namespace crossref::sim
