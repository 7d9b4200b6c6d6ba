#include "reference/places.h"

#include <algorithm>
#include <cmath>

namespace crossref::reference {
namespace {

/// C++ leaves a conversion to an integer type undefined outside its range, and float8 casts may saturate.
bool converts(double value, const DTypeFacts& type) {
  if (type.category == Category::integer) {
    return std::trunc(value) >= static_cast<double>(type.lowest) &&
           std::trunc(value) < static_cast<double>(type.highest) + 1;
  }
  return type.category == Category::boolean || type.bytes > 1 || !(std::abs(value) > type.max);
}

double real_part(const Array& x, int64_t i) { return is_complex(x.dtype) ? x.real[2 * i] : x.at(i); }

bool is_zero(const Array& x, int64_t i) {
  return real_part(x, i) == 0 && (!is_complex(x.dtype) || x.real[2 * i + 1] == 0);
}

}  // namespace

Geometry Geometry::of(const Array& x) {
  return {x.sizes, x.strides.empty() ? contiguous_strides(x.sizes) : x.strides, x.offset};
}

Shape Geometry::places() const {
  Shape all = Array::zeros(DType::int64, sizes).whole;
  auto next = all.begin();
  for_each_offset(sizes, strides, [&](int64_t at) { *next++ = offset + at; });
  return all;
}

void copy_elements(const Array& from, int64_t start, int64_t count, Array& to, int64_t at) {
  if (!from.whole.empty()) {
    std::copy_n(from.whole.begin() + start, count, to.whole.begin() + at);
  } else if (count > 0) {
    const int64_t parts = is_complex(from.dtype) ? 2 : 1;
    std::copy_n(from.real.begin() + start * parts, count * parts, to.real.begin() + at * parts);
  }
}

Array picked(const Array& x, const Shape& sizes, const Shape& places) {
  Array y = Array::zeros(x.dtype, sizes);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] != nowhere) copy_elements(x, places[i], 1, y, i);
  }
  return y;
}

Array overwritten(Array x, const Shape& places, const Array& values) {
  for (int64_t i = 0; i < std::ssize(places); ++i) copy_elements(values, i, 1, x, places[i]);
  return x;
}

Shape nonzero_places(const Array& x) {
  Shape places;
  const int64_t count = x.numel();
  for (int64_t i = 0; i < count; ++i) {
    if (!is_zero(x, i)) places.push_back(i);
  }
  return places;
}

Array converted(const Array& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (!is_complex(x.dtype) && !is_complex(dtype)) return cast(x, dtype);
  const int64_t count = x.numel();
  if (!is_complex(dtype)) {
    Array parts = Array::zeros(DType::float64, x.sizes);
    for (int64_t i = 0; i < count; ++i)
      parts.real[i] = dtype == DType::boolean && !is_zero(x, i) ? 1 : real_part(x, i);
    return cast(parts, dtype);
  }
  Array y = Array::zeros(dtype, x.sizes);
  if (is_complex(x.dtype)) {
    std::ranges::transform(x.real, y.real.begin(), [&](double part) { return round_to(dtype, part); });
  } else {
    const Array parts = cast(x, dtype == DType::complex64 ? DType::float32 : DType::float64);
    for (int64_t i = 0; i < count; ++i) y.real[2 * i] = parts.real[i];
  }
  return y;
}

Output conversion(const Array& x, DType dtype) {
  if (dtype == x.dtype) return {.value = x};
  if (dtype == DType::uint64) throw Uncovered("the result is uint64");
  Output y{.value = converted(x, dtype)};
  const int64_t count = is_whole(x.dtype) && is_whole(dtype) ? 0 : x.numel();
  for (int64_t i = 0; i < count; ++i) {
    if (!converts(real_part(x, i), facts(dtype))) y.allow(i, Leeway::any);
  }
  return y;
}

Array single_element(const Args& args, std::string_view name, DType dtype) {
  Array given;
  if (const Array* tensor = args.optional_tensor(name)) {
    require(tensor->rank() == 0, "{} must have no dimensions, got {}", name, bracketed(tensor->sizes));
    given = *tensor;
  } else if (const auto* real = args.get_if<double>(name)) {
    given = {.dtype = DType::float64, .real = {*real}};
  } else {
    given = {.dtype = DType::int64, .whole = {args.integer(name)}};
  }
  Output element = conversion(given, dtype);
  const bool wraps = facts(dtype).category == Category::integer && is_whole(given.dtype) &&
                     element.value.whole != given.whole;
  const bool overflows = std::isfinite(real_part(given, 0)) && !std::isfinite(real_part(element.value, 0));
  const bool drops_part = is_complex(given.dtype) && !is_complex(dtype);
  if (!element.leeway.empty() || wraps || overflows || drops_part)
    throw Undefined(text("{} cannot hold {}", crossref::name(dtype), name));
  return std::move(element.value);
}

void require_same_dtype(const Args& args, std::string_view a, std::string_view b) {
  require(args.tensor(a).dtype == args.tensor(b).dtype, "{} and {} must have one dtype, got {} and {}", a, b,
          name(args.tensor(a).dtype), name(args.tensor(b).dtype));
}

const Array& index_argument(const Args& args, std::string_view name) {
  const Array& index = args.tensor(name);
  require(index.dtype == DType::int64 || index.dtype == DType::int32, "{} must be int64 or int32, got {}",
          name, crossref::name(index.dtype));
  return index;
}

}  // namespace crossref::reference
