#include "reference/reductions.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/moments.h"
#include "reference/reduced_dims.h"

namespace crossref::reference {
namespace {

int64_t parts_of(const Array& x) { return is_complex(x.dtype) ? 2 : 1; }

/// The real or imaginary parts of the terms of result `i`. `x` must be permuted into the reduction's order.
ConstLine terms_of(const Array& x, const Reduction& reduction, int64_t i, int64_t part) {
  const int64_t start = reduction.length == 0 ? 0 : i * reduction.length * parts_of(x) + part;
  return {x.real.data() + start, reduction.length, Eigen::InnerStride<>(parts_of(x))};
}

Output divided_sum(const Args& args, const Array& self, double divisor) {
  const Reduction reduction(args);
  const Array x = permuted(self, reduction.order);
  Output y{.value = Array::zeros(x.dtype, reduction.sizes)};
  for (int64_t i = 0; i < std::ssize(x.whole); ++i) {
    int64_t& total = y.value.whole[i / reduction.length];
    total = wrap_to(x.dtype, static_cast<int64_t>(static_cast<uint64_t>(total) + x.whole[i]));
  }
  if (cast_hides_sensitivity(args, x) && reduction.length > 0) y.cancels.resize(y.value.numel());
  const int64_t parts = parts_of(x);
  for (int64_t i = 0; i < std::ssize(y.value.real); ++i) {
    const ConstLine terms = terms_of(x, reduction, i / parts, i % parts);
    y.value.real[i] = precise_sum(terms) / divisor;
    if (!y.cancels.empty() && terms.allFinite())
      y.cancels[i / parts] += std::sqrt(terms.square().sum()) / divisor;
  }
  return y;
}

/// Reduces the terms of each result with a fresh accumulator of type `Running`.
template <class Running>
Outputs folded(const Args& args, const Array& self, DType dtype) {
  const Reduction reduction(args);
  const Array x = permuted(self, reduction.order);
  Output y{.value = Array::zeros(dtype, reduction.sizes)};
  for (int64_t i = 0, count = y.value.numel(); i < count; ++i) {
    Running running;
    for (int64_t j = 0; j < reduction.length; ++j) running.take(x, i * reduction.length + j);
    running.store(y, i);
  }
  return outputs(std::move(y));
}

/// Computes any() if `sought` is true, and all() if it is false.
Outputs truth(const Args& args, bool sought) {
  const Reduction reduction(args, Reduction::EmptyList::no_dim);
  const Array x = permuted(reduced_self(args), reduction.order);
  Array y = Array::zeros(x.dtype == DType::uint8 ? DType::uint8 : DType::boolean, reduction.sizes);
  std::ranges::fill(y.whole, sought ? 0 : 1);
  for (int64_t i = 0, count = x.numel(); i < count; ++i) {
    if ((wide_at(x, i) != WideComplex()) == sought) y.whole[i / reduction.length] = sought ? 1 : 0;
  }
  return outputs(std::move(y));
}

/// Sets result `i` to the norm of a vector whose elements have the magnitudes `sizes`.
void set_norm(Output& y, int64_t i, const std::vector<double>& sizes, double ord) {
  double& norm = y.value.real[i];
  if (ord == 0) {
    norm = std::ssize(sizes) - std::ranges::count(sizes, 0.0);
  } else if (std::ranges::any_of(sizes, [](double size) { return std::isnan(size); })) {
    norm = NAN;
  } else if (std::isinf(ord)) {
    norm = ord > 0 ? std::ranges::max(sizes) : std::ranges::min(sizes);
  } else if (!sizes.empty()) {
    // Factor out the dominant element, so that no power overflows in the reference.
    const double scale = ord > 0 ? std::ranges::max(sizes) : std::ranges::min(sizes);
    norm = scale;
    if (scale == 0 || std::isinf(scale)) return;
    long double total = 0;
    for (const double size : sizes) total += std::pow(size / scale, ord);
    norm *= std::pow(static_cast<double>(total), 1 / ord);
    // PyTorch documents that the sum of the powers may leave the accumulator's range.
    const DTypeFacts& accumulator = accumulator_facts(y.value.dtype);
    const double binade = ord * std::log2(norm);
    if (binade > std::log2(accumulator.max) - 1) y.allow(i, ord > 0 ? Leeway::nonfinite : Leeway::any);
    if (binade < accumulator.min_exponent + std::log2(sizes.size()) + 1) y.allow(i, Leeway::any);
    // The root's exponent is rounded, and a root of an order below 1 magnifies the sum's error.
    if (ord != 1 && ord != 2) y.cancels[i] = norm * (std::abs(std::log(norm)) + 1 / std::abs(ord));
  }
}

}  // namespace

int64_t reduced_count(const Args& args) { return Reduction(args).length; }

Outputs sum(const Args& args) { return outputs(divided_sum(args, accumulated_self(args), 1)); }

Outputs nansum(const Args& args) {
  Args numbers = args;
  for (double& value : numbers.tensor("self").real) value = std::isnan(value) ? 0 : value;
  return sum(numbers);
}

Outputs mean(const Args& args) {
  const Array& x = reduced_self(args);
  const DType dtype = args.has("dtype") ? parse_dtype(args.word("dtype")).value() : x.dtype;
  require(!is_whole(dtype), "the result must be floating or complex, got {}", name(dtype));
  const Array terms = accumulated_self(args);
  for (int64_t i = 0; is_half(dtype) && dtype != x.dtype && i < std::ssize(terms.real); ++i) {
    if (std::abs(terms.real[i] - x.at(i)) > 0)
      throw Uncovered("devices differ in whether they round the input to a half type first");
  }
  return outputs(divided_sum(args, terms, reduced_count(args)));
}

Outputs prod(const Args& args) {
  const Array factors = accumulated_self(args);
  return folded<RunningProduct>(args, factors, factors.dtype);
}

Outputs var_mean(const Args& args) {
  const Array& self = reduced_self(args);
  require(!is_whole(self.dtype), "self must be floating or complex, got {}", name(self.dtype));
  const Reduction reduction(args);
  const Array x = permuted(self, reduction.order);
  const double count = reduction.length;
  const char* spelling = args.has("unbiased") ? "unbiased" : "correction";
  const double freedom = std::max(0.0, count - (args.has(spelling) ? args.number(spelling) : 1));
  const double roundoff = std::ldexp(1, -accumulator_facts(x.dtype).precision);
  Output y{.value = Array::zeros(part_dtype(x.dtype), reduction.sizes)};
  Output centre{.value = Array::zeros(x.dtype, reduction.sizes)};
  y.cancels.resize(y.value.real.size());
  const int64_t parts = parts_of(x);
  for (int64_t i = 0; i < std::ssize(y.value.real); ++i) {
    double squares = 0;
    for (int64_t part = 0; part < parts; ++part) {
      const ConstLine terms = terms_of(x, reduction, i, part);
      const Moments found = moments(terms);
      squares += found.squares;
      centre.value.real[i * parts + part] = found.mean;
      if (found.infinite) {
        y.allow(i, Leeway::nonfinite);
        centre.allow(i, Leeway::nonfinite);
      }
      // A two-pass kernel adds the square of the mean's rounding error. In a constant row, that error grows
      // linearly with the count.
      const bool constant = count > 0 && (terms == terms[0]).all();
      const double residue = roundoff * (constant ? count : std::sqrt(count)) * found.mean * found.mean;
      if (std::isfinite(residue)) y.cancels[i] += residue;
    }
    y.value.real[i] = count == 0 ? NAN : squares / freedom;
  }
  return outputs(std::move(y), std::move(centre));
}

Outputs var(const Args& args) { return outputs(std::move(var_mean(args)[0])); }

Outputs standard_deviation(const Args& args) {
  Outputs all = var(args);
  Output& y = all[0];
  // Propagate the variance's `cancels` through the square root. `rate` is the factor by which the accuracy
  // rule turns `cancels` into noise.
  const double rate = std::ldexp(std::sqrt(reduced_count(args)), -accumulator_facts(y.value.dtype).precision);
  for (std::size_t i = 0; i < y.cancels.size(); ++i) {
    const double root = std::sqrt(y.value.real[i]);
    if (y.cancels[i] > 0) y.cancels[i] /= std::sqrt(y.value.real[i] + rate * y.cancels[i]) + root;
    y.value.real[i] = root;
  }
  return all;
}

Outputs logsumexp(const Args& args) {
  const Array& x = reduced_self(args);
  Outputs all = folded<RunningLogSum>(args, x, is_whole(x.dtype) ? DType::float32 : x.dtype);
  // PyTorch does not say what an empty list means here, and mostly refuses it.
  all[0].may_raise = x.rank() > 0 && args.integers("dim").empty();
  return all;
}

void settle_branch(const Args& /*args*/, const std::vector<Array>& got, Outputs& want) {
  Array& y = want[0].value;
  if (!is_complex(y.dtype)) return;
  constexpr double turn = 2 * std::numbers::pi;
  for (std::size_t i = 1; i < y.real.size(); i += 2) {
    // Limit the distance from the principal branch, because a huge angle's rounding error would excuse any
    // value.
    const double turns = std::round((got[0].real[i] - y.real[i]) / turn);
    const double reach = want[0].cancels.empty() ? 0 : want[0].cancels[i / 2];
    if (std::abs(turns) <= 16 + reach) y.real[i] += turn * turns;
  }
}

Outputs vector_norm(const Args& args) {
  const Array& self = reduced_self(args);
  require(!is_whole(self.dtype), "self must be floating or complex, got {}", name(self.dtype));
  const DType dtype = args.has("dtype") ? parse_dtype(args.word("dtype")).value() : self.dtype;
  require(facts(dtype).category == facts(self.dtype).category && promote(self.dtype, dtype) == dtype,
          "dtype must be {} or a wider type of its kind, got {}", name(self.dtype), name(dtype));
  const Reduction reduction(args);
  const double ord = args.number("ord");
  if (std::isnan(ord)) throw Undefined("ord is NaN");
  require(reduction.length > 0 || (ord >= 0 && std::isfinite(ord)), "an empty vector has no {}-norm", ord);
  const Array x = permuted(self, reduction.order);
  const bool complex = is_complex(dtype);
  Output y{.value = Array::zeros(part_dtype(dtype), reduction.sizes), .exact = std::isinf(ord) && !complex};
  y.cancels.resize(y.value.real.size());
  std::vector<double> sizes(y.cancels.empty() ? 0 : reduction.length);
  for (int64_t i = 0, at = 0; i < std::ssize(y.value.real); ++i) {
    for (double& size : sizes) {
      size = complex ? std::hypot(x.real[2 * at], x.real[2 * at + 1]) : std::abs(x.real[at]);
      ++at;
    }
    set_norm(y, i, sizes, ord);
  }
  return outputs(std::move(y));
}

Outputs any_true(const Args& args) { return truth(args, true); }

Outputs all_true(const Args& args) { return truth(args, false); }

}  // namespace crossref::reference
