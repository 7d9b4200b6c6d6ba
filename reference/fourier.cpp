#include "reference/fourier.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>

namespace crossref::reference {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// exp(sign * 2 pi i k / n) for each k.
Signal roots_of_unity(int64_t n, double sign) {
  Signal roots(n);
  for (int64_t k = 0; k < n; ++k) {
    const int64_t nearest = 2 * k > n ? k - n : k;
    roots[k] = std::polar(1.0, sign * 2 * std::numbers::pi * nearest / n);
  }
  return roots;
}

/// Writes the transform of `n` points, `step` apart, to `y`. This is the mixed-radix Cooley-Tukey algorithm,
/// which splits the sum by the smallest factor of `n`.
void transform(const Complex* x, int64_t step, int64_t n, const Signal& roots, Complex* y) {
  if (n == 1) {
    *y = *x;
    return;
  }
  int64_t factor = 2;
  while (n % factor != 0) ++factor;
  const int64_t part = n / factor;
  Signal parts(n);
  for (int64_t r = 0; r < factor; ++r) transform(x + r * step, step * factor, part, roots, &parts[r * part]);
  const int64_t spacing = std::ssize(roots) / n;
  for (int64_t k = 0; k < n; ++k) {
    std::complex<long double> sum = 0;
    for (int64_t r = 0; r < factor; ++r) sum += parts[r * part + k % part] * roots[r * k % n * spacing];
    y[k] = Complex(sum);
  }
}

/// Complex values in row-major order.
struct Grid {
  Shape sizes;
  Signal values;

  explicit Grid(const Array& array) : sizes(array.sizes), values(array.numel()) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = is_complex(array.dtype) ? Complex(array.real[2 * i], array.real[2 * i + 1]) : array.real[i];
      if (!std::isfinite(values[i].real()) || !std::isfinite(values[i].imag())) values[i] = {NAN, NAN};
    }
  }

  /// Applies an `n`-point transform to each line along `dim`, and keeps the first `kept` results. If a line
  /// is shorter than `n`, the missing points follow from Hermitian symmetry.
  void transform_along(int64_t dim, double sign, int64_t n, int64_t kept) {
    const int64_t length = sizes[dim];
    const int64_t step = numel({sizes.begin() + dim + 1, sizes.end()});
    const int64_t lines = std::ssize(values) / length;
    const Signal roots = roots_of_unity(lines > 0 ? n : 0, sign);
    Signal result(lines * kept);
    Signal line(roots.size());
    Signal spectrum(roots.size());
    for (int64_t i = 0; i < lines; ++i) {
      const Complex* from = &values[i / step * step * length + i % step];
      for (int64_t k = 0; k < n; ++k) line[k] = k < length ? from[k * step] : std::conj(from[(n - k) * step]);
      transform(line.data(), 1, n, roots, spectrum.data());
      for (int64_t k = 0; k < kept; ++k) result[(i / step * kept + k) * step + i % step] = spectrum[k];
    }
    values = std::move(result);
    sizes[dim] = kept;
  }

  void transform_along(const Shape& dims, double sign) {
    for (const int64_t dim : dims) transform_along(dim, sign, sizes[dim], sizes[dim]);
  }
};

/// The public functions wrap and check the dimensions before they call these ops.
Shape dims_of(const Args& args, const Array& x) {
  Shape dims = args.integers("dim");
  for (const int64_t dim : dims) {
    require(dim >= -x.rank() && dim < x.rank(), "dim must name one of {} dimensions, got {}", x.rank(), dim);
    if (dim < 0 || std::ranges::count(dims, dim) > 1) throw Undefined("a dim is negative or repeated");
    if (x.sizes[dim] == 0) throw Undefined("a transform has no points");
  }
  return dims;
}

int64_t take_last(Shape& dims) {
  if (dims.empty()) throw Undefined("a real transform has no dimension");
  const int64_t last = dims.back();
  dims.pop_back();
  return last;
}

/// Increases each element of `sizes` to at least the RMS of the slice of `grid` along `dims` that contains
/// it.
void raise_to_rms(const Grid& grid, const Shape& dims, std::vector<double>& sizes) {
  Shape groups = grid.sizes;
  double count = 1;
  for (const int64_t dim : dims) count *= std::exchange(groups[dim], 1);
  Shape to_group = contiguous_strides(groups);
  for (const int64_t dim : dims) to_group[dim] = 0;
  std::vector<double> energy(numel(groups));
  int64_t i = 0;
  for_each_offset(grid.sizes, to_group, [&](int64_t group) { energy[group] += std::norm(grid.values[i++]); });
  i = 0;
  for_each_offset(grid.sizes, to_group, [&](int64_t group) {
    sizes[i] = std::max(sizes[i], std::sqrt(energy[group] / count));
    ++i;
  });
}

/// Applies `normalization`. `signal` has the sizes of the full transform, while `grid` may be one-sided.
Outputs normalized(const Args& args, Grid grid, const Shape& signal, DType dtype) {
  const int64_t mode = args.integer("normalization");
  if (mode < 0 || mode > 2) throw Undefined("there is no such normalization");
  const Shape dims = args.integers("dim");
  double points = 1;
  for (const int64_t dim : dims) points *= signal[dim];
  const double divisor = std::pow(points, mode / 2.0);
  Output y{.value = Array::zeros(dtype, grid.sizes), .cancels = std::vector<double>(grid.values.size())};
  for (std::size_t i = 0; i < grid.values.size(); ++i) {
    const Complex value = grid.values[i] /= divisor;
    if (is_complex(dtype)) {
      y.value.real[2 * i] = value.real();
      y.value.real[2 * i + 1] = value.imag();
    } else {
      y.value.real[i] = value.real();
    }
  }
  // Every output depends on all inputs, so its error scales with the RMS of its whole transform. Kernels
  // transform one dimension at a time, in any order, so a line or plane that contains a peak has even larger
  // errors.
  raise_to_rms(grid, dims, y.cancels);
  for (const int64_t dim : dims) {
    Shape others = dims;
    std::erase(others, dim);
    if (!others.empty()) raise_to_rms(grid, {dim}, y.cancels);
    if (others.size() > 1) raise_to_rms(grid, others, y.cancels);
  }
  return outputs(std::move(y));
}

const Array& complex_input(const Args& args) {
  const Array& x = args.tensor("self");
  require(is_complex(x.dtype), "self must be complex, got {}", name(x.dtype));
  return x;
}

}  // namespace

Outputs fft_c2c(const Args& args) {
  const Array& x = complex_input(args);
  const Shape dims = dims_of(args, x);
  if (dims.empty()) return outputs(x);
  Grid grid(x);
  grid.transform_along(dims, args.flag("forward") ? -1 : 1);
  return normalized(args, std::move(grid), x.sizes, x.dtype);
}

Outputs fft_r2c(const Args& args) {
  const Array& x = args.tensor("self");
  require(is_floating(x.dtype), "self must be floating, got {}", name(x.dtype));
  if (facts(x.dtype).bytes < 4) throw Uncovered("the result is of a complex half type");
  Shape dims = dims_of(args, x);
  const int64_t last = take_last(dims);
  const int64_t n = x.sizes[last];
  Grid grid(x);
  grid.transform_along(last, -1, n, args.flag("onesided") ? n / 2 + 1 : n);
  grid.transform_along(dims, -1);
  return normalized(args, std::move(grid), x.sizes,
                    x.dtype == DType::float32 ? DType::complex64 : DType::complex128);
}

Outputs fft_c2r(const Args& args) {
  const Array& x = complex_input(args);
  Shape dims = dims_of(args, x);
  const int64_t last = take_last(dims);
  const int64_t n = args.integer("last_dim_size");
  require(n >= 0, "last_dim_size must not be negative, got {}", n);
  if (n == 0 || x.sizes[last] != n / 2 + 1) throw Undefined("self is not half of last_dim_size");
  // Only the real part of the zero-frequency term may be non-finite. Any other part has a weight of exactly 0
  // in some outputs, and a kernel may or may not multiply by that zero.
  for (int64_t i = 0; i < std::ssize(x.real); ++i) {
    if (std::isfinite(x.real[i])) continue;
    const Shape at = coordinates(x.sizes, i / 2);
    if (i % 2 == 1 || at[last] != 0 || std::ranges::any_of(dims, [&](int64_t dim) { return at[dim] != 0; }))
      throw Undefined("a part other than the mean is not finite");
  }
  Grid grid(x);
  grid.transform_along(dims, 1);
  grid.transform_along(last, 1, n, n);
  const Shape signal = grid.sizes;
  return normalized(args, std::move(grid), signal,
                    x.dtype == DType::complex64 ? DType::float32 : DType::float64);
}

}  // namespace crossref::reference
