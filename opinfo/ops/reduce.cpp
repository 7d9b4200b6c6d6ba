// Reductions, the running sum, and the selection of the largest elements.
#include "reference/reduce.h"

#include <algorithm>
#include <cmath>

#include "opinfo/op_info.h"
#include "opinfo/rowwise.h"

namespace crossref {
namespace {

using enum Values;

Arguments over_dims(const TensorSpec& input, int64_t dim) { return {{"self", input}, {"dim", Shape{dim}}}; }
Arguments along_dim(const TensorSpec& input, int64_t dim) { return {{"self", input}, {"dim", dim}}; }

/// Reducing everything to one number is a kernel of its own, which splits a long input among threads.
Generator whole_tensor(const Value& every_dim) {
  return [=](Sampler& s) {
    const auto call = [&](const TensorSpec& input) { return Arguments{{"self", input}, {"dim", every_dim}}; };
    for (const Shape& sizes : {Shape{}, {1}, {7}, {64}, {3, 11}, {5, 51}, {2, 3, 171}}) {
      s.add("all/" + label(sizes), call(s.tensor(sizes)));
    }
    for (const Shape& sizes : {Shape{4099}, {131, 257}}) {
      s.add("large_tail/all/" + label(sizes),
            call(s.tensor(sizes, heavy_tails(s.dtype(), {numel(sizes)}, 100))));
    }
    s.add("keepdim/all/3x11", call(s.tensor({3, 11})).with({{"keepdim", true}}));
    s.layouts("all/2x3x4x5", call(s.tensor({2, 3, 4, 5})));
    s.values("all/7x19", call(s.tensor({7, 19})), {"self"});
    s.values("all/40x125", call(s.tensor({40, 125})), {"self"}, {positive, ties, nan_body});
  };
}

Generator keepdim(const RowCall& call) {
  return [=](Sampler& s) {
    for (const int64_t dim : {0, 1, -1}) {
      s.add(text("keepdim/3x4x5/dim={}", dim), call(s.tensor({3, 4, 5}), dim).with({{"keepdim", true}}));
    }
    s.add("keepdim/scalar", call(s.tensor({}), 0).with({{"keepdim", true}}));
    s.layouts("keepdim/2x3x4x5/dim=2", call(s.tensor({2, 3, 4, 5}), 2).with({{"keepdim", true}}));
  };
}

void several_dims(Sampler& s) {
  const auto call = [&](const Shape& dims) {
    return Arguments{{"self", s.tensor({3, 4, 5, 6})}, {"dim", dims}};
  };
  for (const Shape& dims :
       {Shape{0, 1}, {1, 2}, {0, 2}, {3, 1}, {-1, -2}, {0, -1}, {0, 2, 3}, {2, 0, 3, 1}, {}}) {
    const std::string tag = dims.empty() ? "empty_list" : label(dims);
    s.add("dims/" + tag, call(dims));
    s.add("dims/" + tag + "/keepdim", call(dims).with({{"keepdim", true}}));
  }
  s.layouts("3x4x5x6/dims=0x2x3", call({0, 2, 3}));
  s.values("3x4x5x6/dims=0x2", call({0, 2}), {"self"}, {positive, negative, large_mean, nan_body});
}

void repeated_dim(Sampler& s) { s.add("dim_repeated", {{"self", s.tensor({3, 4})}, {"dim", Shape{1, -1}}}); }

/// Parts of a row that differ, which partial results must be merged across.
Generator ramps(const RowCall& call) {
  return [=](Sampler& s) {
    for (const int64_t width : {37, 2100}) {
      for (const auto& [kind, sign] : {std::pair{"rising", 1.0}, {"falling", -1.0}}) {
        const Fill fill = fill::ramp(60 - 55 * sign, sign * 55 / width);
        s.add(text("ramp/{}/2x{}", kind, width), call(s.tensor({2, width}, fill), -1));
      }
    }
  };
}

/// Each row has one element that counts, in a place of its own, so no lane can be lost or counted twice.
Generator one_hot(const RowCall& call) {
  return [=](Sampler& s) {
    const auto diagonal = [&](int64_t width, int64_t rows, int64_t shift) {
      const Patch ones = {.start = 0, .count = rows, .step = width + shift, .value = int64_t{1}};
      return s.tensor({rows, width}, fill::constant(int64_t{0}).patched(ones));
    };
    s.add("one_hot/70x70", call(diagonal(70, 70, 1), -1));
    s.add("one_hot/70x70/dim=0", call(diagonal(70, 70, 1), 0));
    s.add("one_hot/9x2049", call(diagonal(2049, 9, 256), -1));
  };
}

Generator cancelling_rows(const RowCall& call) {
  return [=](Sampler& s) {
    if (!s.floating()) return;
    for (const Shape& sizes : {Shape{16, 256}, {8, 4096}, {1, 40000}})
      s.add("cancelling/" + label(sizes), call(s.tensor(sizes, cancelling(sizes)), -1));
    // Most running sums are small here, so the large ones lend them no noise.
    Fill early = cancelling({16, 2048});
    for (int64_t row = 0; row < 4; ++row)
      early = early.patched({.start = row * 8192 + 2048, .count = 6144, .value = 0.0});
    s.add("cancelling/early/4x8192", call(s.tensor({4, 8192}, early), -1));
  };
}

/// Where the largest element is repeated, or is the lowest value that a kernel can start from.
Generator hard_maxima(const RowCall& call) {
  return [=](Sampler& s) {
    const Number lowest = s.floating() ? Number(-facts(s.dtype()).max) : Number(facts(s.dtype()).lowest);
    s.add("lowest/3x67", call(s.tensor({3, 67}, fill::constant(lowest)), -1));
    const auto repeated = [&](std::string_view kind, const Number& value) {
      for (const int64_t width : {40, 300, 5000}) {
        // A later one falls to an earlier lane, at every power-of-two width.
        const Patch some = {.start = width / 4 + 3, .count = 9, .step = width / 4 - 3, .value = value};
        s.add(text("{}/2x{}", kind, width),
              call(s.tensor({2, width}, ordinary(s.dtype()).patched(some)), -1));
      }
    };
    repeated("repeated_maximum", int64_t{20});
    if (!s.floating()) return;
    repeated("special_values/repeated_nan", NAN);
    s.add("special_values/nan_and_inf/16x12",
          call(s.tensor({16, 12}, fill::choice({-1.0, 0.0, 1.0, 2.0, NAN, -NAN, HUGE_VAL, -HUGE_VAL})), -1));
    // Neighbours that only the full precision tells apart.
    const double spacing = std::ldexp(1, 1 - facts(s.dtype()).precision);
    s.add("close/4x67", call(s.tensor({4, 67}, fill::uniform(1, 1 + 60 * spacing)), -1));
  };
}

Generator empty_row(const RowCall& call) {
  return [=](Sampler& s) { s.add("empty_row", call(s.tensor({3, 0}), -1)); };
}

/// The argument `dtype`. Every element is cast to it before any is added.
Generator result_dtypes(const RowCall& call, const std::vector<DType>& dtypes) {
  return [=](Sampler& s) {
    for (const DType dtype : dtypes) {
      // Fractions show a cast to an integer that comes after the sum. The half types hold them exactly.
      const Fill fill = !s.floating()                       ? ordinary(s.dtype())
                        : is_half(dtype) || is_whole(dtype) ? fill::integers(-20, 40, 0.25)
                                                            : fill::normal(1, 1);
      s.add(text("dtype/{}/3x67", name(dtype)),
            call(s.tensor({3, 67}, fill), -1).with({{"dtype", dtype_value(dtype)}}));
    }
    if (s.dtype() != DType::float16) return;
    s.add("dtype/float32/past_float16",
          call(s.tensor({3, 67}, fill::uniform(3e4, 6e4)), -1).with({{"dtype", "float32"}}));
  };
}

const std::vector<DType> sum_dtypes = {DType::float32, DType::float64, DType::bfloat16, DType::int64,
                                       DType::int8};

void integer_mean(Sampler& s) {
  s.add("integer_result", over_dims(s.tensor({3, 4}), -1).with({{"dtype", "int64"}}));
}

void corrections(Sampler& s) {
  const std::vector<std::pair<std::string, Value>> spellings = {{"none", none}, {"0", 0}, {"1", 1},
                                                                {"1.0", 1.0},   {"2", 2}, {"0.5", 0.5},
                                                                {"-1", -1},     {"5", 5}, {"7", 7}};
  for (const auto& [tag, correction] : spellings) {
    const Arguments call = over_dims(s.tensor({4, 5}), -1).with({{"correction", correction}});
    s.add("correction/" + tag + "/4x5", call);
    s.add("correction/" + tag + "/all/5", call.with({{"self", s.tensor({5})}, {"dim", none}}));
  }
  s.add("correction/0/3x1", over_dims(s.tensor({3, 1}), -1).with({{"correction", 0}}));
  s.values("4x131/correction=0", over_dims(s.tensor({4, 131}), -1).with({{"correction", 0}}), {"self"},
           {positive, large_mean, nan_tail});
}

Arguments top_few(const TensorSpec& input, int64_t dim) {
  const int64_t rank = std::ssize(input.sizes);
  const int64_t length = dim >= -rank && dim < rank ? input.sizes[(dim + rank) % rank] : 1;
  return {{"self", input}, {"k", std::min<int64_t>((length + 1) / 2, 5)}, {"dim", dim}};
}

void topk_arguments(Sampler& s) {
  // Kernels choose among a heap, a selection and a full sort by k and the length.
  for (const auto& [width, k] : std::vector<std::pair<int64_t, int64_t>>{{9, 0},
                                                                         {9, 1},
                                                                         {9, 8},
                                                                         {9, 9},
                                                                         {64, 2},
                                                                         {64, 8},
                                                                         {64, 64},
                                                                         {300, 1},
                                                                         {300, 32},
                                                                         {300, 33},
                                                                         {300, 129},
                                                                         {300, 300},
                                                                         {2100, 20},
                                                                         {2100, 1025}}) {
    const Arguments call = {{"self", s.tensor({3, width})}, {"k", k}};
    const std::string tag = text("k/{}/3x{}", k, width);
    s.add(tag, call);
    s.add(tag + "/smallest", call.with({{"largest", false}}));
    s.add(tag + "/unsorted", call.with({{"sorted", false}}));
  }
  const Arguments smallest = top_few(s.tensor({4, 131}), -1).with({{"largest", false}});
  s.values("4x131/smallest", smallest, {"self"});
  s.values("4x9/k=9", {{"self", s.tensor({4, 9})}, {"k", 9}}, {"self"});
  s.values("4x9/k=9/smallest", smallest.with({{"self", s.tensor({4, 9})}, {"k", 9}}), {"self"},
           {ties, nan_body, both_infs, integer_extremes});
  s.values("9x4/dim=0/smallest/unsorted",
           smallest.with({{"self", s.tensor({9, 4})}, {"dim", 0}, {"sorted", false}}), {"self"},
           {ties, nan_body});
}

void k_out_of_range(Sampler& s) {
  s.add("k_too_high", {{"self", s.tensor({3, 4})}, {"k", 5}});
  s.add("k_negative", {{"self", s.tensor({3, 4})}, {"k", -1}});
}

/// What every reduction over a list of dimensions gets.
Generator reduction(const Value& every_dim, const RowOptions& options) {
  return all_of({rowwise(over_dims, options), whole_tensor(every_dim), keepdim(over_dims), several_dims,
                 ramps(over_dims), one_hot(over_dims)});
}

const RowOptions sums = {.heavy = 100};
const RowOptions maxima = {.empty_rows = false};

const bool registered = register_ops({
    {
        .name = "aten::sum.dim_IntList",
        .dtypes = real_types(),
        .samples =
            all_of({reduction(none, sums), cancelling_rows(over_dims), result_dtypes(over_dims, sum_dtypes)}),
        .invalid = all_of({dim_out_of_range(over_dims), repeated_dim}),
        .reference = reference::sum,
        .layout = layout::contiguous,
        .accuracy = {.reduces = reference::reduced_count},
    },
    {
        .name = "aten::mean.dim",
        .dtypes = floating_types(),
        .samples = all_of(
            {reduction(none, sums), cancelling_rows(over_dims), result_dtypes(over_dims, floating_types())}),
        .invalid = all_of({dim_out_of_range(over_dims), repeated_dim, integer_mean}),
        .reference = reference::mean,
        .layout = layout::contiguous,
        .accuracy = {.reduces = reference::reduced_count},
    },
    {
        .name = "aten::var.correction",
        .dtypes = floating_types(),
        .samples = all_of({reduction(none, sums), corrections}),
        .invalid = all_of({dim_out_of_range(over_dims), repeated_dim}),
        .reference = reference::var,
        .layout = layout::contiguous,
        .accuracy = {.reduces = reference::reduced_count},
        .spelt_out = {{"correction", [](const Arguments&) { return 1; }}},
    },
    {
        .name = "aten::amax",
        .dtypes = real_types(),
        .samples = all_of({reduction(Shape{}, maxima), masked_rows(over_dims), hard_maxima(over_dims)}),
        .invalid = all_of({dim_out_of_range(over_dims), repeated_dim, empty_row(over_dims)}),
        .reference = reference::amax,
        .layout = layout::contiguous,
        .accuracy = {.exact = always, .reduces = reference::reduced_count},
    },
    {
        .name = "aten::argmax",
        .dtypes = numeric_types(),
        .samples =
            all_of({rowwise(along_dim, maxima), whole_tensor(none), keepdim(along_dim), ramps(along_dim),
                    one_hot(along_dim), masked_rows(along_dim), hard_maxima(along_dim)}),
        .invalid = all_of({dim_out_of_range(along_dim), empty_row(along_dim)}),
        .reference = reference::argmax,
        .layout = layout::contiguous,
        .accuracy = {.reduces = reference::reduced_count},
    },
    {
        .name = "aten::topk",
        .dtypes = numeric_types(),
        .samples = all_of({rowwise(top_few), ramps(top_few), one_hot(top_few), masked_rows(top_few),
                           hard_maxima(top_few), topk_arguments}),
        .invalid = all_of({dim_out_of_range(top_few), k_out_of_range}),
        .reference = reference::topk,
        .layout = layout::contiguous,
        .accuracy = {.exact = always,
                     .reduces = along("self", "dim"),
                     .choice = {"topk promises no order among equal elements, and none at all unless sorted",
                                reference::settle_topk}},
    },
    {
        .name = "aten::cumsum",
        .dtypes = real_types(),
        .samples = all_of({rowwise(along_dim, sums), one_hot(along_dim), cancelling_rows(along_dim),
                           result_dtypes(along_dim, sum_dtypes)}),
        .invalid = dim_out_of_range(along_dim),
        .reference = reference::cumsum,
        .layout = layout::contiguous,
        .accuracy = {.reduces = along("self", "dim")},
    },
});

}  // namespace
}  // namespace crossref
