// Extremes, selection and sorting.
#include <algorithm>
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/on_gpu.h"
#include "opinfo/samples/reductions.h"
#include "opinfo/samples/thinning.h"
#include "reference/order.h"
#include "reference/reductions.h"

namespace crossref::inline opinfo::order_ops {
namespace {

using enum Values;
using namespace reductions;

enum class Extreme : uint8_t { largest, smallest };
using enum Extreme;

/// Rows in which the extreme element is repeated, or equals the initial value of a kernel's search.
Generator hard_extremes(const RowCall& call, Extreme sought) {
  return [=](Sampler& s) {
    const DTypeFacts& type = facts(s.dtype());
    const auto throughout = [&](std::string_view kind, const Number& value) {
      s.add(text("{}/3x67", kind), call(s.tensor({3, 67}, fill::constant(value)), -1));
    };
    if (sought == largest) {
      throughout("lowest", s.floating() ? Number(-type.max) : Number(type.lowest));
    } else {
      throughout("highest", s.floating() ? Number(type.max) : Number(type.highest));
    }
    if (s.floating()) throughout("special_values/only_inf", sought == largest ? -HUGE_VAL : HUGE_VAL);
    const auto repeated = [&](std::string_view kind, const Number& value) {
      for (const int64_t width : {40, 300, 5000}) {
        // Space the repeats so that a later one falls in an earlier SIMD lane, for every power-of-two vector
        // width.
        const Patch some = {.start = width / 4 + 3, .count = 9, .step = width / 4 - 3, .value = value};
        s.add(text("{}/2x{}", kind, width),
              call(s.tensor({2, width}, ordinary(s.dtype()).patched(some)), -1));
      }
    };
    if (sought == largest) {
      repeated("repeated_maximum", int64_t{20});
    } else {
      repeated("repeated_minimum", s.floating() ? -20 : std::max<int64_t>(type.lowest, -20));
      const Patch dips = {.count = 70, .step = 71, .value = int64_t{0}};
      s.add("one_cold/70x70", call(s.tensor({70, 70}, fill::constant(int64_t{1}).patched(dips)), -1));
    }
    if (!s.floating()) return;
    repeated("special_values/repeated_nan", NAN);
    s.add("special_values/nan_and_inf/16x12",
          call(s.tensor({16, 12}, fill::choice({-1.0, 0.0, 1.0, 2.0, NAN, -NAN, HUGE_VAL, -HUGE_VAL})), -1));
    // Values so close that they differ only at the dtype's full precision.
    const double spacing = std::ldexp(1, 1 - facts(s.dtype()).precision);
    s.add("close/4x67", call(s.tensor({4, 67}, fill::uniform(1, 1 + 60 * spacing)), -1));
  };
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

/// A kthvalue call whose k is a third of the row's length.
Arguments low_rank(const TensorSpec& input, int64_t dim) {
  const int64_t rank = std::ssize(input.sizes);
  const int64_t length = dim >= -rank && dim < rank ? input.sizes[(dim + rank) % rank] : 1;
  return {{"self", input}, {"k", length / 3 + 1}, {"dim", dim}};
}

void outer_ranks(Sampler& s) {
  for (const int64_t k : {1, 2, 66, 67}) {
    s.values(text("4x67/k={}", k), {{"self", s.tensor({4, 67})}, {"k", k}}, {"self"},
             {wide, nan_body, both_infs});
  }
}

void rank_out_of_range(Sampler& s) {
  k_out_of_range(s);
  s.add("k_zero", {{"self", s.tensor({3, 4})}, {"k", 0}});
}

/// Kernels choose among insertion, a vectorized sort and a radix sort by the length, the rank and the dtype.
Generator sorts(const Arguments& others) {
  return [=](Sampler& s) {
    for (const bool descending : {false, true}) {
      const auto call = [&](const TensorSpec& input, int64_t dim) {
        return along_dim(input, dim).with(others).with({{"descending", descending}});
      };
      const std::string suffix = descending ? "/descending" : "/ascending";
      s.values("3x300" + suffix, call(s.tensor({3, 300}), -1), {"self"},
               {ties, zeros, wide, nan_first, nan_tail, both_infs, integer_extremes});
      s.values("40x3/dim=0" + suffix, call(s.tensor({40, 3}), 0), {"self"}, {ties, nan_body});
      if (s.floating() && s.dtype() != DType::float32) continue;
      const Fill spread = *fill_for(s.dtype() == DType::boolean ? large_tail : wide, s.dtype(), 32771);
      const TensorSpec many = s.tensor({32771}, spread);
      s.add("one_long_row/32771" + suffix, call(many, 0));
      if (descending || s.dtype() != DType::int32) continue;
      for (const Arrangement arrangement : {Arrangement::sliced, Arrangement::expanded})
        s.add(text("one_long_row/32771/self:{}", name(arrangement)), call(*arranged(many, arrangement), 0));
    }
  };
}

Arguments stable_call(const TensorSpec& input, int64_t dim) {
  return along_dim(input, dim).with({{"stable", true}});
}

void unstable_sorts(Sampler& s) {
  const Arguments call = along_dim(s.tensor({3, 67}), -1);
  s.add("stable/false/3x67", call.with({{"stable", false}}));
  s.add("stable/none/3x67", call.with({{"stable", none}}));
}

/// The reference is slow to sort long rows, so the longest are left to sorts().
Generator sorted_rows(const RowCall& call) {
  return small_samples(all_of({rowwise(call), ramps(call), hard_extremes(call, largest)}));
}

Generator extremes_along(Extreme sought) {
  return all_of({along_one(along_dim, maxima), masked_rows(along_dim), hard_extremes(along_dim, sought)});
}

Generator extremes_over(Extreme sought) {
  return all_of({over_list(Shape{}, maxima), masked_rows(over_dims), hard_extremes(over_dims, sought)});
}

Generator running_extremes(Extreme sought) {
  return thinned(all_of({rowwise(along_dim), ramps(along_dim), hard_extremes(along_dim, sought)}),
                 by_geometry(5));
}

const Accuracy selects = {.exact = always, .reduces = reference::reduced_count};
const Accuracy selects_any = {
    .exact = always,
    .reduces = along("self", "dim"),
    .choice = {"the op may name any of equal elements", reference::settle_selection}};
const Accuracy selects_so_far = {
    .exact = always,
    .reduces = along("self", "dim"),
    .choice = {"the op may name any of equal elements", reference::settle_running_extreme}};
const Accuracy orders = {
    .exact = always,
    .reduces = along("self", "dim"),
    .choice = {"only a stable sort promises an order among equal elements", reference::settle_sort}};

const bool registered = register_ops(
    light_forms(),
    {
        {
            .name = "aten::amax",
            .dtypes = real_types(),
            .samples = extremes_over(largest),
            .invalid = all_of({invalid_list, empty_row(over_dims)}),
            .reference = reference::amax,
            .layout = layout::contiguous,
            .accuracy = selects,
            .out = {"aten::amax.out"},
        },
        {
            .name = "aten::amin",
            .dtypes = real_types(),
            .samples = thinned(extremes_over(smallest), by_geometry(3)),
            .invalid = all_of({invalid_list, empty_row(over_dims)}),
            .reference = reference::amin,
            .layout = layout::contiguous,
            .accuracy = selects,
            .out = {"aten::amin.out"},
        },
        {
            .name = "aten::max",
            .dtypes = real_types(),
            .samples = thinned(all_of({to_scalar(maxima), hard_extremes(of_all, largest)}), by_geometry(3)),
            .invalid = empty_row(of_all),
            .reference = reference::amax,
            .layout = layout::contiguous,
            .accuracy = selects,
            .out = {"aten::max.unary_out"},
        },
        {
            .name = "aten::min",
            .dtypes = real_types(),
            .samples = thinned(all_of({to_scalar(maxima), hard_extremes(of_all, smallest)}), by_geometry(3)),
            .invalid = empty_row(of_all),
            .reference = reference::amin,
            .layout = layout::contiguous,
            .accuracy = selects,
            .out = {"aten::min.unary_out"},
        },
        {
            .name = "aten::aminmax",
            .dtypes = real_types(),
            .samples =
                thinned(all_of({extremes_along(smallest), whole_tensor({{"dim", none}})}), by_geometry(5)),
            .invalid = all_of({dim_out_of_range(along_dim), empty_row(along_dim)}),
            .reference = reference::aminmax,
            .layout = layout::contiguous,
            .accuracy = selects,
            .out = {"aten::aminmax.out", {"min", "max"}},
            .on_gpu = {.refuses = unless_same_strides("min", "max")},
        },
        {
            .name = "aten::argmax",
            .dtypes = numeric_types(),
            .samples = all_of({extremes_along(largest), whole_tensor({{"dim", none}})}),
            .invalid = all_of({dim_out_of_range(along_dim), empty_row(along_dim)}),
            .reference = reference::argmax,
            .layout = layout::contiguous,
            .accuracy = {.reduces = reference::reduced_count},
            .out = {"aten::argmax.out"},
        },
        {
            .name = "aten::argmin",
            .dtypes = numeric_types(),
            .samples =
                thinned(all_of({extremes_along(smallest), whole_tensor({{"dim", none}})}), by_geometry(3)),
            .invalid = all_of({dim_out_of_range(along_dim), empty_row(along_dim)}),
            .reference = reference::argmin,
            .layout = layout::contiguous,
            .accuracy = {.reduces = reference::reduced_count},
            .out = {"aten::argmin.out"},
        },
        {
            .name = "aten::max.dim",
            .dtypes = real_types(),
            .samples = thinned(extremes_along(largest), by_geometry(3)),
            .invalid = all_of({dim_out_of_range(along_dim), empty_row(along_dim)}),
            .reference = reference::max_along,
            .layout = layout::contiguous,
            .accuracy = selects,
            .out = {"aten::max.dim_max", {"max", "max_values"}},
            .on_gpu = {.refuses = unless_same_strides("max", "max_values")},
        },
        {
            .name = "aten::min.dim",
            .dtypes = real_types(),
            .samples = thinned(extremes_along(smallest), by_geometry(3)),
            .invalid = all_of({dim_out_of_range(along_dim), empty_row(along_dim)}),
            .reference = reference::min_along,
            .layout = layout::contiguous,
            .accuracy = selects,
            .out = {"aten::min.dim_min", {"min", "min_indices"}},
            .on_gpu = {.refuses = unless_same_strides("min", "min_indices")},
        },
        {
            .name = "aten::cummax",
            .dtypes = real_types(),
            .samples = running_extremes(largest),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::cummax,
            .layout = layout::contiguous,
            .accuracy = selects_so_far,
            .out = {"aten::cummax.out", {"values", "indices"}},
        },
        {
            .name = "aten::cummin",
            .dtypes = real_types(),
            .samples = running_extremes(smallest),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::cummin,
            .layout = layout::contiguous,
            .accuracy = selects_so_far,
            .out = {"aten::cummin.out", {"values", "indices"}},
        },
        {
            .name = "aten::kthvalue",
            .dtypes = numeric_types(),
            .samples =
                thinned(all_of({along_one(low_rank, maxima), hard_extremes(low_rank, largest), outer_ranks}),
                        by_geometry(5)),
            .invalid = all_of({dim_out_of_range(low_rank), empty_row(low_rank), rank_out_of_range}),
            .reference = reference::kthvalue,
            .layout = layout::contiguous,
            .accuracy = selects_any,
            .out = {"aten::kthvalue.values", {"values", "indices"}},
        },
        {
            .name = "aten::median",
            .dtypes = numeric_types(),
            .samples = thinned(to_scalar(maxima), by_geometry(3)),
            .reference = reference::median,
            .layout = layout::contiguous,
            .accuracy = selects,
        },
        {
            .name = "aten::median.dim",
            .dtypes = numeric_types(),
            .samples = thinned(extremes_along(largest), by_geometry(5)),
            .invalid = all_of({dim_out_of_range(along_dim), empty_row(along_dim)}),
            .reference = reference::median_along,
            .layout = layout::contiguous,
            .accuracy = selects_any,
            .out = {"aten::median.dim_values", {"values", "indices"}},
            .on_gpu = {.nondeterministic = "threads race to name one of several equal medians"},
        },
        {
            .name = "aten::topk",
            .dtypes = numeric_types(),
            .samples = all_of({rowwise(top_few), ramps(top_few), one_hot(top_few), masked_rows(top_few),
                               hard_extremes(top_few, largest), topk_arguments}),
            .invalid = all_of({dim_out_of_range(top_few), k_out_of_range}),
            .reference = reference::topk,
            .layout = layout::contiguous,
            .accuracy =
                {.exact = always,
                 .reduces = along("self", "dim"),
                 .choice = {"topk promises no order among equal elements, and none at all unless sorted",
                            reference::settle_topk}},
            .out = {"aten::topk.values", {"values", "indices"}},
            .derivative = {.by_convention =
                               "unless sorted, the gradient follows an order that the kernel chooses"},
        },
        {
            .name = "aten::sort",
            .dtypes = real_types(),
            .samples = thinned(all_of({sorted_rows(along_dim), sorts({})}), by_geometry(5)),
            .invalid = dim_out_of_range(along_dim),
            .reference = reference::sort_along,
            .layout = layout::preserve("self"),
            .accuracy = orders,
            .out = {"aten::sort.values", {"values", "indices"}},
        },
        {
            .name = "aten::sort.stable",
            .dtypes = real_types(),
            .samples = thinned(all_of({sorted_rows(stable_call), sorts({{"stable", true}}), unstable_sorts}),
                               by_geometry(5)),
            .invalid = dim_out_of_range(stable_call),
            .reference = reference::sort_along,
            .layout = layout::preserve("self"),
            .accuracy = orders,
            .out = {"aten::sort.values_stable", {"values", "indices"}},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::order_ops
