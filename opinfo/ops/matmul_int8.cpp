// Matrix products with a right factor of int8. A sample's sizes are named MxKxN.
#include "opinfo/op_info.h"
#include "opinfo/samples/contiguous_only.h"
#include "opinfo/samples/products.h"
#include "reference/matmul.h"

namespace crossref::inline opinfo::matmul_int8_ops {
namespace {

const Factors factors = {"self", "mat2"};

/// Values over the dtype's whole range, where the sum of two products overflows 16 bits.
TensorSpec bytes(DType dtype, Shape sizes) {
  return {.dtype = dtype,
          .sizes = std::move(sizes),
          .fill = fill::integers(facts(dtype).lowest, facts(dtype).highest)};
}

Arguments int_mm(const Sampler& s, const Shape& mkn) {
  return {{"self", bytes(s.dtype(), {mkn[0], mkn[1]})}, {"mat2", bytes(DType::int8, {mkn[1], mkn[2]})}};
}

const ProductPlan int_mm_plan = {
    .factors = factors,
    .call = int_mm,
    .empty = {{0, 8, 8}, {17, 0, 8}, {17, 8, 0}},
    .sizes = varying({24, 40, 48}, {0, 1, 2}, {1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129},
                     {{1, 1, 1}, {130, 72, 136}, {8200, 4, 4}}),
    .long_sums = {{17, 4104, 8}},
    .layouts = {{5, 7, 6}, {32, 40, 24}, {16, 16, 16}, {1, 19, 17}, {18, 19, 1}, {6, 1, 7}},
    .values = {{5, 3, 6}, {24, 64, 32}},
    .least = {1, 1, 1},
    .most = {40, 90, 40},
};

/// The largest possible sums, which float32 cannot hold exactly.
void saturating(Sampler& s) {
  for (const int64_t weight : {-128, 127}) {
    Arguments args = int_mm(s, {17, 2056, 8});
    args.tensor("self").fill = fill::integers(facts(s.dtype()).highest - 1, facts(s.dtype()).highest);
    args.tensor("mat2").fill = fill::constant(weight);
    s.add(text("special_values/weights={}/17x2056x8", weight), args);
  }
}

/// The op states that its `out` must have the result's sizes already.
Outputs int_mm_without_resizing(const Args& args) {
  Outputs results = reference::int_mm(args);
  const Array* out = args.optional_tensor("out");
  results[0].may_raise = out != nullptr && out->sizes != results[0].value.sizes;
  return results;
}

std::string outside_cublas_limits(const Args& args) {
  const Array& left = args.tensor("self");
  const auto is_tiled = [](int64_t size) { return size > 0 && size % 8 == 0; };
  const bool fits = left.dtype == DType::int8 && left.sizes[0] > 16 && is_tiled(left.sizes[1]) &&
                    is_tiled(args.tensor("mat2").sizes[1]);
  return fits ? "" : "it needs int8, more than 16 rows, and other sizes that are positive multiples of 8";
}

Arguments int8pack(const Sampler& s, const Shape& mkn) {
  return {{"self", s.tensor({mkn[0], mkn[1]})},
          {"mat2", bytes(DType::int8, {mkn[2], mkn[1]})},
          {"scales", s.tensor({mkn[2]}, fill::uniform(0.002, 0.02))}};
}

void int8pack_samples(Sampler& s) {
  using enum Values;
  const auto add = [&](std::string_view kind, const std::vector<Shape>& all) {
    for (const Shape& mkn : all) s.add(text("{}/{}", kind, label(mkn)), int8pack(s, mkn));
  };
  add("empty", {{0, 32, 8}, {5, 0, 8}, {5, 32, 0}});
  add("size",
      varying({6, 64, 10}, {0, 2}, {1, 2, 3, 4, 5, 17, 33}, {{6, 16, 10}, {6, 48, 10}, {130, 256, 67}}));
  add("partial_vector", varying({6, 64, 10}, {1}, {1, 8, 17, 40}));
  add("long_sum", {{4, 4096, 5}});
  s.values("4x4096x5", int8pack(s, {4, 4096, 5}), {"self", "mat2"}, {positive, ties});
  for (const Shape& mkn : {Shape{5, 32, 6}, {1, 64, 17}}) s.layouts(label(mkn), int8pack(s, mkn));
  const Arguments args = int8pack(s, {5, 64, 7});
  s.values("5x64x7", args, {"self", "scales"}, {zeros, large_tail, nan_first, nan_tail, inf_body, minus_inf});
  s.values("5x64x7", args, {"self"}, {large_mean, small, huge, wide});
  s.values("5x64x7", args, {"mat2"}, {integer_extremes});
  s.mixes(10, {"self"}, [&](Random& random) {
    return int8pack(s, {random.between(1, 12), 16 * random.between(1, 8), random.between(4, 40)});
  });
}

void invalid_int8pack(Sampler& s) {
  mismatches(factors, [](const Sampler& of) { return int8pack(of, {3, 32, 8}); })(s);
  s.add("scales_too_short", int8pack(s, {3, 32, 8}).with({{"scales", s.tensor({7})}}));
}

const bool registered = register_ops({
    {
        .name = "aten::_int_mm",
        .dtypes = {DType::int8, DType::uint8},
        .samples = all_of({planned(int_mm_plan), saturating}),
        .invalid = mismatches(factors, [](const Sampler& s) { return int_mm(s, {17, 8, 16}); }),
        .reference = may_refuse_strided(int_mm_without_resizing, {"out"}),
        .layout = layout::contiguous,
        .accuracy = {.reduces = [](const Args& args) { return args.tensor("self").sizes[1]; }},
        .out = {"aten::_int_mm.out"},
        .on_gpu = {.refuses = outside_cublas_limits},
    },
    {
        .name = "aten::_weight_int8pack_mm",
        .dtypes = {DType::float32, DType::float16, DType::bfloat16},
        .samples = int8pack_samples,
        .invalid = invalid_int8pack,
        .reference = may_refuse_strided(reference::weight_int8pack_mm, {"self", "mat2"}),
        .layout = layout::contiguous,
        .accuracy = {.reduces = [](const Args& args) { return args.tensor("self").sizes[1]; },
                     .matrix_product = true},
        .derivative = {.unchecked = "it is for inference, and has no backward pass"},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::matmul_int8_ops
