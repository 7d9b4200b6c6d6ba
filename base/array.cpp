#include "base/array.h"

#include <cmath>
#include <utility>

#include "base/process.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

/// Rounds an integer to a floating dtype. The low bits that a double cannot hold are first folded into a
/// sticky bit, because rounding twice can give a different result from rounding once.
double round_integer(DType dtype, int64_t value) {
  constexpr int64_t exact = int64_t{1} << 53;
  if (dtype != DType::float64 && (value > exact || value < -exact) && (value & 0x7ff) != 0) {
    value = (value & ~int64_t{0x7ff}) | 0x800;
  }
  return round_to(dtype, static_cast<double>(value));
}

/// A real number gets an imaginary part of 0. A complex number loses its imaginary part, except in a cast to
/// bool, which tests both parts.
Array cast_complex(const Array& array, DType dtype) {
  if (is_complex(dtype)) {
    Array result = Array::zeros(dtype, array.sizes);
    result.strides = array.strides;
    const int64_t step = is_complex(array.dtype) ? 1 : 2;
    for (int64_t i = 0; i * step < std::ssize(result.real); ++i) {
      result.real[i * step] =
          is_whole(array.dtype) ? round_integer(dtype, array.whole[i]) : round_to(dtype, array.real[i]);
    }
    return result;
  }
  Array reals = Array::zeros(DType::float64, array.sizes);
  reals.strides = array.strides;
  for (std::size_t i = 0; i < reals.real.size(); ++i) {
    reals.real[i] =
        dtype == DType::boolean ? std::hypot(array.real[2 * i], array.real[2 * i + 1]) : array.real[2 * i];
  }
  return cast(reals, dtype);
}

}  // namespace

int64_t& memory_limit() {
  static int64_t bytes = int64_t{4} << 30;
  return bytes;
}

Array Array::zeros(DType dtype, Shape sizes) {
  const int64_t count = crossref::numel(sizes);
  const int64_t parts = is_complex(dtype) ? 2 : 1;
  if (count < 0 || count > memory_limit() / (8 * parts)) {
    throw TooLarge(text("a tensor of sizes {} is past the memory limit of {} MiB", bracketed(sizes),
                        memory_limit() >> 20));
  }
  Array array{.dtype = dtype, .sizes = std::move(sizes)};
  if (is_whole(dtype)) {
    array.whole.resize(count);
  } else {
    array.real.reserve(count * parts);
    prefer_huge_pages(array.real.data(), count * parts * sizeof(double));
    array.real.resize(count * parts);
  }
  return array;
}

Array cast(const Array& array, DType dtype) {
  if (is_complex(array.dtype) || is_complex(dtype)) return cast_complex(array, dtype);
  Array result = Array::zeros(dtype, array.sizes);
  result.strides = array.strides;
  const bool from_whole = is_whole(array.dtype);
  for (std::size_t i = 0; i < result.real.size(); ++i) {
    result.real[i] = from_whole ? round_integer(dtype, array.whole[i]) : round_to(dtype, array.real[i]);
  }
  for (std::size_t i = 0; i < result.whole.size(); ++i) {
    if (from_whole) {
      result.whole[i] = wrap_to(dtype, array.whole[i]);
    } else if (dtype == DType::boolean) {
      result.whole[i] = array.real[i] != 0 ? 1 : 0;
    } else if (array.real[i] >= -0x1p63 && array.real[i] < 0x1p63) {
      result.whole[i] = wrap_to(dtype, static_cast<int64_t>(array.real[i]));
    }
  }
  return result;
}

Array strided_copy(const Array& array, const Shape& sizes, const Shape& strides, int64_t offset) {
  Array result = Array::zeros(array.dtype, sizes);
  int64_t next = 0;
  if (is_whole(array.dtype)) {
    for_each_offset(sizes, strides, [&](int64_t at) { result.whole[next++] = array.whole[offset + at]; });
  } else if (is_complex(array.dtype)) {
    for_each_offset(sizes, strides, [&](int64_t at) {
      result.real[next++] = array.real[2 * (offset + at)];
      result.real[next++] = array.real[2 * (offset + at) + 1];
    });
  } else {
    for_each_offset(sizes, strides, [&](int64_t at) { result.real[next++] = array.real[offset + at]; });
  }
  return result;
}

Array permuted(const Array& array, const Shape& order) {
  const Shape dense = contiguous_strides(array.sizes);
  Shape sizes;
  Shape strides;
  for (const int64_t dim : order) {
    sizes.push_back(array.sizes[dim]);
    strides.push_back(dense[dim]);
  }
  return strided_copy(array, sizes, strides);
}

}  // namespace crossref::inline base
