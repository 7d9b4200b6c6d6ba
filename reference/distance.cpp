#include "reference/distance.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace crossref::reference {
namespace {

using Row = std::span<const double>;

Row row_of(const Array& x, int64_t row) { return Row(x.real).subspan(row * x.sizes.back(), x.sizes.back()); }

void put_distance(Row a, Row b, double p, Output& y, int64_t at) {
  long double total = 0;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const double gap = std::abs(a[k] - b[k]);
    if (p == 0) {
      // A kernel may count a NaN as a difference, or propagate it.
      if (std::isnan(gap)) y.allow(at, Leeway::nonfinite);
      total += gap != 0 ? 1 : 0;
    } else if (std::isinf(p)) {
      if (gap > total || std::isnan(gap)) total = gap;
    } else {
      total += p == 2 ? gap * gap : std::pow(gap, p);
    }
  }
  const auto sum = static_cast<double>(total);
  y.value.real[at] = p == 0 || std::isinf(p) ? sum : std::pow(sum, 1 / p);
}

/// For p = 2, PyTorch documents that it may compute sqrt(|a|^2 + |b|^2 - 2ab). That cancels, and turns an
/// infinity into NaN.
void allow_for_expansion(Row a, Row b, Output& y, int64_t at) {
  double squares = 0;
  for (std::size_t k = 0; k < a.size(); ++k) squares += a[k] * a[k] + b[k] * b[k];
  if (std::isinf(squares)) y.allow(at, Leeway::nonfinite);
  const double least = std::sqrt(std::ldexp(squares, -facts(y.value.dtype).precision));
  y.cancels.resize(y.value.numel());
  if (squares > 0) y.cancels[at] = squares / (2 * (y.value.real[at] + least));
}

/// The derivative of a distance with respect to one coordinate's difference. It is 0 where it is not defined.
double slope(double gap, double distance, double p, DType dtype) {
  if (p == 0 || gap == 0) return 0;
  const double sign = std::copysign(1.0, gap);
  if (p == 1) return sign;
  if (std::isinf(p)) return round_to(dtype, std::abs(gap)) == distance ? sign : 0;
  if (distance == 0) return 0;
  return p == 2 ? gap / distance : sign * std::pow(std::abs(gap) / distance, p - 1);
}

/// Adds to row `row` of `y` the gradient of `a` that comes through its distance from `b`.
void add_gradient(Row a, Row b, double distance, double grad, double p, Output& y, int64_t row) {
  for (int64_t k = 0; k < std::ssize(a); ++k) {
    const int64_t at = row * std::ssize(a) + k;
    const double gap = a[k] - b[k];
    // A distance that is not finite has no derivative.
    if (!std::isfinite(gap) || !std::isfinite(distance)) y.allow(at, Leeway::any);
    const double term = p == 0 ? 0 : grad * slope(gap, distance, p, y.value.dtype);
    y.value.real[at] += term;
    // Perturbing the inputs makes the largest difference unequal to the saved distance, so the noise estimate
    // cannot see these terms. Report their magnitude here.
    if (std::isinf(p)) {
      y.cancels.resize(y.value.numel());
      y.cancels[at] = std::hypot(y.cancels[at], term);
    }
  }
}

void require_points(const Array& x, std::string_view what) {
  require(is_floating(x.dtype), "{} must be floating, got {}", what, name(x.dtype));
  require(x.rank() >= 2, "{} must have at least 2 dimensions, got {}", what, x.rank());
}

/// The two sets of points of a cdist call, broadcast to the same batch sizes.
struct PointSets {
  Array x1;
  Array x2;
  Shape distances;  ///< The sizes of the result.
  int64_t rows1;
  int64_t rows2;

  explicit PointSets(const Args& args) {
    const Array& a = args.tensor("x1");
    const Array& b = args.tensor("x2");
    require_points(a, "x1");
    require_points(b, "x2");
    require(a.sizes.back() == b.sizes.back(), "x1 and x2 must have rows of one length, got {} and {}",
            a.sizes.back(), b.sizes.back());
    if (a.dtype != b.dtype) throw Undefined("x1 and x2 have different dtypes");
    const Shape batch =
        broadcast_sizes({a.sizes.begin(), a.sizes.end() - 2}, {b.sizes.begin(), b.sizes.end() - 2});
    const auto batched = [&](int64_t rows, int64_t columns) {
      Shape sizes = batch;
      sizes.insert(sizes.end(), {rows, columns});
      return sizes;
    };
    rows1 = a.sizes[a.rank() - 2];
    rows2 = b.sizes[b.rank() - 2];
    x1 = broadcast_to(a, batched(rows1, a.sizes.back()));
    x2 = broadcast_to(b, batched(rows2, a.sizes.back()));
    distances = batched(rows1, rows2);
  }

  /// The two points of distance number `i`.
  [[nodiscard]] Row first(int64_t i) const { return row_of(x1, i / rows2); }
  [[nodiscard]] Row second(int64_t i) const { return row_of(x2, i / (rows1 * rows2) * rows2 + i % rows2); }
};

/// These ops do not validate `p`. Only the public functions that call them do.
double unchecked_exponent(const Args& args) {
  if (!(args.number("p") >= 0)) throw Undefined("p is negative");
  return args.number("p");
}

const Array& matrix_of_points(const Args& args) {
  const Array& x = args.tensor("self");
  if (x.rank() > 2 || (x.rank() > 0 && x.sizes[0] < 2 && (x.rank() == 1 || !is_floating(x.dtype))))
    throw Undefined("self is no floating matrix");
  require_points(x, "self");
  return x;
}

Shape pairs_of(const Array& x) { return {x.sizes[0] * (x.sizes[0] - 1) / 2}; }

const Array& per_distance(const Args& args, std::string_view what, const Shape& sizes, DType dtype) {
  const Array& array = args.tensor(what);
  if (array.sizes != sizes) throw Undefined(text("{} does not have the sizes of the distances", what));
  if (array.dtype != dtype && array.numel() == 0) throw Undefined(text("{} has another dtype", what));
  require(array.dtype == dtype, "{} must be {}, got {}", what, name(dtype), name(array.dtype));
  return array;
}

}  // namespace

Outputs cdist_forward(const Args& args) {
  const PointSets points(args);
  const double p = args.number("p");
  require(p >= 0, "p must not be negative, got {}", p);
  const int64_t mode = args.has("compute_mode") ? args.integer("compute_mode") : 0;
  require(mode >= 0 && mode <= 2, "compute_mode must be 0, 1 or 2, got {}", mode);
  constexpr int64_t most_direct_rows = 25;
  const bool expands =
      p == 2 && (mode == 1 || (mode == 0 && std::max(points.rows1, points.rows2) > most_direct_rows));
  Output y{.value = Array::zeros(points.x1.dtype, points.distances)};
  for (int64_t i = 0; i < std::ssize(y.value.real); ++i) {
    put_distance(points.first(i), points.second(i), p, y, i);
    if (expands) allow_for_expansion(points.first(i), points.second(i), y, i);
  }
  return outputs(std::move(y));
}

Outputs cdist_backward(const Args& args) {
  const PointSets points(args);
  const double p = unchecked_exponent(args);
  const Array& grad = per_distance(args, "grad_output", points.distances, points.x1.dtype);
  const Array& distances = per_distance(args, "cdist", points.distances, points.x1.dtype);
  // With nothing to compute, ATen does not broadcast the gradient, which autograd takes either way.
  if (grad.numel() == 0 || points.x1.numel() == 0)
    return outputs(Array::zeros(points.x1.dtype, args.tensor("x1").sizes));
  Output y{.value = Array::zeros(points.x1.dtype, points.x1.sizes)};
  for (int64_t i = 0; i < std::ssize(grad.real); ++i)
    add_gradient(points.first(i), points.second(i), distances.real[i], grad.real[i], p, y, i / points.rows2);
  return outputs(std::move(y));
}

Outputs pdist_forward(const Args& args) {
  const Array& x = matrix_of_points(args);
  const double p = unchecked_exponent(args);
  Output y{.value = Array::zeros(x.dtype, pairs_of(x))};
  int64_t pair = 0;
  for (int64_t i = 0; i < x.sizes[0]; ++i) {
    for (int64_t j = i + 1; j < x.sizes[0]; ++j) put_distance(row_of(x, i), row_of(x, j), p, y, pair++);
  }
  return outputs(std::move(y));
}

Outputs pdist_backward(const Args& args) {
  const Array& x = matrix_of_points(args);
  const double p = unchecked_exponent(args);
  const Array& grad = per_distance(args, "grad_output", pairs_of(x), x.dtype);
  const Array& distances = per_distance(args, "pdist", pairs_of(x), x.dtype);
  Output y{.value = Array::zeros(x.dtype, x.sizes)};
  int64_t pair = 0;
  for (int64_t i = 0; i < x.sizes[0]; ++i) {
    for (int64_t j = i + 1; j < x.sizes[0]; ++j, ++pair) {
      add_gradient(row_of(x, i), row_of(x, j), distances.real[pair], grad.real[pair], p, y, i);
      add_gradient(row_of(x, j), row_of(x, i), distances.real[pair], grad.real[pair], p, y, j);
    }
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
