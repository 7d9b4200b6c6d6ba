// How much of a dot product tensor cores may lose. docs/tensor-cores.md derives the bounds.
#pragma once

#include <cstdint>

namespace crossref::harness {

/// How a product is summed.
enum class Summing : uint8_t {
  wide,             ///< The factors have a half type or TF32, and the running sum has 24 bits.
  float8_promoted,  ///< The running sum has 13 bits, and goes into a float32 after every 128 terms.
  float8_fast,      ///< The running sum has 13 bits from the first term to the last.
};

/// What is known of the terms of one element of a product.
struct Terms {
  double count = 0;
  double sum = 0;
  double magnitudes = 0;  ///< The sum of their magnitudes.
  double norm = 0;        ///< The root of the sum of their squares.
};

/// The noise unit for the truncation of these terms. The limit of the `rmse` check in that unit is the bound
/// on the error.
double truncation_unit(Summing summing, const Terms& terms);

}  // namespace crossref::harness
