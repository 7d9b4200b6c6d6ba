#include "reference/matmul_scaled.h"

#include <algorithm>
#include <cmath>

#include "reference/matmul.h"
#include "reference/packed.h"

namespace crossref::reference {
namespace {

/// A factor and its scales, with `mat2` and `scale_b` seen as transposed.
struct Factor {
  const Array& values;
  const Array& scales;
  bool is_right;

  [[nodiscard]] bool is_float4() const { return values.dtype == DType::float4_e2m1fn_x2; }
  [[nodiscard]] int64_t rows() const { return values.sizes[is_right ? 1 : 0]; }
  [[nodiscard]] int64_t depth() const { return values.sizes[is_right ? 0 : 1] * (is_float4() ? 2 : 1); }
  [[nodiscard]] int64_t blocks(int64_t length) const { return (depth() + length - 1) / length; }

  [[nodiscard]] bool has_floats(int64_t outer, int64_t inner) const {
    return !is_float4() && scales.dtype == DType::float32 &&
           scales.sizes == (is_right ? Shape{inner, outer} : Shape{outer, inner});
  }

  [[nodiscard]] bool has(Scaling scaling) const {
    switch (scaling) {
      case Scaling::tensor:
        return !is_float4() && scales.dtype == DType::float32 && scales.numel() == 1;
      case Scaling::row:
        return has_floats(rows(), 1);
      case Scaling::row_by_128:
        return has_floats(rows(), blocks(128));
      case Scaling::tile_of_128:
        return has_floats((rows() + 127) / 128, blocks(128));
      case Scaling::row_by_32:
        return scales.dtype == DType::float8_e8m0fnu && scales.numel() == swizzled_count(rows(), blocks(32));
      case Scaling::row_by_16:
        break;
    }
    return is_float4() && scales.dtype == DType::float8_e4m3fn &&
           scales.numel() == swizzled_count(rows(), blocks(16));
  }

  /// The row-major index of an element's scale.
  [[nodiscard]] int64_t place(Scaling scaling, int64_t row, int64_t k) const {
    if (scaling == Scaling::tensor) return 0;
    if (scaling == Scaling::row) return row;
    if (scaling == Scaling::row_by_32) return swizzled_place(row, k / 32, blocks(32));
    if (scaling == Scaling::row_by_16) return swizzled_place(row, k / 16, blocks(16));
    const int64_t outer = scaling == Scaling::tile_of_128 ? row / 128 : row;
    return is_right ? k / 128 * scales.sizes[1] + outer : outer * scales.sizes[1] + k / 128;
  }

  [[nodiscard]] Array scaled(Scaling scaling) const {
    Array result = is_float4() ? unpack(values, {.format = PackedFormat::mxfp4, .dim = is_right ? 0 : 1})
                               : Array{.sizes = values.sizes, .real = values.real};
    const Array numbers = scale_values(scales, PackedFormat::mxfp4);
    const int64_t width = result.sizes[1];
    for (int64_t i = 0; i < std::ssize(result.real); ++i) {
      const int64_t at =
          is_right ? place(scaling, i % width, i / width) : place(scaling, i / width, i % width);
      result.real[i] *= numbers.real[at];
    }
    return result;
  }
};

Factor left_of(const Args& args) { return {args.tensor("self"), args.tensor("scale_a"), false}; }
Factor right_of(const Args& args) { return {args.tensor("mat2"), args.tensor("scale_b"), true}; }

bool has_infinity(const Array& array) {
  return std::ranges::any_of(array.real, [](double x) { return std::isinf(x); });
}

void add_bias(const Array& bias, Array& y) {
  require(bias.numel() == y.sizes[1], "bias must have {} elements, got {}", y.sizes[1], bias.numel());
  if (!is_floating(bias.dtype) || bias.rank() == 0 || bias.sizes.back() != bias.numel())
    throw Undefined("the bias is no row of floating numbers");
  for (int64_t i = 0; i < std::ssize(y.real); ++i) y.real[i] += bias.real[i % y.sizes[1]];
}

}  // namespace

Scalings scalings_of(const Args& args) {
  using enum Scaling;
  const Factor a = left_of(args);
  const Factor b = right_of(args);
  for (const Factor& factor : {a, b}) {
    require(factor.values.rank() == 2, "both factors must be matrices, got sizes {}",
            bracketed(factor.values.sizes));
    require(is_float8(factor.values.dtype) || factor.is_float4(),
            "both factors must be float8 or float4, got {}", name(factor.values.dtype));
  }
  require(a.values.sizes[1] == b.values.sizes[0] && a.depth() == b.depth(),
          "sizes {} and {} cannot be multiplied", bracketed(a.values.sizes), bracketed(b.values.sizes));
  // Where the sizes fit several of these, all of them give each element the same scale.
  for (const Scalings pair : {Scalings{tensor, tensor},
                              {row, row},
                              {tile_of_128, row_by_128},
                              {row_by_128, tile_of_128},
                              {row_by_128, row_by_128},
                              {row_by_32, row_by_32},
                              {row_by_16, row_by_16}}) {
    if (a.has(pair.a) && b.has(pair.b)) return pair;
  }
  throw Invalid(
      text("scales of {} {} and {} {} are neither per tensor, per row nor per block for sizes {} and {}",
           name(a.scales.dtype), bracketed(a.scales.sizes), name(b.scales.dtype), bracketed(b.scales.sizes),
           bracketed(a.values.sizes), bracketed(b.values.sizes)));
}

Outputs scaled_mm(const Args& args) {
  const Scalings scalings = scalings_of(args);
  const Factor a = left_of(args);
  const Factor b = right_of(args);
  const DType dtype = dtype_argument(args, "out_dtype", a.values.dtype);
  if (!is_floating(dtype)) throw Undefined(text("no kernel gives {}", name(dtype)));
  if (const Array* scale = args.optional_tensor("scale_result")) {
    require(scale->numel() == 1 && scale->dtype == DType::float32,
            "scale_result must be one float32, got {} {}", name(scale->dtype), bracketed(scale->sizes));
    if (is_float8(dtype) && scale->real[0] != 1)
      throw Undefined("the CPU divides by scale_result, and cuBLAS multiplies by it");
  }
  Output y{.value = product(a.scaled(scalings.a), b.scaled(scalings.b))};
  y.value.dtype = dtype;
  if (const Array* bias = args.optional_tensor("bias")) add_bias(*bias, y.value);
  const bool scales_by_infinity = has_infinity(a.scales) || has_infinity(b.scales);
  for (int64_t i = 0; i < std::ssize(y.value.real); ++i) {
    // A kernel may scale the sum instead of its terms, which would be infinities of both signs.
    if (scales_by_infinity && !std::isfinite(y.value.real[i])) y.allow(i, Leeway::nonfinite);
    // Some kernels saturate, and others overflow.
    if (is_float8(dtype) && std::abs(y.value.real[i]) > facts(dtype).max) y.allow(i, Leeway::any);
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
