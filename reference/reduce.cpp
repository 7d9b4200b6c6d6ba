#include "reference/reduce.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/moments.h"

namespace crossref::reference {
namespace {

/// How `dim` and `keepdim` split the dimensions of `self`.
struct Reduction {
  Shape order;  ///< The kept dimensions, and then the reduced ones.
  Shape sizes;  ///< Of the result.
  int64_t length = 1;

  explicit Reduction(const Args& args) {
    const Array& x = args.tensor("self");
    const Shape dims = args.integers("dim");
    std::vector<bool> reduced(std::max<int64_t>(x.rank(), 1), dims.empty());
    for (const int64_t given : dims) {
      const int64_t dim = wrap_dim(given, x.rank());
      require(!reduced[dim], "dim must name dimension {} only once", dim);
      reduced[dim] = true;
    }
    Shape last;
    for (int64_t dim = 0; dim < x.rank(); ++dim) {
      (reduced[dim] ? last : order).push_back(dim);
      if (reduced[dim]) length = numel({length, x.sizes[dim]});
      if (!reduced[dim] || args.flag("keepdim")) sizes.push_back(reduced[dim] ? 1 : x.sizes[dim]);
    }
    order.insert(order.end(), last.begin(), last.end());
  }

  /// The elements that go into result `i`, out of those of an input that was permuted into `order`.
  template <class T>
  [[nodiscard]] auto terms(const std::vector<T>& values, int64_t i) const {
    return Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>(values.data() + i * length, length);
  }
};

const Array& common_self(const Args& args) {
  require_common_dtype(args.tensor("self"));
  return args.tensor("self");
}

/// `self` in the dtype of a sum, to which it is cast before anything is added.
Array summands(const Args& args) {
  const Array& x = common_self(args);
  const DType dtype = dtype_argument(args, "dtype", is_whole(x.dtype) ? DType::int64 : x.dtype);
  if (dtype == x.dtype) return x;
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

/// Whether a cast hides the terms of a floating sum from perturbation. The formula then gives their size.
bool hides_terms(const Args& args, const Array& terms) {
  return is_floating(terms.dtype) && terms.dtype != args.tensor("self").dtype;
}

int64_t wrapping_add(DType dtype, int64_t a, int64_t b) {
  return wrap_to(dtype, static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b)));
}

Output divided_sum(const Args& args, const Array& self, double divisor) {
  const Reduction reduction(args);
  const Array x = permuted(self, reduction.order);
  Output y{.value = Array::zeros(x.dtype, reduction.sizes)};
  for (int64_t i = 0; i < std::ssize(y.value.whole); ++i) {
    for (const int64_t term : reduction.terms(x.whole, i))
      y.value.whole[i] = wrapping_add(x.dtype, y.value.whole[i], term);
  }
  const bool hidden = hides_terms(args, x) && reduction.length > 0;
  for (int64_t i = 0; i < std::ssize(y.value.real); ++i) {
    const auto terms = reduction.terms(x.real, i);
    y.value.real[i] = precise_sum(terms) / divisor;
    if (hidden) y.cancels.push_back(terms.allFinite() ? std::sqrt(terms.square().sum()) / divisor : 0);
  }
  return y;
}

/// Orders the elements of an array, with NaN above every number and equal to itself.
struct Order {
  const Array& x;
  bool descending = true;

  /// Whether element `a` comes strictly before element `b`.
  bool operator()(int64_t a, int64_t b) const {
    if (!descending) std::swap(a, b);
    if (x.real.empty()) return x.whole[a] > x.whole[b];
    return x.real[a] > x.real[b] || (std::isnan(x.real[a]) && !std::isnan(x.real[b]));
  }
};

void copy_element(const Array& from, int64_t source, Array& to, int64_t target) {
  if (from.real.empty()) {
    to.whole[target] = from.whole[source];
  } else {
    to.real[target] = from.real[source];
  }
}

/// The largest elements, and the first index of each.
Outputs maxima(const Args& args) {
  const Reduction reduction(args);
  require(reduction.length > 0, "the reduced dimensions must not be empty");
  const Array x = permuted(common_self(args), reduction.order);
  const Order before{x};
  Array values = Array::zeros(x.dtype, reduction.sizes);
  Array indices = Array::zeros(DType::int64, reduction.sizes);
  for (int64_t i = 0; i < std::ssize(indices.whole); ++i) {
    const int64_t start = i * reduction.length;
    int64_t best = start;
    for (int64_t at = start + 1; at < start + reduction.length; ++at) {
      if (before(at, best)) best = at;
    }
    copy_element(x, best, values, i);
    indices.whole[i] = best - start;
  }
  return outputs(std::move(values), std::move(indices));
}

/// The lines of topk's input, and those of its outputs.
struct TopLines {
  const Array& x;
  int64_t dim;
  Lines in;
  Shape sizes;
  Lines out;
  Order before;

  explicit TopLines(const Args& args)
      : x(common_self(args)),
        dim(wrap_dim(args.integer("dim"), x.rank())),
        in(x.sizes, dim),
        sizes(x.sizes),
        out(in),
        before{x, args.flag("largest")} {
    const int64_t k = args.integer("k");
    require(k >= 0 && k <= in.length, "k must lie in [0, {}], got {}", in.length, k);
    if (x.rank() == 0 && k == 0) throw Undefined("a scalar has no dimension that could be empty");
    if (x.rank() > 0) sizes[dim] = k;
    out.length = k;
  }

  /// Sets one line of both outputs to the elements at these indices.
  void select(int64_t line, const Shape& indices, Outputs& results) const {
    for (int64_t j = 0; j < out.length; ++j) {
      const int64_t target = out.start(line) + j * out.step;
      copy_element(x, in.start(line) + indices[j] * in.step, results[0].value, target);
      results[1].value.whole[target] = indices[j];
    }
  }

  /// Moves the indices of the k best elements to the front, in order.
  void rank(int64_t line, Shape& indices) const {
    const int64_t start = in.start(line);
    std::ranges::partial_sort(indices, indices.begin() + out.length, [&](int64_t a, int64_t b) {
      const int64_t left = start + a * in.step;
      const int64_t right = start + b * in.step;
      return a < b ? !before(right, left) : before(left, right);
    });
  }
};

}  // namespace

int64_t reduced_count(const Args& args) { return Reduction(args).length; }

Outputs sum(const Args& args) { return outputs(divided_sum(args, summands(args), 1)); }

Outputs mean(const Args& args) {
  const Array& x = common_self(args);
  const DType dtype = dtype_argument(args, "dtype", x.dtype);
  require(is_floating(dtype), "the result must be floating, got {}", name(dtype));
  const Array terms = summands(args);
  for (int64_t i = 0; is_half(dtype) && dtype != x.dtype && i < std::ssize(terms.real); ++i) {
    if (std::abs(terms.real[i] - x.at(i)) > 0)
      throw Uncovered("devices differ in whether they round the input to a half type first");
  }
  return outputs(divided_sum(args, terms, reduced_count(args)));
}

Outputs var(const Args& args) {
  const Array& self = common_self(args);
  require(is_floating(self.dtype), "self must be floating, got {}", name(self.dtype));
  const Reduction reduction(args);
  const Array x = permuted(self, reduction.order);
  const double count = reduction.length;
  const double freedom = std::max(0.0, count - (args.has("correction") ? args.number("correction") : 1));
  const double roundoff = x.dtype == DType::float64 ? 0x1p-53 : 0x1p-24;
  Output y{.value = Array::zeros(x.dtype, reduction.sizes)};
  for (int64_t i = 0; i < std::ssize(y.value.real); ++i) {
    const auto terms = reduction.terms(x.real, i);
    const Moments found = moments(terms);
    y.value.real[i] = count == 0 ? NAN : found.squares / freedom;
    if (found.infinite) y.allow(i, Leeway::nonfinite);
    // Two passes add the square of the mean's rounding error, which in a constant row grows as the count.
    const bool constant = count > 0 && (terms == terms[0]).all();
    const double residue = roundoff * (constant ? count : std::sqrt(count)) * found.mean * found.mean;
    y.cancels.push_back(std::isfinite(residue) ? residue : 0);
  }
  return outputs(std::move(y));
}

Outputs amax(const Args& args) { return outputs(std::move(maxima(args)[0])); }

Outputs argmax(const Args& args) {
  Output indices = std::move(maxima(args)[1]);
  indices.may_raise = args.tensor("self").dtype == DType::boolean;
  return outputs(std::move(indices));
}

Outputs cumsum(const Args& args) {
  Output y{.value = summands(args)};
  Array& x = y.value;
  y.may_raise = x.dtype == DType::boolean;
  const Lines lines(x.sizes, wrap_dim(args.integer("dim"), x.rank()));
  if (hides_terms(args, x)) y.cancels.resize(x.real.size());
  for (int64_t line = 0; line < lines.count && lines.length > 0; ++line) {
    int64_t whole = 0;
    long double real = 0;
    double squares = 0;
    for (int64_t j = 0, at = lines.start(line); j < lines.length; ++j, at += lines.step) {
      if (x.real.empty()) {
        x.whole[at] = whole = wrapping_add(x.dtype, whole, x.whole[at]);
        continue;
      }
      real += x.real[at];
      squares += x.real[at] * x.real[at];
      x.real[at] = static_cast<double>(real);
      if (!y.cancels.empty() && std::isfinite(squares)) y.cancels[at] = std::sqrt(squares);
    }
  }
  return outputs(std::move(y));
}

Outputs topk(const Args& args) {
  const TopLines lines(args);
  Outputs results =
      outputs(Array::zeros(lines.x.dtype, lines.sizes), Array::zeros(DType::int64, lines.sizes));
  results[0].may_raise = lines.x.dtype == DType::boolean;
  Shape indices;
  for (int64_t line = 0; line < lines.in.count && lines.out.length > 0; ++line) {
    indices.resize(lines.in.length);
    std::iota(indices.begin(), indices.end(), 0);
    lines.rank(line, indices);
    lines.select(line, indices, results);
  }
  return results;
}

void settle_topk(const Args& args, const std::vector<Array>& got, Outputs& want) {
  if (got.size() < 2 || got[1].whole.size() != want[1].value.whole.size()) return;
  const TopLines lines(args);
  Shape chosen(lines.out.length);
  Shape ranked;
  for (int64_t line = 0; line < lines.in.count && lines.out.length > 0; ++line) {
    const auto place = [&](int64_t j) { return lines.out.start(line) + j * lines.out.step; };
    const auto element = [&](int64_t index) { return lines.in.start(line) + index * lines.in.step; };
    for (int64_t j = 0; j < lines.out.length; ++j) chosen[j] = got[1].whole[place(j)];
    ranked = chosen;
    std::ranges::sort(ranked);
    if (ranked.front() < 0 || ranked.back() >= lines.in.length ||
        std::ranges::adjacent_find(ranked) != ranked.end()) {
      continue;
    }
    ranked = chosen;
    if (!args.flag("sorted")) lines.rank(line, ranked);
    bool right = true;
    for (int64_t j = 0; j < lines.out.length; ++j) {
      const int64_t theirs = element(ranked[j]);
      const int64_t ours = element(want[1].value.whole[place(j)]);
      right = right && !lines.before(theirs, ours) && !lines.before(ours, theirs);
    }
    if (right) lines.select(line, chosen, want);
  }
}

}  // namespace crossref::reference
