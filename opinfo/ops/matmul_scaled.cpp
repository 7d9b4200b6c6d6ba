// Products of float8 matrices with scales. A sample's sizes are named MxKxN, and the dtype under test is that
// of `self`. Each name has a part such as "scales=per_row", by which --like can select one kind of scales.
#include "reference/matmul_scaled.h"

#include <algorithm>
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/like_name.h"
#include "opinfo/op_info.h"
#include "opinfo/samples/large_head.h"
#include "reference/packed.h"

namespace crossref::inline opinfo::matmul_scaled_ops {
namespace {

using reference::Scaling;

struct Recipe {
  std::string name;
  reference::Scalings scalings;
  Shape usual;  ///< M, K and N, at which each factor has several blocks of each kind that it can have.
  std::vector<Shape> sizes;
};

const std::vector<Shape> plain_sizes = {{1, 16, 16},   {1, 256, 48},  {2, 48, 16},     {7, 80, 32},
                                        {16, 16, 16},  {17, 144, 80}, {33, 32, 144},   {64, 64, 64},
                                        {65, 272, 16}, {129, 96, 48}, {128, 128, 128}, {131, 400, 272}};
// Where the scales form a square, a kernel that transposes them stays within bounds.
const std::vector<Shape> block_sizes = {{1, 512, 128},  {4, 128, 128},   {4, 512, 512},  {2, 256, 256},
                                        {20, 400, 144}, {132, 512, 272}, {256, 256, 16}, {129, 144, 48}};

const std::vector<Recipe> recipes = {
    {"per_tensor", {Scaling::tensor, Scaling::tensor}, {19, 48, 32}, plain_sizes},
    {"per_row", {Scaling::row, Scaling::row}, {19, 48, 32}, plain_sizes},
    {"1x128_128x128", {Scaling::row_by_128, Scaling::tile_of_128}, {4, 256, 144}, block_sizes},
    {"1x128_1x128", {Scaling::row_by_128, Scaling::row_by_128}, {4, 256, 16}, block_sizes},
    {"128x128_1x128", {Scaling::tile_of_128, Scaling::row_by_128}, {132, 256, 16}, block_sizes},
    {"mxfp8", {Scaling::row_by_32, Scaling::row_by_32}, {36, 160, 48}, block_sizes},
};

TensorSpec floats(Shape sizes, Fill fill) { return {.sizes = std::move(sizes), .fill = std::move(fill)}; }

/// The scales of a factor with these rows and terms, with the strides that ATen's kernel for CUDA demands.
TensorSpec scales(Scaling scaling, int64_t rows, int64_t depth, bool is_right) {
  if (scaling == Scaling::tensor)
    return floats({}, is_right ? fill::uniform(1.2, 1.4) : fill::uniform(0.3, 0.6));
  if (scaling == Scaling::row_by_32) {
    return {.dtype = DType::float8_e8m0fnu,
            .sizes = {reference::swizzled_count(rows, (depth + 31) / 32)},
            .fill = fill::integers(124, 128)};
  }
  const int64_t outer = scaling == Scaling::tile_of_128 ? (rows + 127) / 128 : rows;
  const int64_t inner = scaling == Scaling::row ? 1 : (depth + 127) / 128;
  TensorSpec tensor = floats(is_right ? Shape{inner, outer} : Shape{outer, inner}, fill::uniform(0.125, 1.5));
  if (scaling == (is_right ? Scaling::tile_of_128 : Scaling::row_by_128))
    tensor.strides = strides_in_order(tensor.sizes, {0, 1});
  return tensor;
}

/// `mat2` is column-major, as tensor cores need it. It is e4m3 beside e5m2, which cuBLAS cannot square.
Arguments call(const Sampler& s, const Recipe& recipe, const Shape& mkn) {
  const Shape right = {mkn[1], mkn[2]};
  return {{"self", s.tensor({mkn[0], mkn[1]})},
          {"mat2", TensorSpec{.dtype = s.dtype() == DType::float8_e5m2 ? DType::float8_e4m3fn : s.dtype(),
                              .sizes = right,
                              .strides = strides_in_order(right, {0, 1})}},
          {"scale_a", scales(recipe.scalings.a, mkn[0], mkn[1], /*is_right=*/false)},
          {"scale_b", scales(recipe.scalings.b, mkn[2], mkn[1], /*is_right=*/true)},
          {"out_dtype", dtype_value(DType::bfloat16)}};
}

Arguments row_major(Arguments args) {
  args.for_each_tensor([](const std::string&, TensorSpec& tensor) { tensor.strides.reset(); });
  return args;
}

Arguments giving(const Arguments& args, DType dtype) {
  return args.with({{"out_dtype", dtype_value(dtype)}});
}

Arguments with_bias(const Arguments& args, DType dtype) {
  return args.with(
      {{"bias",
        TensorSpec{.dtype = dtype, .sizes = {args.tensor("mat2").sizes[1]}, .fill = fill::normal(0, 4)}}});
}

void sizes(Sampler& s, const Recipe& recipe) {
  for (const Shape& mkn : {Shape{0, 128, 16}, {4, 0, 16}, {4, 128, 0}})
    s.add("empty/" + label(mkn), call(s, recipe, mkn));
  for (const Shape& mkn : recipe.sizes) s.add("size/" + label(mkn), call(s, recipe, mkn));
  for (const Shape& mkn : {recipe.sizes[3], recipe.sizes[5], Shape{5, 135, 9}})
    s.add(text("size/{}/row_major", label(mkn)), row_major(call(s, recipe, mkn)));
  for (const int64_t k : {1040, 4096}) {
    const Shape mkn = {4, k, 16};
    Arguments args = call(s, recipe, mkn);
    s.add("long_sum/" + label(mkn), args);
    // A narrow accumulator stops growing on terms of one sign, and an exact sum shows any lost term.
    s.values(label(mkn), args, {"self", "mat2"}, {Values::positive, Values::ties});
    // The rounding of a bfloat16 result would hide an accumulator of float16.
    s.values(label(mkn) + "/out_dtype=float32", giving(args, DType::float32), {"self", "mat2"},
             {Values::positive});
    s.values(label(mkn) + "/use_fast_accum", args.with({{"use_fast_accum", true}}), {"self", "mat2"},
             {Values::positive});
    args.tensor("self").fill = fill::normal().patched({.start = k - 1, .count = 4, .step = k, .value = 96.0});
    s.add("large_tail/" + label(mkn), args);
  }
  const Shape longest = {4, large_head_terms, 16};
  Arguments args = call(s, recipe, longest);
  fill_with_large_head(args.tensor("self"), 1);
  fill_with_large_head(args.tensor("mat2"), 0);
  for (const char* scale : {"scale_a", "scale_b"})
    args.tensor(scale).fill = fill::constant(is_encoded(args.tensor(scale).dtype) ? 127.0 : 1.0);
  s.add(text("positive/{}/large_head", label(longest)), args);
}

void options(Sampler& s, const Arguments& args) {
  for (const DType dtype : {DType::float32, DType::float16, s.dtype()})
    s.add(text("argument/out_dtype={}", name(dtype)), giving(args, dtype));
  s.add("argument/out_dtype=None", args.with({{"out_dtype", none}}));
  s.add("argument/bias", with_bias(args, DType::bfloat16));
  for (const DType dtype : {DType::float32, DType::float16})
    s.add(text("argument/bias/out_dtype={}", name(dtype)), with_bias(giving(args, dtype), dtype));
  s.add("argument/use_fast_accum", args.with({{"use_fast_accum", true}}));
  // It applies only to a float8 result.
  s.add("argument/scale_result", args.with({{"scale_result", floats({}, fill::constant(3.0))}}));
  if (s.dtype() != DType::float8_e5m2) return;
  Arguments mixed = args;
  mixed.tensor("mat2").dtype = DType::float8_e5m2;
  s.add("mixed_dtypes/e5m2_by_e5m2", mixed);
  mixed.tensor("self").dtype = DType::float8_e4m3fn;
  s.add("mixed_dtypes/e4m3_by_e5m2", mixed);
}

void values(Sampler& s, const std::string& tag, const Arguments& args) {
  using enum Values;
  s.values(tag, args, {"self", "mat2"}, {positive, ties, zeros, constant, nan_first, nan_tail});
  if (facts(s.dtype()).has_infinity) s.values(tag, args, {"self"}, {inf_body, both_infs});
  // A quantiser fills the dtype's range, so the sums overflow float16 until they are scaled.
  Arguments full = args;
  Arguments spread = args;
  Arguments subnormal = args;
  for (const auto& [factor, scale] : {std::pair{"self", "scale_a"}, {"mat2", "scale_b"}}) {
    const DTypeFacts& type = facts(args.tensor(factor).dtype);
    const int top = std::ilogb(type.max);
    full.tensor(factor).fill = fill::uniform(-type.max, type.max);
    full.tensor(scale).fill = is_encoded(args.tensor(scale).dtype)
                                  ? fill::integers(124 - top, 128 - top)
                                  : fill::uniform(0.25 / type.max, 2 / type.max);
    spread.tensor(factor).fill = fill::exponents(type.min_exponent - 2, 3);
    subnormal.tensor(factor).fill =
        fill::integers(-3, 3, std::ldexp(1, type.min_exponent - type.precision + 1));
  }
  s.add("full_range/" + tag, full);
  s.add(text("full_range/{}/out_dtype=float16", tag), giving(full, DType::float16));
  s.add("wide/" + tag, spread);
  s.add("tiny/" + tag, subnormal);
  if (is_encoded(args.tensor("scale_a").dtype)) return;
  s.values(tag + "/scale_a", args, {"scale_a"}, {tiny, huge, zeros, nan_first});
  s.values(tag + "/scale_b", args, {"scale_b"}, {nan_tail});
}

void recipe_samples(Sampler& s, const Recipe& recipe) {
  const Arguments usual = call(s, recipe, recipe.usual);
  sizes(s, recipe);
  options(s, usual);
  values(s, label(recipe.usual), usual);
  s.restrict_layouts([](const std::string&, const TensorSpec& tensor) { return !is_encoded(tensor.dtype); });
  if (s.dtype() == DType::float8_e4m3fn) s.layouts(label(recipe.usual), row_major(usual));
  // The weight may be a part of a larger one, and the activations of a longer row.
  Arguments gaps = usual;
  gaps.tensor("self").strides = Shape{recipe.usual[1] + 16, 1};
  gaps.tensor("mat2").strides = Shape{1, recipe.usual[1] + 32};
  s.add(text("layout/{}/aligned_gaps", label(recipe.usual)), gaps);
  s.mixes(3, {}, [&](Random& random) {
    const Arguments args =
        call(s, recipe, {random.between(1, 40), 16 * random.between(1, 24), 16 * random.between(1, 10)});
    return random.coin() ? with_bias(args, DType::bfloat16) : args;
  });
}

void samples(Sampler& s) {
  for (const Recipe& recipe : recipes)
    add_variant(s, "scales=" + recipe.name, [&](Sampler& own) { recipe_samples(own, recipe); });
}

void invalid(Sampler& s) {
  const Arguments args = call(s, recipes[1], {4, 32, 16});
  const auto add = [&](std::string name, const std::string& tensor, Shape sizes,
                       std::optional<DType> dtype = {}) {
    const TensorSpec changed{.dtype = dtype.value_or(args.tensor(tensor).dtype), .sizes = std::move(sizes)};
    s.add(std::move(name), args.with({{tensor, changed}}));
  };
  add("inner_sizes_differ", "self", {4, 48});
  add("rank_too_low", "self", {32});
  add("self_is_not_float8", "self", {4, 32}, DType::bfloat16);
  add("scale_a_too_short", "scale_a", {3, 1});
  add("scale_b_too_short", "scale_b", {1, 8});
  add("scale_a_transposed", "scale_a", {1, 4});
  add("scale_a_is_not_float32", "scale_a", {4, 1}, DType::bfloat16);
  s.add("bias_too_short", args.with({{"bias", TensorSpec{.dtype = DType::bfloat16, .sizes = {8}}}}));
  s.add("scale_result_too_long", args.with({{"scale_result", floats({2}, fill::constant(1.0))}}));
}

bool has_strides(const Array& tensor, const Shape& order) {
  return tensor.strides.size() != order.size() ||
         same_strides(tensor.sizes, tensor.strides, strides_in_order(tensor.sizes, order));
}

/// Whether the matrix is dense along `dim`, and each such line starts at a multiple of 16 bytes.
bool has_aligned_lines(const Array& matrix, int dim) {
  return matrix.strides.size() != 2 ||
         (matrix.strides[dim] == 1 && matrix.strides[1 - dim] % 16 == 0 &&
          matrix.strides[1 - dim] >= matrix.sizes[dim] && matrix.offset % 16 == 0);
}

/// Why ATen's kernels for CUDA refuse a valid call on any card, or an empty string.
std::string outside_cuda_limits(const Args& args) {
  const Array& a = args.tensor("self");
  const Array& b = args.tensor("mat2");
  const auto [left, right] = reference::scalings_of(args);
  const DType dtype = reference::dtype_argument(args, "out_dtype", a.dtype);
  if (b.sizes[0] % 16 != 0 || b.sizes[1] % 16 != 0) return "K and N must be multiples of 16";
  if (!has_aligned_lines(a, 1) || !has_aligned_lines(b, 0))
    return "self must be row-major and mat2 column-major, both aligned to 16 bytes";
  if (a.dtype == DType::float8_e5m2 && b.dtype == DType::float8_e5m2) return "one factor must not be e5m2";
  for (const auto& [name, scaling, by_columns] :
       {std::tuple{"scale_a", left, Scaling::row_by_128}, {"scale_b", right, Scaling::tile_of_128}}) {
    if (!has_strides(args.tensor(name), scaling == by_columns ? Shape{0, 1} : Shape{1, 0}) ||
        args.tensor(name).offset % 4 != 0)
      return "the scales must be dense and aligned, in the order that cuBLAS reads them";
  }
  if (dtype == DType::float64 || (is_float8(dtype) && left != Scaling::tensor))
    return "it gives no such dtype with these scales";
  const Array* bias = args.optional_tensor("bias");
  if (bias != nullptr &&
      (!is_half(bias->dtype) || (bias->dtype != dtype && !is_float8(dtype)) || !has_strides(*bias, {0})))
    return "the bias must be dense, and have the result's dtype, which is a half type";
  return "";
}

std::string has_blocks(const Args& args) {
  return reference::scalings_of(args).a > Scaling::row ? "it has scales for blocks" : "";
}

std::string refusal_on_gpu(const Args& args) {
  std::string limit = outside_cuda_limits(args);
  if (!limit.empty()) return limit;
  if (!has_blocks(args).empty()) return "each kind of block scales needs certain cards and sizes";
  const bool is_common = args.tensor("mat2").dtype == DType::float8_e4m3fn;
  return is_common ? "" : "each card takes only some of the float8 dtypes";
}

/// A kernel that stands in for ATen's need not take more than ATen's own for CUDA does.
Outputs within_cuda_limits(const Args& args) {
  Outputs results = reference::scaled_mm(args);
  const Array* out = args.optional_tensor("out");
  results[0].may_raise = !outside_cuda_limits(args).empty() || (out != nullptr && !has_strides(*out, {1, 0}));
  return results;
}

int64_t terms(const Args& args) {
  const Array& a = args.tensor("self");
  return a.sizes[1] * (is_encoded(a.dtype) ? 2 : 1) + 1;
}

/// An invalid call's `out` has the dtype under test.
void without_out_dtype(const OpInfo& /*op*/, OpInfo& form) {
  form.invalid = [invalid = form.invalid](Sampler& s) {
    const std::size_t first = s.samples().size();
    invalid(s);
    for (std::size_t i = first; i < s.samples().size(); ++i) s.samples()[i].args.set("out_dtype", none);
  };
}

const bool registered = register_ops(
    {.out = {{.rules = {{.dtypes = {DType::float8_e4m3fn}, .test = is_layout_base}}, .otherwise = 8},
             without_out_dtype}},
    {{
        .name = "aten::_scaled_mm",
        .dtypes = {DType::float8_e4m3fn, DType::float8_e5m2, DType::float8_e4m3fnuz},
        .samples = samples,
        .invalid = invalid,
        .reference = within_cuda_limits,
        .layout = layout::contiguous,
        .accuracy = {.reduces = terms,
                     .matrix_product = true,
                     .accumulates_fast = [](const Args& args) { return args.flag("use_fast_accum"); }},
        .out = {"aten::_scaled_mm.out"},
        // Kernels that take no such argument hardly ever give float8, which is the schema's default.
        .implied = {{"out_dtype", [](const Arguments&) { return dtype_value(DType::bfloat16); }}},
        .derivative = {.unchecked = "it has no backward pass"},
        .on_gpu = {.refuses = refusal_on_gpu},
        .needs_gpu = has_blocks,
    }});

}  // namespace
}  // namespace crossref::inline opinfo::matmul_scaled_ops
