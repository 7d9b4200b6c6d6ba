#include "reference/matmul.h"

#include <cmath>

#include "reference/eigen.h"

namespace crossref::reference {
namespace {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Unsigned arithmetic wraps where signed arithmetic would overflow.
const uint64_t* bits(const Array& array) { return reinterpret_cast<const uint64_t*>(array.whole.data()); }
uint64_t* bits(Array& array) { return reinterpret_cast<uint64_t*>(array.whole.data()); }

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
  for (int64_t i = 0; i < count; ++i) {
    if (is_whole(a.dtype)) {
      using M = Matrix<uint64_t>;
      M::Map(bits(c) + i * m * n, m, n) =
          M::Map(bits(a) + i * m * k, m, k).lazyProduct(M::Map(bits(b) + i * k * n, k, n));
    } else {
      using M = Matrix<double>;
      M::Map(&c.real[i * m * n], m, n).noalias() =
          M::Map(&a.real[i * m * k], m, k) * M::Map(&b.real[i * k * n], k, n);
    }
  }
  for (int64_t& value : c.whole) value = wrap_to(c.dtype, value);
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

}  // namespace crossref::reference
