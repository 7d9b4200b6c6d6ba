#include "reference/creation.h"

#include <algorithm>
#include <cmath>

namespace crossref::reference {
namespace {

bool is_real_number(const Args& args, std::string_view name) { return args.get_if<double>(name) != nullptr; }

void require_sizes(const Shape& sizes) {
  require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
          "sizes must not be negative, got {}", bracketed(sizes));
  long double count = 1;
  for (const int64_t size : sizes) count *= size;
  require(count < 0x1p63L, "sizes {} have too many elements", bracketed(sizes));
}

void require_format_fits(const Args& args, std::size_t rank) {
  if (!args.has("memory_format")) return;
  const std::string& format = args.word("memory_format");
  require((format != "channels_last" || rank == 4) && (format != "channels_last_3d" || rank == 5),
          "{} does not fit {} dimensions", format, rank);
}

Outputs filled(const Shape& sizes, Output element) {
  require_sizes(sizes);
  element.value = broadcast_to(element.value, sizes);
  return outputs(std::move(element));
}

/// Converts one value of a sequence to an integer. Throws Undefined if it is outside the dtype's range.
int64_t integer_term(DType dtype, long double value) {
  if (value < facts(dtype).lowest || value > facts(dtype).highest)
    throw Undefined(text("the sequence leaves the range of {}", name(dtype)));
  return static_cast<int64_t>(value);
}

}  // namespace

DType created_dtype(const Args& args, DType otherwise) {
  if (const Array* out = args.optional_tensor("out")) return out->dtype;
  const DType dtype = args.has("dtype") ? parse_dtype(args.word("dtype")).value() : otherwise;
  if (!is_complex(dtype)) require_common_dtype({.dtype = dtype});
  return dtype;
}

Output unspecified_output(DType dtype, const Shape& sizes) {
  require_sizes(sizes);
  Output result{.value = Array::zeros(dtype, sizes)};
  result.leeway.assign(numel(sizes), Leeway::any);
  return result;
}

long double exact_number(const Args& args, std::string_view name) {
  return is_real_number(args, name) ? args.number(name) : static_cast<long double>(args.integer(name));
}

Output scalar_in(const Args& args, std::string_view name, DType dtype) {
  const long double value = exact_number(args, name);
  const DTypeFacts& type = facts(dtype);
  Output result{.value = Array::zeros(dtype, {})};
  if (dtype == DType::boolean) {
    result.value.whole[0] = value != 0 ? 1 : 0;
  } else if (is_whole(dtype)) {
    // PyTorch lets a negative integer wrap into an unsigned type.
    const int64_t lowest = type.lowest == 0 && !is_real_number(args, name) ? -type.highest : type.lowest;
    require(std::trunc(value) >= lowest && std::trunc(value) <= type.highest, "{} cannot hold {} = {}",
            type.name, name, args.number(name));
    result.value.whole[0] = wrap_to(dtype, static_cast<int64_t>(value));
    result.may_raise = value < type.lowest || value > type.highest;
  } else {
    result.value.real[0] = round_to(dtype, args.number(name));
    // Whether an overflow raises or gives infinity depends on the dtype, the device and the size.
    result.may_raise = std::isfinite(value) && std::abs(value) > type.max;
  }
  return result;
}

Outputs empty(const Args& args) {
  const Shape sizes = args.integers("size");
  require_format_fits(args, sizes.size());
  require(!args.has("memory_format") || args.word("memory_format") != "preserve",
          "there is no memory format to preserve");
  return outputs(unspecified_output(created_dtype(args, DType::float32), sizes));
}

Outputs empty_like(const Args& args) {
  const Array& self = args.tensor("self");
  require_format_fits(args, self.sizes.size());
  return outputs(unspecified_output(created_dtype(args, self.dtype), self.sizes));
}

Outputs empty_strided(const Args& args) {
  const Shape sizes = args.integers("size");
  const Shape strides = args.integers("stride");
  require(sizes.size() == strides.size(), "sizes {} need as many strides, got {}", bracketed(sizes),
          bracketed(strides));
  Output result = unspecified_output(created_dtype(args, DType::float32), sizes);
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (strides[dim] >= 0) continue;
    require(sizes[dim] == 1 || numel(sizes) == 0, "strides must not be negative, got {}", bracketed(strides));
    result.may_raise = true;
  }
  return outputs(std::move(result));
}

Outputs full(const Args& args) {
  const DType natural = is_real_number(args, "fill_value")           ? DType::float32
                        : args.get_if<bool>("fill_value") != nullptr ? DType::boolean
                                                                     : DType::int64;
  return filled(args.integers("size"), scalar_in(args, "fill_value", created_dtype(args, natural)));
}

Outputs full_like(const Args& args) {
  const Array& self = args.tensor("self");
  require_format_fits(args, self.sizes.size());
  return filled(self.sizes, scalar_in(args, "fill_value", created_dtype(args, self.dtype)));
}

Outputs scalar_tensor(const Args& args) {
  return outputs(scalar_in(args, "s", created_dtype(args, DType::float32)));
}

Outputs fill_scalar(const Args& args) {
  const Array& self = args.tensor("self");
  return filled(self.sizes, scalar_in(args, "value", self.dtype));
}

Outputs fill_tensor(const Args& args) {
  const Array& self = args.tensor("self");
  const Array& value = args.tensor("value");
  require(value.rank() == 0, "value must have no dimensions, got sizes {}", bracketed(value.sizes));
  if (value.dtype == self.dtype) return filled(self.sizes, {.value = value});
  if (is_complex(value.dtype)) throw Uncovered("value is complex, and of another dtype than self");
  const Args number = {{"value", is_whole(value.dtype) ? Args::Value(value.whole[0]) : value.real[0]}};
  try {
    return filled(self.sizes, scalar_in(number, "value", self.dtype));
  } catch (const Invalid& error) {
    // A tensor value is copied, and copy_() does not check the range.
    throw Undefined(error.what());
  }
}

Outputs arange(const Args& args) {
  const long double start = exact_number(args, "start");
  const long double end = exact_number(args, "end");
  const long double step = exact_number(args, "step");
  const bool all_whole =
      !is_real_number(args, "start") && !is_real_number(args, "end") && !is_real_number(args, "step");
  const DType dtype = created_dtype(args, all_whole ? DType::int64 : DType::float32);
  require(dtype != DType::boolean && !is_complex(dtype), "the dtype must be real, and not bool");
  require(std::isfinite(start) && std::isfinite(end), "start and end must be finite");
  require(step > 0 ? end >= start : step < 0 && end <= start, "step must lead from start to end");
  // If any argument is floating, the length is computed in float64, as in NumPy.
  const long double length =
      all_whole ? std::ceil((end - start) / step)
                : std::ceil((args.number("end") - args.number("start")) / args.number("step"));
  require(length < 0x1p63L, "the sequence is too long");
  if (is_whole(dtype) && (start != std::trunc(start) || step != std::trunc(step)))
    throw Undefined("an integer dtype cannot hold start or step");
  Output y{.value = Array::zeros(dtype, {static_cast<int64_t>(length)})};
  for (std::size_t i = 0; i < y.value.whole.size(); ++i)
    y.value.whole[i] = integer_term(dtype, start + i * step);
  for (std::size_t i = 0; i < y.value.real.size(); ++i) {
    y.value.real[i] = static_cast<double>(start + i * step);
    y.cancels.push_back(static_cast<double>(std::abs(start)));
  }
  return outputs(std::move(y));
}

Outputs linspace(const Args& args) {
  const long double start = exact_number(args, "start");
  const long double end = exact_number(args, "end");
  const int64_t steps = args.integer("steps");
  const DType dtype = created_dtype(args, DType::float32);
  require(steps >= 0, "steps must not be negative, got {}", steps);
  require(dtype != DType::boolean || steps < 2, "the dtype must not be bool");
  const auto reach = static_cast<double>(std::max(std::abs(start), std::abs(end)));
  if (!std::isfinite(start - end) || (!is_whole(dtype) && reach > facts(dtype).max))
    throw Undefined("the dtype cannot hold start or end");
  if (is_whole(dtype) && (start != std::trunc(start) || end != std::trunc(end)))
    throw Undefined("an integer dtype cannot hold start or end");
  const long double gaps = std::max<int64_t>(steps - 1, 1);
  const long double step = (end - start) / gaps;
  const bool exact_step = reach < 0x1p16 && step * 64 == std::trunc(step * 64);
  Output y{.value = Array::zeros(dtype, {steps})};
  for (int64_t i = 0; i < steps; ++i) {
    const long double value = (start * (gaps - i) + end * i) / gaps;
    const bool inner = i > 0 && i < steps - 1;
    if (is_whole(dtype)) {
      y.value.whole[i] = integer_term(dtype, std::trunc(value));
      // Kernels truncate a floating value, and the rounding of the step can leave it on either side of an
      // integer.
      if (inner && !exact_step && std::abs(value - std::round(value)) <= reach * 0x1p-21)
        y.allow(i, Leeway::any);
    } else {
      y.value.real[is_complex(dtype) ? 2 * i : i] = static_cast<double>(value);
      y.cancels.push_back(inner ? reach : 0);
    }
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
