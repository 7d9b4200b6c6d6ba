#include "reference/matmul.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>

#include "reference/eigen.h"
#include "reference/gemm/gemm.h"

namespace crossref::reference {
namespace {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Unsigned arithmetic wraps where signed arithmetic would overflow.
const uint64_t* bits(const Array& array) { return reinterpret_cast<const uint64_t*>(array.whole.data()); }
uint64_t* bits(Array& array) { return reinterpret_cast<uint64_t*>(array.whole.data()); }

using Complex = std::complex<double>;

const Complex* numbers(const Array& array) { return reinterpret_cast<const Complex*>(array.real.data()); }
Complex* numbers(Array& array) { return reinterpret_cast<Complex*>(array.real.data()); }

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
  } else if (is_complex(a.dtype)) {
    for (int64_t row = 0; row < m; ++row) {
      for (int64_t term = 0; term < k; ++term) {
        const Complex factor = numbers(a)[(left * m + row) * k + term];
        for (int64_t column = 0; column < n; ++column)
          numbers(c)[(at * m + row) * n + column] += factor * numbers(b)[(right * k + term) * n + column];
      }
    }
  } else {
    gemm({&a.real[left * m * k], &b.real[right * k * n], &c.real[at * m * n], m, k, n});
  }
}

void require_one_dtype(const Array& a, const Array& b) {
  if (a.dtype != b.dtype && (a.numel() == 0 || b.numel() == 0))
    throw Undefined("an empty factor's dtype need not be checked");
  require(a.dtype == b.dtype, "both factors must have one dtype, got {} and {}", name(a.dtype),
          name(b.dtype));
  if (a.dtype == DType::boolean) throw Undefined("PyTorch defines no sums of products of bools");
}

/// Kernels differ on how an infinity or a NaN spreads to the two parts of a complex result.
void allow_for_complex_infinities(Output& y) {
  for (int64_t i = 0; is_complex(y.value.dtype) && i < y.value.numel(); ++i) {
    if (!std::isfinite(y.value.real[2 * i] + y.value.real[2 * i + 1])) y.allow(i, Leeway::any);
  }
}

Outputs finished(Output y) {
  allow_for_complex_infinities(y);
  return outputs(std::move(y));
}

Outputs finished(Array y) { return finished(Output{.value = std::move(y)}); }

/// The batch sizes of a factor: all but its last two dimensions.
Shape batch_of(const Array& factor) {
  return {factor.sizes.begin(), factor.sizes.end() - std::min<int64_t>(factor.rank(), 2)};
}

/// For each item of the broadcast batch, the index of the factor's matrix that it uses.
Shape matrices_of(const Array& factor, const Shape& batch) {
  Array order = Array::zeros(DType::int64, batch_of(factor));
  std::iota(order.whole.begin(), order.whole.end(), 0);
  return broadcast_to(order, batch).whole;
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
  require_one_dtype(a, b);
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

/// Computes x @ weight.T without copying a floating weight, which in a language model's head takes hundreds
/// of megabytes.
Array times_transpose(const Array& x, const Array& weight) {
  if (weight.rank() == 1) return broadcast_product(x, weight);
  if (!is_floating(x.dtype)) return broadcast_product(x, permuted(weight, {1, 0}));
  const int64_t n = weight.sizes[0];
  const int64_t k = weight.sizes[1];
  Shape sizes = x.sizes;
  sizes.back() = n;
  Array y = Array::zeros(x.dtype, sizes);
  if (y.numel() == 0 || k == 0) return y;
  gemm({x.real.data(), weight.real.data(), y.real.data(), y.numel() / n, k, n, /*b_is_transposed=*/true});
  return y;
}

Array checked_product(const Array& a, const Array& b, int64_t rank) {
  require(a.rank() == rank && b.rank() == rank, "both factors must have {} dimensions, got {} and {}", rank,
          a.rank(), b.rank());
  require(a.sizes[rank - 1] == b.sizes[rank - 2] && (rank == 2 || a.sizes[0] == b.sizes[0]),
          "sizes {} and {} cannot be multiplied", bracketed(a.sizes), bracketed(b.sizes));
  require_one_dtype(a, b);
  return product(a, b);
}

Array vector_product(const Array& a, int64_t rank, const Array& b) {
  require(a.rank() == rank && b.rank() == 1, "the factors must have {} and 1 dimensions, got {} and {}", rank,
          a.rank(), b.rank());
  return broadcast_product(a, b);
}

Array reshaped(Array array, Shape sizes) {
  array.sizes = std::move(sizes);
  return array;
}

/// Converts to a wider dtype. Floating values are not rounded, because that would erase the small
/// perturbations that measure sensitivity to the inputs.
Array widened(Array array, DType dtype) {
  if (is_whole(array.dtype) && !is_complex(dtype)) return cast(array, dtype);
  if (is_complex(dtype) && !is_complex(array.dtype)) {
    Array result = Array::zeros(dtype, array.sizes);
    for (int64_t i = 0; i < array.numel(); ++i) result.real[2 * i] = array.at(i);
    return result;
  }
  array.dtype = dtype;
  return array;
}

uint64_t integer_factor(const Args& args, std::string_view factor, DType dtype) {
  if (args.get_if<double>(factor) != nullptr) throw Undefined(text("{} is not an integer", factor));
  const int64_t value = args.integer(factor);
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  if (wrap_to(dtype, value) != value) throw Undefined(text("{} does not fit {}", factor, name(dtype)));
  return value;
}

double real_factor(const Args& args, std::string_view factor, DType dtype) {
  const double value = args.number(factor);
  if (!(std::abs(value) <= facts(dtype).max))
    throw Undefined(text("{} does not fit {}", factor, name(dtype)));
  return value;
}

/// `alpha` times `term`, plus `beta` times `added`.
Outputs scaled_sum(const Args& args, Array term, const Array& added) {
  Output y{.value = std::move(term)};
  const DType dtype = y.value.dtype;
  const Array self = broadcast_to(added, y.value.sizes);
  require(self.dtype == dtype, "self must be {} like the factors, got {}", name(dtype), name(self.dtype));
  if (is_whole(dtype)) {
    const uint64_t alpha = integer_factor(args, "alpha", dtype);
    const uint64_t beta = integer_factor(args, "beta", dtype);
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
    // PyTorch documents that `self` is ignored if beta is 0. If alpha is 0, BLAS skips the product, but other
    // kernels do not.
    if (alpha == 0 && !std::isfinite(value)) y.allow(is_complex(dtype) ? i / 2 : i, Leeway::nonfinite);
    value = (alpha == 0 ? 0 : alpha * value) + (beta == 0 ? 0 : beta * self.real[i]);
  }
  return finished(std::move(y));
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
  require_one_dtype(a, b);
  if (is_complex(a.dtype)) throw Uncovered("the factors are complex");
}

Outputs mm(const Args& args) {
  return finished(checked_product(args.tensor("self"), args.tensor("mat2"), 2));
}

Outputs bmm(const Args& args) {
  return finished(checked_product(args.tensor("self"), args.tensor("mat2"), 3));
}

Outputs mv(const Args& args) { return finished(vector_product(args.tensor("self"), 2, args.tensor("vec"))); }

Outputs dot(const Args& args) {
  return finished(vector_product(args.tensor("self"), 1, args.tensor("tensor")));
}

Outputs vdot(const Args& args) {
  Array x = args.tensor("self");
  for (int64_t i = 0; is_complex(x.dtype) && i < x.numel(); ++i) numbers(x)[i] = std::conj(numbers(x)[i]);
  return finished(vector_product(x, 1, args.tensor("other")));
}

Outputs addmm(const Args& args) {
  return scaled_sum(args, checked_product(args.tensor("mat1"), args.tensor("mat2"), 2), args.tensor("self"));
}

Outputs baddbmm(const Args& args) {
  return scaled_sum(args, checked_product(args.tensor("batch1"), args.tensor("batch2"), 3),
                    args.tensor("self"));
}

Outputs addmv(const Args& args) {
  return scaled_sum(args, vector_product(args.tensor("mat"), 2, args.tensor("vec")), args.tensor("self"));
}

Outputs addbmm(const Args& args) {
  const Array each = checked_product(args.tensor("batch1"), args.tensor("batch2"), 3);
  Array sum = Array::zeros(each.dtype, {each.sizes[1], each.sizes[2]});
  for (std::size_t i = 0; i < each.real.size(); ++i) sum.real[i % sum.real.size()] += each.real[i];
  for (std::size_t i = 0; i < each.whole.size(); ++i) bits(sum)[i % sum.whole.size()] += bits(each)[i];
  return scaled_sum(args, std::move(sum), args.tensor("self"));
}

Outputs addr(const Args& args) {
  const Array& self = args.tensor("self");
  const Array& column = args.tensor("vec1");
  const Array& row = args.tensor("vec2");
  require(column.rank() == 1 && row.rank() == 1, "both factors must be vectors, got {} and {} dimensions",
          column.rank(), row.rank());
  const DType factors = promote(column.dtype, row.dtype);
  if (self.rank() == 0 && self.dtype != factors)
    throw Undefined("self may be promoted before it is broadcast, or after");
  const DType dtype = promote(self.dtype, factors);
  return scaled_sum(args,
                    product(reshaped(widened(column, dtype), {column.numel(), 1}),
                            reshaped(widened(row, dtype), {1, row.numel()})),
                    widened(self, dtype));
}

Outputs int_mm(const Args& args) {
  const Array& a = args.tensor("self");
  const Array& b = args.tensor("mat2");
  require((a.dtype == DType::int8 || a.dtype == DType::uint8) && b.dtype == DType::int8,
          "self must be int8 or uint8, and mat2 int8, got {} and {}", name(a.dtype), name(b.dtype));
  return outputs(checked_product(cast(a, DType::int32), cast(b, DType::int32), 2));
}

Outputs weight_int8pack_mm(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& weight = args.tensor("mat2");
  const Array& scales = args.tensor("scales");
  require(is_floating(x.dtype) && weight.dtype == DType::int8,
          "self must be floating, and mat2 int8, got {} and {}", name(x.dtype), name(weight.dtype));
  require(x.rank() == 2 && weight.rank() == 2 && x.sizes[1] == weight.sizes[1],
          "both factors must be matrices with rows of one length, got {} and {}", bracketed(x.sizes),
          bracketed(weight.sizes));
  require(scales.sizes == Shape{weight.sizes[0]}, "scales must have sizes [{}], got {}", weight.sizes[0],
          bracketed(scales.sizes));
  if (scales.dtype != x.dtype) throw Undefined("scales has another dtype than self");
  Output y{.value = times_transpose(x, cast(weight, DType::float64))};
  for (int64_t i = 0; i < y.value.numel(); ++i) {
    const double scale = scales.real[i % scales.numel()];
    y.value.real[i] *= scale;
    // A kernel may scale the weights first, and then add infinities of opposite signs.
    if (std::isinf(scale)) y.allow(i, Leeway::nonfinite);
  }
  return outputs(std::move(y));
}

Outputs linalg_cross(const Args& args) {
  const Array& x = args.tensor("self");
  const Array& other = args.tensor("other");
  require(x.rank() == other.rank() && x.rank() > 0, "both factors must have one rank above 0, got {} and {}",
          x.rank(), other.rank());
  const int64_t dim = wrap_dim(args.integer("dim"), x.rank());
  require(x.sizes[dim] == 3 && other.sizes[dim] == 3, "dim must have size 3, got {} and {}", x.sizes[dim],
          other.sizes[dim]);
  const Shape sizes = broadcast_sizes(x.sizes, other.sizes);
  if (numel(sizes) == 0 && x.dtype != other.dtype)
    throw Undefined("an empty result's dtypes need not be checked");
  require_one_dtype(x, other);
  const Array a = broadcast_to(x, sizes);
  const Array b = broadcast_to(other, sizes);
  Array y = Array::zeros(x.dtype, sizes);
  const int64_t step = contiguous_strides(sizes)[dim];
  for (int64_t i = 0; i < y.numel(); ++i) {
    const int64_t axis = i / step % 3;
    const int64_t j = i + ((axis + 1) % 3 - axis) * step;
    const int64_t k = i + ((axis + 2) % 3 - axis) * step;
    if (is_whole(y.dtype)) {
      y.whole[i] = wrap_to(y.dtype, static_cast<int64_t>(bits(a)[j] * bits(b)[k] - bits(a)[k] * bits(b)[j]));
    } else if (is_complex(y.dtype)) {
      numbers(y)[i] = numbers(a)[j] * numbers(b)[k] - numbers(a)[k] * numbers(b)[j];
    } else {
      y.real[i] = a.real[j] * b.real[k] - a.real[k] * b.real[j];
    }
  }
  return finished(std::move(y));
}

Outputs trace(const Args& args) {
  const Array& x = args.tensor("self");
  require(x.rank() == 2, "self must be a matrix, got {} dimensions", x.rank());
  Output y{.value = Array::zeros(is_whole(x.dtype) ? DType::int64 : x.dtype, {}),
           .may_raise = x.dtype == DType::boolean};
  const int64_t parts = std::ssize(y.value.real);
  for (int64_t i = 0; i < std::min(x.sizes[0], x.sizes[1]); ++i) {
    const int64_t at = i * x.sizes[1] + i;
    if (is_whole(x.dtype)) bits(y.value)[0] += bits(x)[at];
    for (int64_t part = 0; part < parts; ++part) y.value.real[part] += x.real[at * parts + part];
  }
  return outputs(std::move(y));
}

Outputs matmul(const Args& args) {
  return finished(broadcast_product(args.tensor("self"), args.tensor("other")));
}

Outputs linear(const Args& args) {
  const Array& x = args.tensor("input");
  const Array& weight = args.tensor("weight");
  require(x.rank() > 0 && (weight.rank() == 1 || weight.rank() == 2) && x.sizes.back() == weight.sizes.back(),
          "weight must be a matrix or a vector with rows as long as the input's, got {} and {}",
          bracketed(weight.sizes), bracketed(x.sizes));
  require_one_dtype(x, weight);
  Output y{.value = times_transpose(x, weight)};
  const Array* given = args.optional_tensor("bias");
  if (given == nullptr) return finished(std::move(y));
  // ATen uses either addmm or matmul and add, depending on the input's rank and strides, and they accept
  // different biases.
  if (given->dtype != x.dtype) throw Undefined("a bias of another dtype may be converted or refused");
  if (given->rank() > 1 && (x.rank() != 2 || weight.rank() != 2))
    throw Uncovered("the bias has several dimensions, and a factor is no matrix");
  y.may_raise = weight.rank() == 1;
  const Array bias = broadcast_to(*given, y.value.sizes);
  flat(y.value) += flat(bias);
  for (std::size_t i = 0; i < bias.whole.size(); ++i)
    y.value.whole[i] = wrap_to(x.dtype, static_cast<int64_t>(bits(y.value)[i] + bits(bias)[i]));
  return finished(std::move(y));
}

}  // namespace crossref::reference
