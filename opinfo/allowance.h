// Every way in which a kernel may depart from its reference and still pass. A result records those that it
// used, and docs/allowances.md lists them all.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace crossref::inline opinfo {

enum class Allowance : uint8_t {
  // For every op.
  rounded_scalar,
  overflow_at_maximum,
  flushed_result,
  tf32,
  reduced_precision_reductions,
  // Declared by a record or its formula.
  cancellation,
  rounded_intermediate,
  tie,
  undefined_elements,
  undefined_output,
  any_nonfinite,
  may_raise,
  other_dtype,
  nondeterministic,
  gradient_by_convention,
  // The tolerances that records list in Accuracy::tolerances.
  operand_precision,
  rounded_quotient,
  double_rounding,
  rounded_scaling,
  flushed_input,
  vanishing_sigmoid,
  mean_of_nothing,
  fft_nonfinite,
  pixel_boundary,
  resampling_passes,
  // For a user's kernel.
  quantization_boundary,
  eager_rounding,
  gelu_in_steps,
  float32_result,
  unused_nan,
  nan_attention_row,
  infinite_product,
  convolution_spreads_nan,
  // On a GPU.
  approximate_division,
  approximate_sine,
  half_accumulation,
  tensor_cores,
  float8_tensor_cores,
  float8_fast_accum,
  fast_math,
};

struct AllowanceInfo {
  Allowance allowance;
  std::string_view name;
  std::string_view reason;
};

/// In the order of the enumeration.
std::span<const AllowanceInfo> all_allowances();

std::string_view name(Allowance allowance);

}  // namespace crossref::inline opinfo
