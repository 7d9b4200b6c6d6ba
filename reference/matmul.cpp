#include "reference/matmul.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/eigen.h"

namespace crossref::reference {
namespace {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Unsigned arithmetic wraps where signed arithmetic would overflow.
const uint64_t* bits(const Array& array) { return reinterpret_cast<const uint64_t*>(array.whole.data()); }
uint64_t* bits(Array& array) { return reinterpret_cast<uint64_t*>(array.whole.data()); }

/// The sizes of [m, k] times [k, n].
struct Sides {
  int64_t m;
  int64_t k;
  int64_t n;
};

/// Makes matrix `at` of `c` the product of matrix `left` of `a` and matrix `right` of `b`.
void multiply(const Array& a, int64_t left, const Array& b, int64_t right, const Sides& sides, Array& c,
              int64_t at) {
  const auto [m, k, n] = sides;
  if (is_whole(a.dtype)) {
    using M = Matrix<uint64_t>;
    M::Map(bits(c) + at * m * n, m, n) =
        M::Map(bits(a) + left * m * k, m, k).lazyProduct(M::Map(bits(b) + right * k * n, k, n));
    for (int64_t i = at * m * n; i < (at + 1) * m * n; ++i) c.whole[i] = wrap_to(c.dtype, c.whole[i]);
  } else {
    using M = Matrix<double>;
    M::Map(&c.real[at * m * n], m, n).noalias() =
        M::Map(&a.real[left * m * k], m, k) * M::Map(&b.real[right * k * n], k, n);
  }
}

/// The sizes before a factor's matrix.
Shape batch_of(const Array& factor) {
  return {factor.sizes.begin(), factor.sizes.end() - std::min<int64_t>(factor.rank(), 2)};
}

/// Which of a factor's matrices each member of the broadcast batch takes.
Shape matrices_of(const Array& factor, const Shape& batch) {
  Array numbers = Array::zeros(DType::int64, batch_of(factor));
  std::iota(numbers.whole.begin(), numbers.whole.end(), 0);
  return broadcast_to(numbers, batch).whole;
}

Array broadcast_product(const Array& a, const Array& b) {
  require(a.rank() > 0 && b.rank() > 0, "both factors must have a dimension, got {} and {}", a.rank(),
          b.rank());
  const Sides sides = {.m = a.rank() > 1 ? a.sizes[a.rank() - 2] : 1,
                       .k = a.sizes.back(),
                       .n = b.rank() > 1 ? b.sizes.back() : 1};
  require(sides.k == b.sizes[std::max<int64_t>(b.rank() - 2, 0)], "sizes {} and {} cannot be multiplied",
          bracketed(a.sizes), bracketed(b.sizes));
  const Shape batch = broadcast_sizes(batch_of(a), batch_of(b));
  require_factors(a, b);
  Shape sizes = batch;
  if (a.rank() > 1) sizes.push_back(sides.m);
  if (b.rank() > 1) sizes.push_back(sides.n);
  Array c = Array::zeros(a.dtype, sizes);
  if (c.numel() == 0 || sides.k == 0) return c;
  const Shape left = matrices_of(a, batch);
  const Shape right = matrices_of(b, batch);
  for (int64_t i = 0; i < std::ssize(left); ++i) multiply(a, left[i], b, right[i], sides, c, i);
  return c;
}

/// Reads a floating weight in place, since that of a language model's head takes hundreds of megabytes.
Array times_transpose(const Array& x, const Array& weight) {
  if (weight.rank() == 1) return broadcast_product(x, weight);
  if (is_whole(x.dtype)) return broadcast_product(x, permuted(weight, {1, 0}));
  const int64_t n = weight.sizes[0];
  const int64_t k = weight.sizes[1];
  Shape sizes = x.sizes;
  sizes.back() = n;
  Array y = Array::zeros(x.dtype, sizes);
  if (y.numel() == 0 || k == 0) return y;
  using M = Matrix<double>;
  const int64_t m = y.numel() / n;
  M::Map(y.real.data(), m, n).noalias() =
      M::Map(x.real.data(), m, k) * M::Map(weight.real.data(), n, k).transpose();
  return y;
}

Array checked_product(const Array& a, const Array& b, int64_t rank) {
  require(a.rank() == rank && b.rank() == rank, "both factors must have {} dimensions, got {} and {}", rank,
          a.rank(), b.rank());
  require(a.sizes[rank - 1] == b.sizes[rank - 2] && (rank == 2 || a.sizes[0] == b.sizes[0]),
          "sizes {} and {} cannot be multiplied", bracketed(a.sizes), bracketed(b.sizes));
  require_factors(a, b);
  return product(a, b);
}

uint64_t whole_factor(const Args& args, std::string_view factor, DType dtype) {
  if (args.get_if<double>(factor) != nullptr) throw Undefined(text("{} is not an integer", factor));
  const int64_t value = args.integer(factor);
  if (wrap_to(dtype, value) != value) throw Undefined(text("{} does not fit {}", factor, name(dtype)));
  return value;
}

double real_factor(const Args& args, std::string_view factor, DType dtype) {
  const double value = args.number(factor);
  if (!(std::abs(value) <= facts(dtype).max))
    throw Undefined(text("{} does not fit {}", factor, name(dtype)));
  return value;
}

}  // namespace

Array product(const Array& a, const Array& b) {
  const int64_t m = a.sizes[a.rank() - 2];
  const int64_t k = a.sizes.back();
  const int64_t n = b.sizes.back();
  Shape sizes = a.sizes;
  sizes.back() = n;
  Array c = Array::zeros(a.dtype, sizes);
  const int64_t count = c.numel() == 0 || k == 0 ? 0 : c.numel() / (m * n);
  for (int64_t i = 0; i < count; ++i) multiply(a, i, b, i, {m, k, n}, c, i);
  return c;
}

void require_factors(const Array& a, const Array& b) {
  if (a.dtype != b.dtype && (a.numel() == 0 || b.numel() == 0))
    throw Undefined("an empty factor's dtype need not be checked");
  require(a.dtype == b.dtype, "both factors must have one dtype, got {} and {}", name(a.dtype),
          name(b.dtype));
  if (is_complex(a.dtype)) throw Uncovered("the factors are complex");
  if (a.dtype == DType::boolean) throw Undefined("PyTorch defines no sums of products of bools");
}

Outputs mm(const Args& args) { return outputs(checked_product(args.tensor("self"), args.tensor("mat2"), 2)); }

Outputs bmm(const Args& args) {
  return outputs(checked_product(args.tensor("self"), args.tensor("mat2"), 3));
}

Outputs addmm(const Args& args) {
  Output y{.value = checked_product(args.tensor("mat1"), args.tensor("mat2"), 2)};
  const DType dtype = y.value.dtype;
  const Array self = broadcast_to(args.tensor("self"), y.value.sizes);
  require(self.dtype == dtype, "self must be {} like the factors, got {}", name(dtype), name(self.dtype));
  if (is_whole(dtype)) {
    const uint64_t alpha = whole_factor(args, "alpha", dtype);
    const uint64_t beta = whole_factor(args, "beta", dtype);
    for (int64_t i = 0; i < std::ssize(self.whole); ++i) {
      y.value.whole[i] =
          wrap_to(dtype, static_cast<int64_t>(alpha * bits(y.value)[i] + beta * bits(self)[i]));
    }
    return outputs(std::move(y));
  }
  const double alpha = real_factor(args, "alpha", dtype);
  const double beta = real_factor(args, "beta", dtype);
  for (int64_t i = 0; i < std::ssize(self.real); ++i) {
    double& value = y.value.real[i];
    // PyTorch promises to ignore `self` if beta is 0. If alpha is, BLAS skips the product, and others don't.
    if (alpha == 0 && !std::isfinite(value)) y.allow(i, Leeway::nonfinite);
    value = (alpha == 0 ? 0 : alpha * value) + (beta == 0 ? 0 : beta * self.real[i]);
  }
  return outputs(std::move(y));
}

Outputs matmul(const Args& args) {
  return outputs(broadcast_product(args.tensor("self"), args.tensor("other")));
}

Outputs linear(const Args& args) {
  const Array& x = args.tensor("input");
  const Array& weight = args.tensor("weight");
  require(x.rank() > 0 && (weight.rank() == 1 || weight.rank() == 2) && x.sizes.back() == weight.sizes.back(),
          "weight must be a matrix or a vector with rows as long as the input's, got {} and {}",
          bracketed(weight.sizes), bracketed(x.sizes));
  require_factors(x, weight);
  Output y{.value = times_transpose(x, weight)};
  const Array* given = args.optional_tensor("bias");
  if (given == nullptr) return outputs(std::move(y));
  // ATen picks addmm, or matmul and add, by the input's rank and strides, and they take different biases.
  if (given->dtype != x.dtype) throw Undefined("a bias of another dtype may be converted or refused");
  if (given->rank() > 1 && (x.rank() != 2 || weight.rank() != 2))
    throw Uncovered("the bias has several dimensions, and a factor is no matrix");
  y.may_raise = weight.rank() == 1;
  const Array bias = broadcast_to(*given, y.value.sizes);
  flat(y.value) += flat(bias);
  for (std::size_t i = 0; i < bias.whole.size(); ++i)
    y.value.whole[i] = wrap_to(x.dtype, static_cast<int64_t>(bits(y.value)[i] + bits(bias)[i]));
  return outputs(std::move(y));
}

}  // namespace crossref::reference
