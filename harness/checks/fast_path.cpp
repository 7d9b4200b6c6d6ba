#include "harness/checks/fast_path.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/rounding.h"
#include "base/vectorized.h"

namespace crossref::harness {
namespace {

struct Half {
  uint16_t bits;
};
struct BFloat16Bits {
  uint16_t bits;
};

double widen(double value) { return value; }
double widen(float value) { return value; }
double widen(BFloat16Bits value) { return std::bit_cast<float>(static_cast<uint32_t>(value.bits) << 16); }
double widen(Half value) {
  const uint32_t size = value.bits & 0x7fffU;
  // The multiplication corrects the exponent's bias. It is done in double, where no float16 is subnormal.
  const double magnitude =
      size < 0x400 ? static_cast<int32_t>(size) * 0x1p-24 : std::bit_cast<float>(size << 13) * 0x1p112;
  return size >= 0x7c00 ? NAN : (value.bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// An element's unit is `size * of_size + cancels * of_cancels + floor`.
struct Units {
  double of_size = 0;
  double of_size_in_rmse = 0;
  double of_cancels = 0;
  double floor = 0;
  double median = 0;
};

struct Totals {
  double errors = 0;  ///< The sum of the squared errors. `units` is the sum of the squared noise units.
  double units = 0;
  double worst = 0;
  double largest = 0;
  double clearest = 0;  ///< The most by which a reference element exceeds its own error limit.
  double below_median = 0;
};

template <bool has_cancels, class Got, class Want>
CROSSREF_VECTORIZED Totals sweep(const Got* got, const Want* want, const double* cancels, int64_t count,
                                 Units scale) {
  double errors = 0;
  double units = 0;
  double worst = 0;
  double largest = 0;
  double clearest = 0;
  double below = 0;
#pragma omp simd reduction(+ : errors, units, below) reduction(max : worst, largest, clearest)
  for (int64_t i = 0; i < count; ++i) {
    const double size = std::abs(widen(want[i]));
    const double error = std::abs(widen(got[i]) - widen(want[i]));
    const double rest = has_cancels ? scale.of_cancels * std::abs(cancels[i]) + scale.floor : scale.floor;
    const double unit = scale.of_size * size + rest;
    const double unit_in_rmse = scale.of_size_in_rmse * size + rest;
    const double in_units = error / (unit + scale.median);
    errors += error * error;
    units += unit_in_rmse * unit_in_rmse;
    below += unit < scale.median ? 1.0 : 0.0;
    worst = in_units > worst ? in_units : worst;
    largest = size > largest ? size : largest;
    if constexpr (has_cancels)
      clearest = size - element_limit * unit > clearest ? size - element_limit * unit : clearest;
  }
  if (!has_cancels) clearest = largest - element_limit * (scale.of_size * largest + scale.floor);
  return {errors, units, worst, largest, clearest, below};
}

/// The median noise unit. For a large output it is an estimate that is very likely a little too low.
template <class Want>
double low_median(const Want* want, const double* cancels, int64_t count, const Units& scale) {
  std::array<double, 1024> units;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int64_t taken = std::min(count, std::ssize(units));
  for (int64_t i = 0; i < taken; ++i) {
    // A prime stride avoids hitting the same column of every row.
    const int64_t at = taken == count ? i : i * 2654435761 % count;
    units[i] = scale.of_size * std::abs(widen(want[at])) +
               (scale.of_cancels * (cancels != nullptr ? std::abs(cancels[at]) : 0) + scale.floor);
    if (std::isnan(units[i])) return NAN;
  }
  const int64_t rank = taken == count ? (count - 1) / 2 : taken * 45 / 100;
  std::nth_element(units.begin(), units.begin() + rank, units.begin() + taken);
  return units[rank];
}

template <bool has_cancels, class Got, class Want>
std::optional<Comparison> compare_fast_as(const FastPathInput& output, const Noise& noise) {
  const NoiseScale scale = noise_scale(output.dtype, noise.terms);
  const auto* want = static_cast<const Want*>(output.want.first);
  Units units{.of_size = scale.element + scale.growth,
              .of_size_in_rmse = scale.output + scale.growth,
              .of_cancels = scale.growth + noise.intermediate,
              .floor = scale.floor};
  if (!noise.pointwise)
    units.median = noise.median_share * low_median(want, output.cancels, output.count, units);
  const Totals totals = sweep<has_cancels>(static_cast<const Got*>(output.got.first), want, output.cancels,
                                           output.count, units);
  const auto count = static_cast<double>(output.count);
  const double rmse = std::sqrt(totals.errors / count);
  const double rms_unit = std::sqrt(totals.units / count);
  // Any NaN or infinity fails one of these tests, and so does a number whose square overflows or underflows.
  const bool is_plain =
      rms_unit > 1e-140 && rms_unit < 1e140 && rmse < 1e140 && totals.largest <= facts(output.dtype).max;
  const bool is_right = totals.worst <= element_limit && 2 * totals.below_median < count &&
                        (output.count < min_elements_for_rmse || rmse <= rmse_limit * rms_unit);
  // Half of the units are at least the median, so the median is at most sqrt(2) times their RMS.
  const bool informs = totals.largest <= 4 * element_limit * scale.floor ||
                       totals.clearest > (noise.pointwise ? 0 : 1.5 * element_limit * rms_unit);
  if (!is_plain || !is_right || !informs) return std::nullopt;
  Comparison comparison{.rmse = rmse, .worst = totals.worst};
  comparison.findings.pass(Check::element);
  comparison.findings.pass(Check::nonfinite);
  if (output.count >= min_elements_for_rmse) comparison.findings.pass(Check::rmse);
  return comparison;
}

template <class Got>
std::optional<Comparison> compare_fast_against(const FastPathInput& output, const Noise& noise) {
  if (output.want.stored_as == DType::float64) return compare_fast_as<false, Got, double>(output, noise);
  if (output.want.stored_as == DType::float32) return compare_fast_as<false, Got, float>(output, noise);
  return output.want.stored_as == output.got.stored_as ? compare_fast_as<false, Got, Got>(output, noise)
                                                       : std::nullopt;
}

/// The sum of the squared errors, or NaN if any element of `got` differs from `rounded`.
CROSSREF_VECTORIZED double squared_errors(const double* got, const double* want, const double* rounded,
                                          int64_t count) {
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < count; ++i) {
    const double error = got[i] - want[i];
    squares += got[i] == rounded[i] ? error * error : NAN;
  }
  return squares;
}

}  // namespace

std::optional<Comparison> compare_fast(const FastPathInput& output, const Noise& noise) {
  if (output.count == 0) return std::nullopt;
  if (output.cancels != nullptr) return compare_fast_as<true, double, double>(output, noise);
  switch (output.got.stored_as) {
    case DType::float64:
      return compare_fast_against<double>(output, noise);
    case DType::float32:
      return compare_fast_against<float>(output, noise);
    case DType::bfloat16:
      return compare_fast_against<BFloat16Bits>(output, noise);
    case DType::float16:
      return compare_fast_against<Half>(output, noise);
    default:
      return std::nullopt;
  }
}

std::optional<Comparison> compare_exact_fast(std::span<const double> got, std::span<const double> want,
                                             DType dtype) {
  std::array<double, 512> rounded;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  double squares = 0;
  for (std::size_t start = 0; start < got.size() && std::isfinite(squares); start += rounded.size()) {
    const std::size_t length = std::min(rounded.size(), got.size() - start);
    std::copy_n(&want[start], length, rounded.begin());
    round_all(dtype, {rounded.data(), length});
    squares += squared_errors(&got[start], &want[start], rounded.data(), static_cast<int64_t>(length));
  }
  if (got.empty() || !std::isfinite(squares)) return std::nullopt;
  Comparison comparison{.rmse = std::sqrt(squares / static_cast<double>(got.size()))};
  comparison.findings.pass(Check::element);
  comparison.findings.pass(Check::nonfinite);
  return comparison;
}

}  // namespace crossref::harness
