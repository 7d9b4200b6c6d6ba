#include "reference/softmax.h"

#include <cmath>

#include "reference/eigen.h"

namespace crossref::reference {
namespace {

/// Calls `finish(output, lines, line, shifted, powers)` for each line along `dim`, with x - max(x) and its
/// exponentials. A line that has NaN or +inf, or is entirely -inf, comes out as all NaN.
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
  // A lossless conversion must not round, because that would erase the small perturbations that measure
  // sensitivity to the inputs.
  if (is_floating(x.dtype) && is_floating(dtype) &&
      (dtype == x.dtype || facts(dtype).bytes > facts(x.dtype).bytes)) {
    x.dtype = dtype;
  } else {
    x = cast(x, dtype);
  }
  return native;
}

/// Calls `finish(result, g, output)` with each line of the result, `grad_output` and `output`. `finish`
/// returns the sum that it computed over the line.
template <class Finish>
Outputs backward_along_lines(const Args& args, Finish finish) {
  const Array& g = args.tensor("grad_output");
  const Array& output = args.tensor("output");
  require_common_dtype(g);
  require(g.sizes == output.sizes, "grad_output must have the sizes {}, got {}", bracketed(output.sizes),
          bracketed(g.sizes));
  if (!is_floating(g.dtype) || g.dtype != output.dtype)
    throw Undefined("the op trusts grad_output and output to be of one floating type");
  const DType dtype = dtype_argument(args, "input_dtype", g.dtype);
  // Only some devices have half_to_float.
  const bool narrows = g.dtype == DType::float32 && dtype == DType::float16;
  if (dtype != g.dtype && !narrows) throw Undefined("no forward call has this input_dtype");
  const Lines lines(g.sizes, wrap_dim(args.integer("dim"), g.rank()));
  Output y{.value = Array::zeros(dtype, g.sizes), .may_raise = narrows};
  for (int64_t line = 0; line < lines.count && lines.length > 0; ++line) {
    if (!std::isinf(
            finish(lines.of(y.value.real, line), lines.of(g.real, line), lines.of(output.real, line))))
      continue;
    // Whether infinities cancel to NaN depends on how a kernel groups the terms, and on what it flushes to
    // zero.
    for (int64_t j = 0; j < lines.length; ++j) y.allow(lines.start(line) + j * lines.step, Leeway::nonfinite);
  }
  return outputs(std::move(y));
}

/// The mask, broadcast to the input's sizes. For scores of sizes [batch, heads, L, L], a mask of type 0 has
/// sizes [L, L], and one of type 1 has sizes [batch, L].
Array full_mask(const Args& args) {
  const Shape& sizes = args.tensor("self").sizes;
  Array mask = args.tensor("mask");
  require(mask.dtype == DType::boolean, "mask must be bool, got {}", name(mask.dtype));
  const int64_t type = args.has("mask_type") ? args.integer("mask_type") : 2;
  if (type < 0 || type > 2) throw Undefined("devices differ in whether they check mask_type");
  if (sizes.size() != 4 || mask.rank() != 2 || type == 2) {
    if (mask.sizes != sizes && (type != 2 || !args.has("mask_type")))
      throw Undefined("devices differ in which masks they broadcast");
    require(mask.sizes == sizes, "mask must have sizes {}, got {}", bracketed(sizes), bracketed(mask.sizes));
    return mask;
  }
  const Shape wanted = {sizes[type == 0 ? 2 : 0], sizes[3]};
  if (sizes[2] != sizes[3]) throw Undefined("masks of types 0 and 1 are for square scores");
  require(mask.sizes == wanted, "mask must have sizes {}, got {}", bracketed(wanted), bracketed(mask.sizes));
  if (type == 1) mask.sizes = {sizes[0], 1, 1, sizes[3]};
  return broadcast_to(mask, sizes);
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
        // Kernels that subtract max + log(sum) in one step also have an error proportional to the maximum.
        y.cancels.resize(y.value.real.size());
        lines.of(y.cancels, line).setConstant(1 + std::abs(lines.of(x.real, line).maxCoeff()));
      });
}

Outputs softmax_in_dtype(const Args& args) { return softmax(converted(args)); }

Outputs log_softmax_in_dtype(const Args& args) { return log_softmax(converted(args)); }

Outputs safe_softmax(const Args& args) {
  const Args native = converted(args);
  const Array& x = native.tensor("self");
  const Array& given = args.tensor("self");
  return along_lines(native,
                     [&](Output& y, const Lines& lines, int64_t line, const Vector&, const Vector& powers) {
                       if (!(lines.of(x.real, line) == -HUGE_VAL).all()) {
                         lines.of(y.value.real, line) = powers / precise_sum(powers);
                       } else if (!(lines.of(given.real, line) == -HUGE_VAL).all()) {
                         throw Undefined("only the conversion makes a line -inf throughout");
                       }
                     });
}

Outputs softmax_under_mask(const Args& args) {
  const Array mask = full_mask(args);
  Array x = args.tensor("self");
  require_common_dtype(x);
  for (std::size_t i = 0; i < x.real.size(); ++i) x.real[i] = mask.whole[i] != 0 ? -HUGE_VAL : x.real[i];
  const int64_t dim = args.has("dim") ? args.integer("dim") : -1;
  Outputs all = softmax({{"self", std::move(x)}, {"dim", dim}, {"half_to_float", false}});
  // The GPU kernel requires mask_type.
  all[0].may_raise = !args.has("mask_type");
  // In a line whose softmax is NaN, devices give a masked element either zero or NaN.
  for (int64_t i = 0; i < std::ssize(mask.whole); ++i) {
    if (mask.whole[i] == 0 || !std::isnan(all[0].value.real[i])) continue;
    all[0].value.real[i] = 0;
    all[0].allow(i, Leeway::nonfinite);
  }
  return all;
}

Outputs softmax_backward(const Args& args) {
  return backward_along_lines(args, [](Line result, const ConstLine& g, const ConstLine& output) {
    const double total = precise_sum(g * output);
    result = output * (g - total);
    return total;
  });
}

Outputs masked_softmax_backward(const Args& args) {
  Args open = args;
  Array& g = open.tensor("grad_output");
  Array& output = open.tensor("output");
  const Array& mask = args.tensor("mask");
  require(mask.dtype == DType::boolean, "mask must be bool, got {}", name(mask.dtype));
  require(mask.sizes == g.sizes && output.sizes == g.sizes, "mask and output must have the sizes {}",
          bracketed(g.sizes));
  if (!is_floating(g.dtype) || g.dtype != output.dtype)
    throw Undefined("the op trusts grad_output and output to be of one floating type");
  for (std::size_t i = 0; i < mask.whole.size(); ++i) {
    if (mask.whole[i] != 0) g.real[i] = output.real[i] = 0;
  }
  Outputs all = softmax_backward(open.with({{"dim", args.has("dim") ? args.integer("dim") : -1}}));
  for (int64_t i = 0; i < std::ssize(mask.whole); ++i) {
    if (mask.whole[i] == 0) continue;
    // A kernel may zero a masked element by multiplying it by the output, which keeps a NaN.
    if (std::isnan(all[0].value.real[i])) all[0].allow(i, Leeway::nonfinite);
    all[0].value.real[i] = 0;
  }
  return all;
}

Outputs log_softmax_backward(const Args& args) {
  return backward_along_lines(args, [](Line result, const ConstLine& g, const ConstLine& output) {
    const double total = precise_sum(g);
    result = g - output.unaryExpr([](double value) { return std::exp(value); }) * total;
    return total;
  });
}

}  // namespace crossref::reference
