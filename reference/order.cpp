#include "reference/order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/eigen.h"
#include "reference/reduced_dims.h"

namespace crossref::reference {
namespace {

const Array& ordered_self(const Args& args) {
  require_common_dtype(args.tensor("self"));
  return args.tensor("self");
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

  [[nodiscard]] bool ties(int64_t a, int64_t b) const { return !(*this)(a, b) && !(*this)(b, a); }

  [[nodiscard]] bool is_nan(int64_t a) const { return !x.real.empty() && std::isnan(x.real[a]); }

  /// Whether `a` takes the place of `b` as the extreme.
  [[nodiscard]] bool displaces(int64_t a, int64_t b) const {
    return !is_nan(b) && (is_nan(a) || (*this)(a, b));
  }
};

void copy_element(const Array& from, int64_t source, Array& to, int64_t target) {
  if (from.real.empty()) {
    to.whole[target] = from.whole[source];
  } else {
    to.real[target] = from.real[source];
  }
}

/// For each result, the element at `choose(x, start, length)`, and its index from `start`.
template <class Choose>
Outputs selected(const Args& args, Choose choose) {
  const Reduction reduction(args);
  require(reduction.length > 0, "the reduced dimensions must not be empty");
  const Array x = permuted(ordered_self(args), reduction.order);
  Array values = Array::zeros(x.dtype, reduction.sizes);
  Array indices = Array::zeros(DType::int64, reduction.sizes);
  for (int64_t i = 0; i < std::ssize(indices.whole); ++i) {
    const int64_t start = i * reduction.length;
    const int64_t chosen = choose(x, start, reduction.length);
    copy_element(x, chosen, values, i);
    indices.whole[i] = chosen - start;
  }
  return outputs(std::move(values), std::move(indices));
}

Outputs extremes(const Args& args, bool largest) {
  return selected(args, [&](const Array& x, int64_t start, int64_t length) {
    const Order order{x, largest};
    int64_t best = start;
    for (int64_t at = start + 1; at < start + length; ++at) {
      if (order.displaces(at, best)) best = at;
    }
    return best;
  });
}

/// Lets the kernel raise for a bool input, which the op need not support.
Outputs refusing_bool(const Args& args, Outputs results) {
  results[0].may_raise = args.tensor("self").dtype == DType::boolean;
  return results;
}

/// The index of the element with 0-based rank `rank` among the `length` elements that begin at `start`.
int64_t ranked_element(const Array& x, int64_t start, int64_t length, int64_t rank) {
  Shape places(length);
  std::iota(places.begin(), places.end(), start);
  const Order before{x, false};
  std::ranges::nth_element(places, places.begin() + rank,
                           [&](int64_t a, int64_t b) { return a < b ? !before(b, a) : before(a, b); });
  return places[rank];
}

Outputs running_extremes(const Args& args, bool largest) {
  const Array& x = ordered_self(args);
  const Lines lines(x.sizes, wrap_dim(args.integer("dim"), x.rank()));
  const Order order{x, largest};
  Array values = Array::zeros(x.dtype, x.sizes);
  Array indices = Array::zeros(DType::int64, x.sizes);
  for (int64_t line = 0; line < lines.count && lines.length > 0; ++line) {
    const int64_t start = lines.start(line);
    for (int64_t j = 0, at = start, best = start; j < lines.length; ++j, at += lines.step) {
      // Every device returns the index of the last of equal elements, which decides where the gradient goes.
      if (!order.displaces(best, at)) best = at;
      copy_element(x, best, values, at);
      indices.whole[at] = (best - start) / lines.step;
    }
  }
  return outputs(std::move(values), std::move(indices));
}

/// Accepts the kernel's index wherever it selects an equal element. With `running`, a line has one result per
/// element, as in cummax. Otherwise it has a single result.
void settle_ties(const Args& args, const std::vector<Array>& got, Outputs& want, bool running) {
  const Array& x = args.tensor("self");
  const Lines in(x.sizes, wrap_dim(args.integer("dim"), x.rank()));
  Lines out = in;
  if (!running) out.length = 1;
  const Order order{x};
  for (int64_t line = 0; line < in.count && in.length > 0; ++line) {
    for (int64_t j = 0, at = out.start(line); j < out.length; ++j, at += out.step) {
      const int64_t theirs = got[1].whole[at];
      int64_t& ours = want[1].value.whole[at];
      if (theirs < 0 || theirs > (running ? j : in.length - 1)) continue;
      if (order.ties(in.start(line) + theirs * in.step, in.start(line) + ours * in.step)) ours = theirs;
    }
  }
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
      : x(ordered_self(args)),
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
    const auto earlier = [&](int64_t a, int64_t b) {
      const int64_t left = start + a * in.step;
      const int64_t right = start + b * in.step;
      return a < b ? !before(right, left) : before(left, right);
    };
    if (out.length == std::ssize(indices)) {
      std::ranges::sort(indices, earlier);
    } else {
      std::ranges::partial_sort(indices, indices.begin() + out.length, earlier);
    }
  }
};

Args as_topk(const Args& args) {
  const Array& x = args.tensor("self");
  const int64_t length = Lines(x.sizes, wrap_dim(args.integer("dim"), x.rank())).length;
  return args.with({{"k", length}, {"largest", args.flag("descending")}, {"sorted", true}});
}

}  // namespace

Outputs max_along(const Args& args) { return extremes(args, true); }

Outputs min_along(const Args& args) { return extremes(args, false); }

Outputs amax(const Args& args) { return outputs(std::move(max_along(args)[0])); }

Outputs amin(const Args& args) { return outputs(std::move(min_along(args)[0])); }

Outputs aminmax(const Args& args) {
  return outputs(std::move(min_along(args)[0]), std::move(max_along(args)[0]));
}

Outputs argmax(const Args& args) { return refusing_bool(args, outputs(std::move(max_along(args)[1]))); }

Outputs argmin(const Args& args) { return refusing_bool(args, outputs(std::move(min_along(args)[1]))); }

Outputs cummax(const Args& args) { return running_extremes(args, true); }

Outputs cummin(const Args& args) { return running_extremes(args, false); }

Outputs kthvalue(const Args& args) {
  const int64_t k = args.integer("k");
  const int64_t most = Reduction(args).length;
  require(k >= 1 && k <= most, "k must lie in [1, {}], got {}", most, k);
  return refusing_bool(args, selected(args, [&](const Array& x, int64_t start, int64_t length) {
                         return ranked_element(x, start, length, k - 1);
                       }));
}

Outputs median_along(const Args& args) {
  return refusing_bool(args, selected(args, [](const Array& x, int64_t start, int64_t length) {
                         for (int64_t at = start; at < start + length; ++at) {
                           if (Order{x}.is_nan(at)) return at;
                         }
                         return ranked_element(x, start, length, (length - 1) / 2);
                       }));
}

Outputs median(const Args& args) {
  const Array& x = ordered_self(args);
  if (x.numel() > 0) return outputs(std::move(median_along(args)[0]));
  if (!is_floating(x.dtype)) throw Undefined("the median of nothing is NaN, which the dtype cannot hold");
  Array y = Array::zeros(x.dtype, {});
  y.real[0] = NAN;
  return outputs(std::move(y));
}

void settle_selection(const Args& args, const std::vector<Array>& got, Outputs& want) {
  settle_ties(args, got, want, false);
}

void settle_running_extreme(const Args& args, const std::vector<Array>& got, Outputs& want) {
  settle_ties(args, got, want, true);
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
      right = right && lines.before.ties(theirs, ours);
    }
    if (right) lines.select(line, chosen, want);
  }
}

Outputs sort_along(const Args& args) {
  Outputs results = topk(as_topk(args));
  results[0].may_raise = false;
  return results;
}

void settle_sort(const Args& args, const std::vector<Array>& got, Outputs& want) {
  if (!args.has("stable") || !args.flag("stable")) settle_topk(as_topk(args), got, want);
}

}  // namespace crossref::reference
