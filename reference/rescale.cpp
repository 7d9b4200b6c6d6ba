#include "reference/rescale.h"

#include <cmath>

#include "reference/reduced_dims.h"
#include "reference/reductions.h"

namespace crossref::reference {
namespace {

/// The slices of an array along one dimension, as select() gives them.
struct Slices {
  int64_t count;
  int64_t step;

  Slices(const Shape& sizes, int64_t dim) : count(sizes[dim]), step(contiguous_strides(sizes)[dim]) {}

  [[nodiscard]] int64_t of(int64_t element) const { return element / step % count; }

  /// For each slice, the sum of a * b.
  [[nodiscard]] std::vector<double> dots(const Array& a, const Array& b) const {
    std::vector<long double> sums(count);
    for (int64_t i = 0; i < std::ssize(a.real); ++i)
      sums[of(i)] += static_cast<long double>(a.real[i]) * b.real[i];
    return {sums.begin(), sums.end()};
  }
};

Slices weight_slices(const Array& v, const Array& g, int64_t dim) {
  require_common_dtype(v);
  require(is_floating(v.dtype), "v must be floating, got {}", name(v.dtype));
  require(v.rank() > 0 && (dim == 0 || dim == v.rank() - 1), "dim must be 0 or {}, got {}", v.rank() - 1,
          dim);
  if (g.dtype != v.dtype || g.numel() != v.sizes[dim]) throw Undefined("the op trusts g to fit v");
  return {v.sizes, dim};
}

}  // namespace

Outputs weight_norm(const Args& args) {
  const Array& v = args.tensor("v");
  const Array& g = args.tensor("g");
  const Slices slices = weight_slices(v, g, args.integer("dim"));
  Array norms = Array::zeros(is_half(v.dtype) ? DType::float32 : v.dtype, g.sizes);
  norms.real = slices.dots(v, v);
  for (double& norm : norms.real) norm = std::sqrt(norm);
  Array w = Array::zeros(v.dtype, v.sizes);
  for (int64_t i = 0; i < std::ssize(w.real); ++i)
    w.real[i] = v.real[i] / norms.real[slices.of(i)] * g.real[slices.of(i)];
  return outputs(std::move(w), std::move(norms));
}

Outputs weight_norm_backward(const Args& args) {
  const Array& dw = args.tensor("grad_w");
  const Array& v = args.tensor("saved_v");
  const Array& g = args.tensor("saved_g");
  const Array& norms = args.tensor("saved_norms");
  const Slices slices = weight_slices(v, g, args.integer("dim"));
  if (dw.sizes != v.sizes || dw.dtype != v.dtype || norms.numel() != g.numel() ||
      norms.dtype != (is_half(v.dtype) ? DType::float32 : v.dtype)) {
    throw Undefined("the op trusts grad_w and saved_norms to fit the forward call");
  }
  Array dg = Array::zeros(g.dtype, g.sizes);
  dg.real = slices.dots(dw, v);
  for (int64_t slice = 0; slice < slices.count; ++slice) dg.real[slice] /= norms.real[slice];
  Output dv{.value = Array::zeros(v.dtype, v.sizes)};
  for (int64_t i = 0; i < std::ssize(v.real); ++i) {
    const int64_t slice = slices.of(i);
    const double norm = norms.real[slice];
    dv.value.real[i] = g.real[slice] / norm * (dw.real[i] - v.real[i] / norm * dg.real[slice]);
  }
  // The op says that it takes only contiguous saved tensors.
  for (const Array* saved : {&v, &g, &norms})
    dv.may_raise = dv.may_raise || saved->strides != contiguous_strides(saved->sizes);
  return outputs(std::move(dv), std::move(dg));
}

Outputs renorm(const Args& args) {
  const Array& x = reduced_self(args);
  const double limit = args.number("maxnorm");
  require(args.number("p") > 0, "p must be positive, got {}", args.number("p"));
  require(limit >= 0, "maxnorm must not be negative, got {}", limit);
  require(x.rank() >= 2, "self must have two dimensions or more, got {}", bracketed(x.sizes));
  const int64_t dim = wrap_dim(args.integer("dim"), x.rank());
  Shape others;
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other != dim) others.push_back(other);
  }
  const Output norms = std::move(vector_norm({{"self", x}, {"ord", args.number("p")}, {"dim", others}})[0]);
  // Every device adds this to a norm before it divides by it.
  constexpr double eps = 1e-7;
  const double roundoff = std::ldexp(1, -accumulator_facts(x.dtype).precision);
  const Slices slices(x.sizes, dim);
  Output y{.value = Array::zeros(x.dtype, x.sizes), .cancels = std::vector<double>(x.numel())};
  for (int64_t i = 0; i < std::ssize(y.cancels); ++i) {
    const int64_t slice = slices.of(i);
    const double norm = norms.value.real[slice];
    const WideComplex scaled =
        wide_at(x, i) * static_cast<long double>(norm > limit ? limit / (norm + eps) : 1);
    set_wide(y.value, i, scaled);
    const auto size = static_cast<double>(std::abs(scaled.real()) + std::abs(scaled.imag()));
    if (norm > limit) y.cancels[i] = size * norms.cancels[slice] / norm;
    // `eps` makes the result discontinuous at maxnorm, and rounding decides on which side a norm falls.
    if (std::abs(norm - limit) < 64 * roundoff * limit) y.cancels[i] += size * eps / norm / roundoff;
    // A norm that leaves the accumulator's range gives a factor of 0 or 1.
    const Leeway range = norms.leeway.empty() ? Leeway::none : norms.leeway[slice];
    if (range == Leeway::nonfinite ? std::isfinite(limit) : range == Leeway::any && norm > limit)
      y.allow(i, Leeway::any);
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
