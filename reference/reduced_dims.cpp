#include "reference/reduced_dims.h"

#include <algorithm>

namespace crossref::reference {

Reduction::Reduction(const Args& args, EmptyList empty) {
  const Array& x = args.tensor("self");
  const Shape dims = args.integers("dim");
  const bool keepdim = args.has("keepdim") && args.flag("keepdim");
  const bool all = !args.has("dim") || (dims.empty() && empty == EmptyList::every_dim);
  std::vector<bool> reduced(std::max<int64_t>(x.rank(), 1), all);
  for (const int64_t given : dims) {
    const int64_t dim = wrap_dim(given, x.rank());
    require(!reduced[dim], "dim must name dimension {} only once", dim);
    reduced[dim] = true;
  }
  Shape last;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    (reduced[dim] ? last : order).push_back(dim);
    if (reduced[dim]) length = numel({length, x.sizes[dim]});
    if (!reduced[dim] || keepdim) sizes.push_back(reduced[dim] ? 1 : x.sizes[dim]);
  }
  order.insert(order.end(), last.begin(), last.end());
}

const Array& reduced_self(const Args& args) {
  const Array& x = args.tensor("self");
  if (!is_complex(x.dtype)) require_common_dtype(x);
  return x;
}

Array accumulated_self(const Args& args) {
  const Array& x = reduced_self(args);
  const DType usual = is_whole(x.dtype) ? DType::int64 : x.dtype;
  const DType dtype = args.has("dtype") ? parse_dtype(args.word("dtype")).value() : usual;
  if (dtype == x.dtype) return x;
  if (is_complex(dtype)) {
    Array converted = Array::zeros(dtype, x.sizes);
    for (int64_t i = 0, count = x.numel(); i < count; ++i) set_wide(converted, i, wide_at(x, i));
    for (double& part : converted.real) part = round_to(dtype, part);
    return converted;
  }
  if (is_complex(x.dtype)) throw Uncovered("the cast discards the imaginary parts");
  if (is_whole(dtype) && dtype != DType::boolean) {
    const auto fits = [&](double value) {
      return std::trunc(value) >= facts(dtype).lowest && std::trunc(value) < facts(dtype).highest + 1.0;
    };
    if (!std::ranges::all_of(x.real, fits)) throw Undefined(text("{} cannot hold an element", name(dtype)));
  }
  Array converted = cast(x, dtype);
  require_common_dtype(converted);
  return converted;
}

bool cast_hides_sensitivity(const Args& args, const Array& terms) {
  return !is_whole(terms.dtype) && terms.dtype != args.tensor("self").dtype;
}

DType part_dtype(DType dtype) {
  return dtype == DType::complex64 ? DType::float32 : dtype == DType::complex128 ? DType::float64 : dtype;
}

const DTypeFacts& accumulator_facts(DType dtype) {
  return facts(part_dtype(dtype) == DType::float64 ? DType::float64 : DType::float32);
}

WideComplex wide_at(const Array& array, int64_t i) {
  if (!array.whole.empty()) return static_cast<long double>(array.whole[i]);
  return is_complex(array.dtype) ? WideComplex(array.real[2 * i], array.real[2 * i + 1]) : array.real[i];
}

void set_wide(Array& array, int64_t i, WideComplex value) {
  if (is_complex(array.dtype)) {
    array.real[2 * i] = static_cast<double>(value.real());
    array.real[2 * i + 1] = static_cast<double>(value.imag());
  } else {
    array.real[i] = static_cast<double>(value.real());
  }
}

void RunningProduct::take(const Array& factors, int64_t i) {
  if (!factors.whole.empty()) {
    whole_ *= static_cast<uint64_t>(factors.whole[i]);
    return;
  }
  const WideComplex factor = wide_at(factors, i);
  const bool complex = is_complex(factors.dtype);
  const long double size = complex ? std::abs(factor) : std::abs(factor.real());
  value_ = complex ? value_ * factor : value_.real() * factor.real();
  if (std::isnan(size)) {
    nan_ = true;
  } else if (std::isinf(size)) {
    infinite_ = true;
  } else if (size == 0) {
    zero_ = true;
  } else {
    (size > 1 ? growth_ : decay_) *= size;
  }
}

void RunningProduct::store(Output& y, int64_t i) const {
  const DType dtype = y.value.dtype;
  if (is_whole(dtype)) {
    y.value.whole[i] = wrap_to(dtype, static_cast<int64_t>(whole_));
    return;
  }
  set_wide(y.value, i, zero_ && !infinite_ && !nan_ ? 0 : value_);
  // A kernel may group the factors in any way, so a partial product may overflow or underflow.
  const DTypeFacts& accumulator = accumulator_facts(dtype);
  const long double least = accumulator.precision == 53 ? 0x1p-1022 : 0x1p-126;
  const bool may_overflow = growth_ > accumulator.max;
  const bool may_vanish = decay_ < least;
  if (is_complex(dtype) && (may_overflow || infinite_ || nan_)) return y.allow(i, Leeway::any);
  if (nan_) return;
  if (may_overflow && may_vanish) return y.allow(i, Leeway::any);
  if (may_overflow || (may_vanish && infinite_)) return y.allow(i, Leeway::nonfinite);
  if (!may_vanish || zero_) return;
  y.cancels.resize(y.value.numel());
  y.cancels[i] = static_cast<double>(std::ldexp(least * growth_, accumulator.precision));
}

void RunningLogSum::take(const Array& terms, int64_t i) {
  const auto real = static_cast<double>(wide_at(terms, i).real());
  const auto angle = static_cast<double>(wide_at(terms, i).imag());
  nan_ = nan_ || std::isnan(real) || !std::isfinite(angle);
  if (real > largest_) {
    const long double scale = std::exp(static_cast<long double>(largest_) - real);
    sum_ *= scale;
    sizes_ *= scale;
    largest_ = real;
  }
  if (!std::isfinite(real) || !std::isfinite(largest_) || nan_) return;
  const double size = std::exp(real - largest_);
  sum_ += angle == 0 ? WideComplex(size) : WideComplex(size * std::cos(angle), size * std::sin(angle));
  sizes_ += size;
  angle_ = std::max(angle_, std::abs(angle));
}

void RunningLogSum::store(Output& y, int64_t i) const {
  const bool complex = is_complex(y.value.dtype);
  if (nan_ || !std::isfinite(largest_)) {
    set_wide(y.value, i, nan_ ? NAN : largest_);
    // Correct kernels differ on whether an infinity or a NaN reaches the real or the imaginary part.
    if (complex && (nan_ || largest_ > 0)) y.allow(i, Leeway::any);
    return;
  }
  const std::complex<double> sum(sum_);
  const double size = complex ? std::abs(sum) : sum.real();
  set_wide(y.value, i, {largest_ + std::log(size), complex ? std::arg(sum) : 0});
  // The sum is rounded before its logarithm is taken, and that is added to the largest term.
  y.cancels.resize(y.value.numel());
  y.cancels[i] = (1 + std::abs(largest_) + angle_) * static_cast<double>(sizes_) / size;
}

}  // namespace crossref::reference
