#include "reference/packed.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace crossref::reference {
namespace {

constexpr std::array<double, 8> e2m1_sizes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

int64_t ceil_div(int64_t size, int64_t block) { return (size + block - 1) / block; }

double value_of(int64_t code, PackedFormat format) {
  if (format == PackedFormat::uint4) return static_cast<double>(code);
  if (format == PackedFormat::int4) return static_cast<double>(code < 8 ? code : code - 16);
  return code < 8 ? e2m1_sizes[code] : -e2m1_sizes[code - 8];
}

int64_t code_of(double value, PackedFormat format) {
  if (std::isnan(value)) return 0;
  if (format == PackedFormat::uint4) return std::llrint(std::clamp(value, 0.0, 15.0));
  if (format == PackedFormat::int4) return std::llrint(std::clamp(value, -8.0, 7.0)) & 15;
  int64_t code = 0;
  for (; code < 7; ++code) {
    const double middle = (e2m1_sizes[code] + e2m1_sizes[code + 1]) / 2;
    if (std::abs(value) < middle || (std::abs(value) == middle && code % 2 == 0)) break;
  }
  return std::signbit(value) ? code + 8 : code;
}

double e4m3_value(int64_t byte) {
  const int exponent = static_cast<int>(byte >> 3 & 15);
  const auto fraction = static_cast<double>(byte & 7);
  if (exponent == 15 && fraction == 7) return NAN;
  const double size = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
  return (byte & 128) != 0 ? -size : size;
}

int64_t packed_dim(const Shape& sizes, const Packing& packing) {
  require(!sizes.empty(), "a packed tensor must have a dimension");
  return wrap_dim(packing.dim, std::ssize(sizes));
}

/// Calls `visit(word, shift, value)` for each code, with the row-major indices of its word and of its value.
template <class Visit>
void for_each_code(DType dtype, const Shape& words, const Packing& packing, Visit visit) {
  const int64_t count = codes_per_word(dtype, packing);
  const int64_t inner = numel(Shape(words.begin() + packed_dim(words, packing) + 1, words.end()));
  for (int64_t word = 0, end = numel(words); word < end; ++word) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t nibble = packing.order == NibbleOrder::low_first    ? i
                             : packing.order == NibbleOrder::high_first ? count - 1 - i
                                                                        : i / 2 + i % 2 * 4;
      visit(word, 4 * nibble, (word / inner * count + i) * inner + word % inner);
    }
  }
}

int64_t float4_block(PackedFormat format) { return format == PackedFormat::mxfp4 ? 32 : 16; }

/// The sizes of the scales, with a 1 for the packed dimension if they lack it.
Shape at_full_rank(Shape scales, const Shape& values, const Packing& packing) {
  if (scales.size() + 1 == values.size()) scales.insert(scales.begin() + packed_dim(values, packing), 1);
  return scales;
}

}  // namespace

const std::vector<std::string>& packed_format_names() {
  static const std::vector<std::string> names = {"int4", "uint4", "mxfp4", "nvfp4"};
  return names;
}

const std::vector<std::string>& nibble_order_names() {
  static const std::vector<std::string> names = {"low_first", "high_first", "awq"};
  return names;
}

int64_t codes_per_word(DType dtype, const Packing& packing) {
  require(facts(dtype).category == Category::integer && dtype != DType::float8_e8m0fnu,
          "packed codes need an integer dtype or float4_e2m1fn_x2, got {}", name(dtype));
  require(dtype != DType::float4_e2m1fn_x2 || packing.is_float4(), "float4_e2m1fn_x2 holds no integers");
  require(packing.order != NibbleOrder::awq || facts(dtype).bytes == 4,
          "the order 'awq' needs words of 32 bits, got {}", name(dtype));
  return int64_t{2} * facts(dtype).bytes;
}

Shape unpacked_sizes(DType dtype, Shape sizes, const Packing& packing) {
  const int64_t dim = packed_dim(sizes, packing);
  sizes[dim] *= codes_per_word(dtype, packing);
  return sizes;
}

Array unpack(const Array& words, const Packing& packing) {
  Array values = Array::zeros(DType::float64, unpacked_sizes(words.dtype, words.sizes, packing));
  for_each_code(words.dtype, words.sizes, packing, [&](int64_t word, int64_t shift, int64_t value) {
    values.real[value] = value_of(words.whole[word] >> shift & 15, packing.format);
  });
  return values;
}

Array pack(const Array& values, DType dtype, const Packing& packing) {
  const int64_t count = codes_per_word(dtype, packing);
  Shape sizes = values.sizes;
  int64_t& size = sizes[packed_dim(sizes, packing)];
  require(size % count == 0, "the packed dimension must be a multiple of {}, got {}", count, size);
  require(!is_complex(values.dtype), "complex numbers cannot be packed");
  size /= count;
  Array words = Array::zeros(dtype, sizes);
  for_each_code(dtype, sizes, packing, [&](int64_t word, int64_t shift, int64_t value) {
    words.whole[word] =
        wrap_to(dtype, words.whole[word] | code_of(values.at(value), packing.format) << shift);
  });
  return words;
}

Array scale_values(const Array& scales, PackedFormat format) {
  if (is_floating(scales.dtype)) return {.sizes = scales.sizes, .real = scales.real};
  const bool is_e8m0 = scales.dtype == DType::float8_e8m0fnu ||
                       (scales.dtype == DType::uint8 && format == PackedFormat::mxfp4);
  require(is_e8m0 || (scales.dtype == DType::uint8 && format == PackedFormat::nvfp4),
          "scales must have a floating dtype, or for mxfp4 and nvfp4 be bytes of uint8, got {}",
          name(scales.dtype));
  Array values = Array::zeros(DType::float64, scales.sizes);
  std::ranges::transform(scales.whole, values.real.begin(), [&](int64_t byte) -> double {
    if (!is_e8m0) return e4m3_value(byte);
    return byte == 255 ? NAN : std::ldexp(1, static_cast<int>(byte) - 127);
  });
  return values;
}

void require_blocks(const Shape& values, const Shape& scales, const Packing& packing) {
  const int64_t dim = packed_dim(values, packing);
  if (packing.swizzled) {
    require(packing.is_float4() && values.size() == 2, "only a matrix of mxfp4 or nvfp4 has swizzled scales");
    const int64_t count =
        swizzled_count(values[1 - dim], ceil_div(values[dim], float4_block(packing.format)));
    require(numel(scales) == count, "values of sizes {} need {} swizzled scales, got sizes {}",
            bracketed(values), count, bracketed(scales));
    return;
  }
  const Shape full = at_full_rank(scales, values, packing);
  if (packing.is_float4()) {
    const int64_t block = float4_block(packing.format);
    Shape wanted = values;
    wanted[dim] /= block;
    require(values[dim] % block == 0 && full == wanted,
            "values of sizes {} need one scale for each {} along dimension {}, got sizes {}",
            bracketed(values), block, dim, bracketed(scales));
    return;
  }
  const auto splits = [](int64_t size, int64_t blocks) {
    return size == 0 || (blocks > 0 && size % blocks == 0);
  };
  require(std::ranges::equal(values, full, splits),
          "sizes {} do not split values of sizes {} into equal blocks", bracketed(scales), bracketed(values));
}

Array scale_places(const Shape& values, const Shape& scales, const Packing& packing) {
  require_blocks(values, scales, packing);
  Array places = Array::zeros(DType::int64, values);
  const int64_t count = places.numel();
  const Shape strides = contiguous_strides(values);
  if (packing.swizzled) {
    const int64_t dim = packed_dim(values, packing);
    const int64_t block = float4_block(packing.format);
    for (int64_t i = 0; i < count; ++i) {
      places.whole[i] = swizzled_place(i / strides[1 - dim] % values[1 - dim],
                                       i / strides[dim] % values[dim] / block, ceil_div(values[dim], block));
    }
    return places;
  }
  const Shape full = at_full_rank(scales, values, packing);
  for (std::size_t dim = 0; dim < values.size() && count > 0; ++dim) {
    const int64_t block = values[dim] / full[dim];
    for (int64_t i = 0; i < count; ++i)
      places.whole[i] = places.whole[i] * full[dim] + i / strides[dim] % values[dim] / block;
  }
  return places;
}

int64_t swizzled_place(int64_t row, int64_t block, int64_t blocks) {
  const int64_t tile = row / 128 * ceil_div(blocks, 4) + block / 4;
  return tile * 512 + row % 32 * 16 + row % 128 / 32 * 4 + block % 4;
}

int64_t swizzled_count(int64_t rows, int64_t blocks) {
  return ceil_div(rows, 128) * ceil_div(blocks, 4) * 512;
}

}  // namespace crossref::reference
