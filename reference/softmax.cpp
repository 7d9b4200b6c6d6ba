#include "reference/softmax.h"

#include <cmath>

#include "reference/eigen.h"

namespace crossref::reference {
namespace {

/// Calls `finish(output, lines, line, shifted, powers)` with x - max(x) and its exponentials.
/// A line with NaN, with +inf, or with nothing but -inf comes out as NaN throughout.
template <class Finish>
Outputs along_lines(const Args& args, Finish finish) {
  const Array& x = args.tensor("self");
  require_common_dtype(x);
  const bool widens = args.flag("half_to_float");
  if (widens && !is_half(x.dtype)) throw Undefined("half_to_float is for the half types");
  if (x.numel() == 0 && !is_floating(x.dtype)) throw Undefined("an empty input's dtype need not be checked");
  require(is_floating(x.dtype), "self must be floating, got {}", name(x.dtype));
  const Lines lines(x.sizes, wrap_dim(args.integer("dim"), x.rank()));
  // Only some devices have half_to_float.
  Output y{.value = Array::zeros(widens ? DType::float32 : x.dtype, x.sizes), .may_raise = widens};
  for (int64_t line = 0; line < lines.count && lines.length > 0; ++line) {
    const Vector shifted = lines.of(x.real, line) - lines.of(x.real, line).maxCoeff();
    // Eigen's own exp() clamps its argument, so it never reaches zero.
    const Vector powers = shifted.unaryExpr([](double value) { return std::exp(value); });
    finish(y, lines, line, shifted, powers);
  }
  return outputs(std::move(y));
}

Args converted(const Args& args) {
  Args native = args.with({{"half_to_float", false}});
  Array& x = native.tensor("self");
  require_common_dtype(x);
  const DType dtype = dtype_argument(args, "dtype", x.dtype);
  // A conversion that loses nothing must not round away the small steps that measure sensitivity.
  if (is_floating(x.dtype) && is_floating(dtype) &&
      (dtype == x.dtype || facts(dtype).bytes > facts(x.dtype).bytes)) {
    x.dtype = dtype;
  } else {
    x = cast(x, dtype);
  }
  return native;
}

}  // namespace

Outputs softmax(const Args& args) {
  return along_lines(args,
                     [](Output& y, const Lines& lines, int64_t line, const Vector&, const Vector& powers) {
                       lines.of(y.value.real, line) = powers / precise_sum(powers);
                     });
}

Outputs log_softmax(const Args& args) {
  const Array& x = args.tensor("self");
  return along_lines(
      args, [&](Output& y, const Lines& lines, int64_t line, const Vector& shifted, const Vector& powers) {
        lines.of(y.value.real, line) = shifted - std::log(precise_sum(powers));
        // The sum is at least 1 and is rounded before its logarithm is taken, however small the result.
        // Kernels that subtract max + log(sum) in one step round at the size of the maximum too.
        y.cancels.resize(y.value.real.size());
        lines.of(y.cancels, line).setConstant(1 + std::abs(lines.of(x.real, line).maxCoeff()));
      });
}

Outputs softmax_in_dtype(const Args& args) { return softmax(converted(args)); }

Outputs log_softmax_in_dtype(const Args& args) { return log_softmax(converted(args)); }

}  // namespace crossref::reference
