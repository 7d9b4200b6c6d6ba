// Ops that select elements by a mask or a flat index, and searchsorted.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "opinfo/samples/movement.h"
#include "opinfo/samples/thinning.h"
#include "reference/gather.h"

namespace crossref::inline opinfo::gather_ops {
namespace {

using movement::listed;
using movement::mask;

/// Samples of an op on `self` and `mask`. `with_source` adds a `source` that has at least enough elements.
Generator masked_samples(bool with_source) {
  return thinned(
      [with_source](Sampler& s) {
        const auto call = [&](const Shape& sizes, const TensorSpec& chosen) {
          Arguments args = {{"self", s.tensor(sizes)}, {"mask", chosen}};
          if (with_source) args.set("source", s.tensor(reference::broadcast_sizes(sizes, chosen.sizes)));
          return args;
        };
        const auto same = [&](const Shape& sizes) { return call(sizes, mask(sizes)); };
        for (const int64_t size : {1, 8, 17, 65, 1025}) s.add(text("size/{}", size), same({size}));
        s.add("scalar/true", call({}, mask({}, fill::constant(1.0))));
        s.add("scalar/false", call({}, mask({}, fill::constant(0.0))));
        s.add("mask/all_true", call({3, 23}, mask({3, 23}, fill::constant(1.0))));
        s.add("mask/all_false", call({3, 23}, mask({3, 23}, fill::constant(0.0))));
        s.add("mask/only_last",
              call({3, 23}, mask({3, 23}, fill::constant(0.0).patched({.start = -1, .value = 1.0}))));
        s.add("broadcast/row", call({4, 9}, mask({9})));
        s.add("broadcast/column", call({9, 4}, mask({9, 1})));
        s.add("broadcast/scalar_mask", call({4, 9}, mask({}, fill::constant(1.0))));
        s.add("broadcast/self", call({4, 1}, mask({2, 4, 9})));
        s.add("empty/3x0", same({3, 0}));
        if (with_source) {
          s.add("source/just_enough",
                call({3, 4}, mask({3, 4}, fill::values({1.0, 0.0}))).with({{"source", s.tensor({6})}}));
          s.add("source/empty",
                call({3, 4}, mask({3, 4}, fill::constant(0.0))).with({{"source", s.tensor({0})}}));
        }
        if (s.dtype() == DType::float32) {
          // Threads must each find where their part starts, in row-major order whatever the layout.
          Arguments large = same({181, 183});
          s.add("many_rows/181x183", large);
          large.for_each_tensor(
              [](const std::string&, TensorSpec& t) { t = *arranged(t, Arrangement::transposed); });
          s.add("many_rows/181x183/transposed", large);
        }
        s.layouts("5x19", same({5, 19}));
        s.layouts("2x3x1x5", same({2, 3, 1, 5}));
        const std::vector<std::string> valued =
            with_source ? std::vector<std::string>{"self", "source"} : std::vector<std::string>{"self"};
        s.values("3x8", call({3, 8}, mask({3, 8}, fill::values({0.0, 1.0, 1.0}))), valued,
                 movement::copied_values());
        movement::add_nonfinite(s, same({3, 8}), valued);
        s.mixes(6, valued, [&](Random& random) { return same(movement::random_sizes(random)); });
      },
      movement::by_width(4));
}

Generator wrong_masks(bool with_source) {
  return movement::in_float32([with_source](Sampler& s) {
    Arguments args = {{"self", s.tensor({3, 4})}, {"mask", mask({3, 4}, fill::constant(1.0))}};
    if (with_source) args.set("source", s.tensor({12}));
    s.add("mask_does_not_broadcast", args.with({{"mask", mask({3})}}));
    s.add("mask_is_not_bool", args.with({{"mask", movement::below(2, {3, 4})}}));
    if (!with_source) return;
    s.add("source_too_short", args.with({{"source", s.tensor({11})}}));
    s.add("source_of_another_dtype",
          args.with({{"source", TensorSpec{.dtype = DType::float64, .sizes = {12}}}}));
  });
}

Arguments take_call(const Sampler& s, const Shape& sizes, const Shape& index_sizes) {
  const int64_t count = std::max<int64_t>(numel(sizes), 1);
  return {
      {"self", s.tensor(sizes)},
      {"index",
       TensorSpec{.dtype = DType::int64, .sizes = index_sizes, .fill = fill::integers(-count, count - 1)}}};
}

void take_samples(Sampler& s) {
  for (const int64_t size : {1, 17, 1025}) s.add(text("size/{}", size), take_call(s, {5, 7}, {size}));
  s.add("scalar/self", take_call(s, {}, {3}));
  s.add("scalar/index", take_call(s, {5, 7}, {}));
  s.add("index/ends", {{"self", s.tensor({5, 7})}, {"index", listed({0, 34, -1, -35})}});
  s.add("empty/index", take_call(s, {5, 7}, {2, 0}));
  s.add("empty/both", take_call(s, {0}, {0}));
  if (s.dtype() == DType::float32) s.add("many_rows/33001", take_call(s, {70001}, {33001}));
  s.layouts("2x3x1x5", take_call(s, {2, 3, 1, 5}, {4, 9}));
  s.values("2x3", {{"self", s.tensor({2, 3})}, {"index", listed({5, 2, 3, 0, 2, 1})}}, {"self"},
           movement::copied_values());
  s.mixes(6, {"self"}, [&](Random& random) {
    const Shape sizes = movement::random_sizes(random);
    return take_call(s, sizes, movement::random_sizes(random));
  });
}

void wrong_takes(Sampler& s) {
  const Arguments args = take_call(s, {3, 4}, {2});
  s.add("index_too_high", args.with({{"index", listed({0, 12})}}));
  s.add("index_too_low", args.with({{"index", listed({0, -13})}}));
  s.add("floating_index", args.with({{"index", s.tensor({2})}}));
  s.add("from_nothing", take_call(s, {0}, {2}));
}

/// The `sorted_sequence` argument, filled with these values. Either its rows are sorted, or a `sorter` is
/// passed too.
Arguments sequence(const Sampler& s, const Shape& sizes, const Fill& values, bool with_sorter) {
  const Array drawn = generate(values, s.dtype(), sizes, s.request().seed, "sorted_sequence");
  std::vector<Number> numbers(drawn.whole.begin(), drawn.whole.end());
  numbers.insert(numbers.end(), drawn.real.begin(), drawn.real.end());
  if (numbers.empty()) return {{"sorted_sequence", s.tensor(sizes)}};
  const int64_t length = sizes.back();
  Shape order(numbers.size());
  for (int64_t start = 0; start < std::ssize(numbers); start += length) {
    const auto row = order.begin() + start;
    std::iota(row, row + length, 0);
    std::stable_sort(row, row + length,
                     [&](int64_t a, int64_t b) { return numbers[start + a] < numbers[start + b]; });
    if (!with_sorter) std::sort(numbers.begin() + start, numbers.begin() + start + length);
  }
  Arguments args = {{"sorted_sequence", s.tensor(sizes, fill::values(numbers))}};
  if (with_sorter) {
    args.set("sorter", listed(order));
    args.tensor("sorter").sizes = sizes;
  }
  return args;
}

void search_samples(Sampler& s) {
  // There are so few distinct values that many searched values occur in the sequence, some of them several
  // times.
  const Fill few = fill::integers(0, 12);
  const auto call = [&](const Shape& sizes, const Shape& sought, bool with_sorter = false) {
    return sequence(s, sizes, few, with_sorter).with({{"self", s.tensor(sought, fill::integers(-1, 13))}});
  };
  const auto add = [&](const std::string& name, const Arguments& args) {
    s.add(name + "/left", args);
    s.add(name + "/right", args.with({{"right", true}}));
  };
  for (const int64_t length : {1, 2, 7, 8, 33, 257}) add(text("size/{}", length), call({length}, {3, 11}));
  add("size/many_values", call({3, 9}, {3, 343}));
  add("scalar/self", call({9}, {}));
  add("sorter/vector", call({9}, {3, 11}, true));
  add("sorter/batch", call({2, 3, 9}, {2, 3, 5}, true));
  s.add("empty/sequence", call({0}, {5}));
  s.add("empty/rows", call({3, 0}, {3, 5}));
  s.add("empty/self", call({9}, {2, 0}));
  s.add("out_int32", call({3, 9}, {3, 11}).with({{"out_int32", true}}));
  for (const char* side : {"left", "right"})
    s.add(text("side/{}", side), call({9}, {33}).with({{"side", side}}));
  for (const Values kind : {Values::wide, Values::large_mean, Values::zeros, Values::minus_inf,
                            Values::inf_tail, Values::integer_extremes}) {
    if (const std::optional<Fill> values = fill_for(kind, s.dtype(), 17))
      add(text("{}/17", name(kind)),
          sequence(s, {17}, *values, false).with({{"self", s.tensor({17}, *values)}}));
  }
  if (s.floating()) {
    add("special_values/sought",
        call({9}, {}).with({{"self", s.tensor({3}, fill::values({NAN, HUGE_VAL, -HUGE_VAL}))}}));
    add("special_values/sorted_last",
        call({9}, {33}).with(
            {{"sorted_sequence", s.tensor({6}, fill::values({2.0, 5.0, 9.0, NAN, NAN, NAN}))}}));
  }
  for (const DType dtype : {DType::float32, DType::int64}) {
    const TensorSpec sought = {.dtype = dtype, .sizes = {33}, .fill = fill::integers(-2, 600, 0.5)};
    if (dtype != s.dtype()) add(text("promotion/{}", name(dtype)), call({9}, {}).with({{"self", sought}}));
  }
  s.layouts("3x9", call({3, 9}, {3, 11}));
  s.layouts("2x3x1x7", call({2, 3, 1, 7}, {2, 3, 1, 4}));
  s.mixes(6, {"self"}, [&](Random& random) {
    const Shape sizes = movement::random_sizes(random);
    Shape sought = sizes;
    sought.back() = random.between(1, 9);
    return call(sizes, sought).with({{"right", random.coin()}});
  });
  // Expanding a tensor changes its values, so the sorter would no longer sort the sequence.
  s.restrict_layouts(
      [](const std::string&, const TensorSpec& t) { return !is_expanded(t.sizes, *t.strides); });
  s.layouts("3x9/sorter", call({3, 9}, {3, 11}, true));
}

void wrong_searches(Sampler& s) {
  const Arguments args = {{"sorted_sequence", s.tensor({2, 3}, fill::ramp())}, {"self", s.tensor({2, 4})}};
  s.add("rows_differ", args.with({{"self", s.tensor({3, 4})}}));
  s.add("scalar_sequence", args.with({{"sorted_sequence", s.tensor({})}}));
  s.add("unknown_side", args.with({{"side", "middle"}}));
  s.add("side_against_right", args.with({{"side", "left"}, {"right", true}}));
  s.add("sorter_of_other_sizes", args.with({{"sorter", movement::below(3, {3})}}));
  s.add("sorter_too_high",
        args.with({{"sorter", TensorSpec{.dtype = DType::int64, .sizes = {2, 3}, .fill = fill::ramp()}}}));
}

const bool registered = register_ops({
    movement::replacing(reference::updates::masked_scatter,
                        {
                            .name = "aten::masked_scatter",
                            .dtypes = all_types(),
                            .samples = masked_samples(/*with_source=*/true),
                            .invalid = wrong_masks(/*with_source=*/true),
                            .layout = layout::contiguous,
                            .in_place = "aten::masked_scatter_",
                        }),
    {
        .name = "aten::masked_select",
        .dtypes = all_types(),
        .samples = masked_samples(/*with_source=*/false),
        .invalid = wrong_masks(/*with_source=*/false),
        .reference = reference::masked_select,
        .layout = layout::contiguous,
        .accuracy = movement::exactly(),
        .out = {"aten::masked_select.out"},
    },
    {
        .name = "aten::take",
        .dtypes = all_types(),
        .samples = thinned(take_samples, movement::by_width(4)),
        .invalid = movement::in_float32(wrong_takes),
        .reference = reference::take,
        .layout = layout::contiguous,
        .accuracy = movement::exactly(),
        .out = {"aten::take.out"},
    },
    {
        .name = "aten::searchsorted.Tensor",
        .dtypes = numeric_types(),
        .samples = thinned(search_samples, movement::by_width(2)),
        .invalid = movement::in_float32(wrong_searches),
        .reference = reference::searchsorted,
        .layout = layout::contiguous,
        .accuracy = movement::exactly(),
        .out = {"aten::searchsorted.Tensor_out"},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::gather_ops
