#include "opinfo/allowance.h"

#include <array>

namespace crossref::inline opinfo {
namespace {

constexpr auto allowance_table = std::to_array<AllowanceInfo>({
    {Allowance::rounded_scalar, "rounded_scalar",
     "A floating-point scalar may be rounded to the tested dtype or to float32 before it is used."},
    {Allowance::overflow_at_maximum, "overflow_at_maximum",
     "A result within rounding noise of the dtype's maximum may overflow to infinity."},
    {Allowance::flushed_result, "flushed_result",
     "A subnormal float32 or bfloat16 result of an exact op may be flushed to zero."},
    {Allowance::tf32, "tf32",
     "With the setting tf32, a float32 matrix product may round or truncate its operands to TF32."},
    {Allowance::reduced_precision_reductions, "reduced_precision_reductions",
     "With the setting of this name, a matrix product may accumulate in a half type."},
    {Allowance::cancellation, "cancellation",
     "Terms cancel inside the op, as in 1 + erf(x), so their rounding errors count as noise."},
    {Allowance::rounded_intermediate, "rounded_intermediate",
     "The op may round an intermediate to the input's dtype, as attention does with its probabilities."},
    {Allowance::tie, "tie",
     "Several answers are exactly right, such as the indices of equal maxima, and the kernel may give any of "
     "them."},
    {Allowance::undefined_elements, "undefined_elements",
     "The op does not define some elements of its result, so they are not compared."},
    {Allowance::undefined_output, "undefined_output",
     "The op does not define one of its outputs, such as a workspace, so it is not compared."},
    {Allowance::any_nonfinite, "any_nonfinite",
     "Where a NaN or an infinity in the input can reach an element, the element may be NaN or either "
     "infinity."},
    {Allowance::may_raise, "may_raise",
     "Some sound kernels reject this input and others accept it, so raising an error is also right."},
    {Allowance::other_dtype, "other_dtype",
     "The output may have either of two floating-point dtypes, as the saved statistics of a normalization "
     "do."},
    {Allowance::nondeterministic, "nondeterministic",
     "Two runs may differ, for example because a GPU adds terms atomically in any order."},
    {Allowance::gradient_by_convention, "gradient_by_convention",
     "The backward pass is by design not the derivative of the op, so it is not compared with finite "
     "differences."},
    {Allowance::operand_precision, "operand_precision",
     "An operand of another dtype may be rounded to the result's dtype first, or be kept more precisely."},
    {Allowance::rounded_quotient, "rounded_quotient", "A quotient may be rounded before it is truncated."},
    {Allowance::double_rounding, "double_rounding",
     "A conversion to a narrow floating-point dtype may go through float32."},
    {Allowance::rounded_scaling, "rounded_scaling",
     "Rounding to some decimals scales the value first, and that product may round across a tie."},
    {Allowance::flushed_input, "flushed_input",
     "A subnormal float32 or bfloat16 input may be flushed to zero."},
    {Allowance::vanishing_sigmoid, "vanishing_sigmoid",
     "A sigmoid below the accumulator's normal range may be flushed to zero or lose digits."},
    {Allowance::mean_of_nothing, "mean_of_nothing",
     "The mean loss over no targets is NaN in PyTorch, and 0 in kernels that guard the division."},
    {Allowance::fft_nonfinite, "fft_nonfinite",
     "The order of the sums in a Fourier transform decides where a NaN or an infinity ends up."},
    {Allowance::pixel_boundary, "pixel_boundary",
     "Rounding decides on which side of the boundary between two pixels a sampling point lies."},
    {Allowance::resampling_passes, "resampling_passes",
     "Upsampling may copy an axis that keeps its size, and may round uint8 after each axis."},
    {Allowance::quantization_boundary, "quantization_boundary",
     "A value that lies on a rounding boundary may be quantized to either side."},
    {Allowance::eager_rounding, "eager_rounding",
     "The kernel is as accurate as the reference is in eager PyTorch, which rounds after every op."},
    {Allowance::gelu_in_steps, "gelu_in_steps",
     "The kernel computes gelu in separately rounded steps, as model libraries write it."},
    {Allowance::float32_result, "float32_result",
     "A reduced result, such as a loss, may be float32 where the reference gives a half type."},
    {Allowance::unused_nan, "unused_nan",
     "The kernel may give a number where the reference gives NaN only by multiplying an unused NaN by zero."},
    {Allowance::nan_attention_row, "nan_attention_row",
     "An attention row whose scores are all NaN may give zeros, as in PyTorch's own kernel."},
    {Allowance::infinite_product, "infinite_product",
     "A bfloat16 matrix product may turn an infinite input into NaN, as oneDNN does on some processors."},
    {Allowance::convolution_spreads_nan, "convolution_spreads_nan",
     "A bfloat16 convolution may spread a NaN to nearby windows, as oneDNN does with AVX-512."},
    {Allowance::approximate_division, "approximate_division",
     "A GPU may divide in float32 with an error of 2 ulp, as Triton's `/` and nvcc's fast math do."},
    {Allowance::approximate_sine, "approximate_sine",
     "A GPU may compute a sine or tangent with a small absolute error, as `__sinf` does."},
    {Allowance::half_accumulation, "half_accumulation",
     "ATen's GPU kernel keeps a running sum or product in the half type."},
    {Allowance::tensor_cores, "tensor_cores",
     "Tensor cores truncate each term of a matrix product to 24 bits of the running sum."},
    {Allowance::float8_tensor_cores, "float8_tensor_cores",
     "A product of float8 factors may keep only 13 bits of the running sum, for 128 terms at a time."},
    {Allowance::float8_fast_accum, "float8_fast_accum",
     "With the setting of this name, a product of float8 factors may keep only 13 bits of its whole sum."},
    {Allowance::fast_math, "fast_math",
     "With the setting of this name, a kernel may use functions that are accurate to only 11 bits."},
});

}  // namespace

std::span<const AllowanceInfo> all_allowances() { return allowance_table; }

std::string_view name(Allowance allowance) {
  return allowance_table.at(static_cast<std::size_t>(allowance)).name;
}

}  // namespace crossref::inline opinfo
