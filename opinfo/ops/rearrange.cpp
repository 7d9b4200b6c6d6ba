// Copies that put a tensor's elements in another order.
#include "reference/rearrange.h"

#include "opinfo/forms.h"
#include "opinfo/samples/movement.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::rearrange_ops {
namespace {

using movement::Call;
using movement::Calls;
using movement::random_sizes;
using movement::refused;

Arguments along_dims(const Shape& dims) { return {{"dims", dims}}; }

Calls flip_calls() {
  Calls calls = {.plain = {{"size/scalar", {}, along_dims({0})},
                           {"dims/none", {3, 4}, along_dims({})},
                           {"dims/all", {3, 4, 5}, along_dims({2, 0, 1})},
                           {"dims/parted", {3, 4, 5}, along_dims({0, -1})},
                           {"dims/neighbours", {3, 4, 5}, along_dims({0, 1})},
                           {"dims/of_size_one", {3, 1, 5}, along_dims({1})},
                           {"empty/3x0", {3, 0}, along_dims({0, 1})},
                           {"many_rows/11003x3", {11003, 3}, along_dims({0})}},
                 .varied = {{"3x67/dim=1", {3, 67}, along_dims({1})},
                            {"5x19/dim=0", {5, 19}, along_dims({0})},
                            // Flipping a channels-last image with few channels has its own kernel.
                            {"2x3x4x21/dim=3", {2, 3, 4, 21}, along_dims({3})},
                            {"2x3x1x5/dims=1,2", {2, 3, 1, 5}, along_dims({1, 2})}},
                 .draw = [](Random& random) {
                   const Shape sizes = random_sizes(random);
                   const int64_t count = random.between(1, std::ssize(sizes));
                   return Call{"", sizes, along_dims(movement::shuffled(random, std::ssize(sizes), count))};
                 }};
  for (const int64_t width : {1, 7, 8, 16, 17, 32, 33, 64, 127, 128, 129, 1025})
    calls.plain.push_back({text("size/2x{}", width), {2, width}, along_dims({-1})});
  for (const int64_t channels : {2, 3, 4, 5, 8, 15, 16, 17})
    calls.plain.push_back({text("size/2x37x{}/dim=1", channels), {2, 37, channels}, along_dims({1})});
  return calls;
}

Arguments times(const Shape& repeats) { return {{"repeats", repeats}}; }

Calls repeat_calls() {
  return {.plain = {{"size/scalar", {}, times({2, 3})},
                    {"size/scalar_to_scalar", {}, times({})},
                    {"size/33", {33}, times({31})},
                    {"size/3x1", {3, 1}, times({1, 67})},
                    {"repeats/ones", {3, 4}, times({1, 1})},
                    {"repeats/new_dims", {3, 4}, times({2, 1, 2, 3})},
                    {"many_rows/11003x3", {1, 3}, times({11003, 1})},
                    {"empty/repeats", {3, 4}, times({2, 0})},
                    {"empty/self", {0, 4}, times({2, 2, 2})}},
          .varied = {{"2x3x1x5", {2, 3, 1, 5}, times({2, 1, 3, 2})}, {"4x5/ones", {4, 5}, times({1, 1})}},
          .draw = [](Random& random) {
            const Shape sizes = random_sizes(random, 1, 4);
            return Call{"", sizes, times(random_sizes(random, std::ssize(sizes), 3))};
          }};
}

Arguments by(const Shape& shifts, const Shape& dims = {}) { return {{"shifts", shifts}, {"dims", dims}}; }

Calls roll_calls() {
  Calls calls = {
      .plain = {{"size/scalar", {}, by({1})},
                {"size/1025", {1025}, by({33}, {0})},
                {"dims/several", {3, 4, 5}, by({1, -2}, {2, 0})},
                {"dims/repeated", {3, 7}, by({1, 2}, {1, -1})},
                {"empty/3x0", {3, 0}, by({1}, {1})},
                {"empty/flattened", {3, 0}, by({1})}},
      .varied = {{"2x3x4x5/dim=2", {2, 3, 4, 5}, by({1}, {2})}, {"4x1x5/flattened", {4, 1, 5}, by({7})}},
      .draw = [](Random& random) {
        const Shape sizes = random_sizes(random);
        const Shape shifts = {random.between(-9, 9), random.between(-9, 9)};
        return Call{"", sizes,
                    by(shifts, {movement::random_dim(random, sizes), movement::random_dim(random, sizes)})};
      }};
  for (const int64_t shift : Shape{0, -1, 7, 9, -16, (int64_t{1} << 32) + 1, -(int64_t{1} << 40), INT64_MAX})
    calls.plain.push_back({text("shift/{}", shift), {3, 7}, by({shift}, {-1})});
  return calls;
}

/// The CPU joins two slices as cat() does, and a GPU makes the result contiguous.
Layout roll_layout(const LayoutQuestion& question) {
  Layout allowed = layout::memory_format_of({"self"})(question);
  allowed.strides.push_back(contiguous_strides(question.sizes));
  return allowed;
}

Arguments from(int64_t diagonal) { return {{"diagonal", diagonal}}; }

Calls triangle_calls() {
  Calls calls = {.plain = {{"defaults", {5, 5}},
                           {"size/1x1", {1, 1}},
                           {"size/1x33", {1, 33}, from(8)},
                           {"size/33x1", {33, 1}, from(-8)},
                           {"size/67x131", {67, 131}, from(3)},
                           {"size/131x17", {131, 17}, from(-60)},
                           {"empty/0x3", {0, 3}},
                           {"empty/3x0", {3, 0}},
                           {"empty/batch", {0, 3, 3}}},
                 .varied = {{"5x7", {5, 7}, from(1)},
                            {"3x4x5", {3, 4, 5}, from(-1)},
                            {"2x3x4x5", {2, 3, 4, 5}},
                            {"3x1x4x5", {3, 1, 4, 5}}},
                 .draw = [](Random& random) {
                   const Shape sizes = random_sizes(random, 2);
                   return Call{"", sizes, from(random.between(-3, 3))};
                 }};
  for (const int64_t diagonal : Shape{-5, -4, -3, 5, 6, 7, int64_t{1} << 32, INT64_MAX, INT64_MIN})
    calls.plain.push_back({text("diagonal/{}", diagonal), {4, 6}, from(diagonal)});
  return calls;
}

/// `sizes_for` computes the sizes of `self` by applying the factor to either the channels or the pixels of a
/// base shape.
Calls pixel_calls(const std::string& factor_name, Shape (*sizes_for)(Shape, int64_t)) {
  const auto call = [=](std::string name, const Shape& sizes, int64_t factor) {
    return Call{std::move(name), sizes_for(sizes, factor), {{factor_name, factor}}};
  };
  return {.plain = {call("factor/1", {2, 3, 4, 5}, 1), call("factor/4", {1, 2, 2, 3}, 4),
                    call("size/one_pixel", {2, 3, 1, 1}, 2), call("size/wide", {1, 1, 2, 67}, 2),
                    call("many_rows/3x5x23x25", {3, 5, 23, 25}, 2), call("empty/batch", {0, 2, 3, 4}, 2),
                    call("empty/channels", {2, 0, 3, 4}, 2), call("empty/height", {2, 2, 0, 4}, 2)},
          .varied = {call("batch", {2, 3, 2, 5}, 2), call("many_channels", {1, 17, 1, 2}, 3),
                     call("unbatched", {2, 3, 2}, 2), call("two_batch_dims", {2, 3, 2, 2, 3}, 2)},
          .draw = [call](Random& random) {
            const Shape sizes = random_sizes(random, 3, 4);
            return call("", sizes, random.between(1, 3));
          }};
}

Shape deep(Shape sizes, int64_t factor) {
  sizes.end()[-3] *= factor * factor;
  return sizes;
}

Shape broad(Shape sizes, int64_t factor) {
  sizes.end()[-2] *= factor;
  sizes.end()[-1] *= factor;
  return sizes;
}

/// Only the CPU keeps channels-last.
Layout shuffle_layout(const LayoutQuestion& question) {
  Layout allowed = layout::memory_format_of({"self"})(question);
  if (question.device != "cpu") allowed.strides.push_back(contiguous_strides(question.sizes));
  return allowed;
}

Arguments in_groups(int64_t groups) { return {{"groups", groups}}; }

Calls channel_calls() {
  return {.plain = {{"groups/one", {2, 6, 3}, in_groups(1)},
                    {"groups/each_channel", {2, 6, 3}, in_groups(6)},
                    {"size/2x6x67", {2, 6, 67}, in_groups(2)},
                    {"many_rows/3x12x31x33", {3, 12, 31, 33}, in_groups(4)},
                    {"empty/batch", {0, 6, 3, 3}, in_groups(2)},
                    {"empty/pixels", {2, 6, 0, 3}, in_groups(2)}},
          .varied = {{"2x6x3x5", {2, 6, 3, 5}, in_groups(3)},
                     {"2x70x1x2", {2, 70, 1, 2}, in_groups(2)},
                     {"2x6x2x3x2", {2, 6, 2, 3, 2}, in_groups(2)}},
          .draw = [](Random& random) {
            Shape sizes = random_sizes(random, 3);
            const int64_t groups = random.between(1, 4);
            sizes[1] *= groups;
            return Call{"", sizes, in_groups(groups)};
          }};
}

OpInfo rearranging(std::string name, Formula formula, LayoutRule rule, Calls calls,
                   std::vector<Call> invalid) {
  return {.name = std::move(name),
          .dtypes = all_types(),
          .samples = thinned(movement::samples(std::move(calls)), movement::by_width(2)),
          .invalid = refused(std::move(invalid)),
          .reference = std::move(formula),
          .layout = std::move(rule),
          .accuracy = movement::exactly()};
}

OpInfo triangle(const OpNames& names, Formula formula) {
  return {.name = names.op,
          .dtypes = all_types(),
          .samples = thinned(movement::samples(triangle_calls()), movement::by_width(8)),
          .invalid = refused({{"vector", {4}}, {"scalar", {}}}),
          .reference = std::move(formula),
          .layout = layout::contiguous,
          .accuracy = {.exact = always},
          .in_place = names.in_place,
          .out = {names.out}};
}

const bool registered = register_ops({
    rearranging("aten::flip", reference::flip, layout::preserve("self"), flip_calls(),
                {{"repeated_dim", {3, 4}, along_dims({1, -1})}, {"dim_too_high", {3, 4}, along_dims({2})}}),
    rearranging("aten::repeat", reference::repeat, layout::contiguous, repeat_calls(),
                {{"too_few_repeats", {3, 4}, times({2})}, {"negative", {3, 4}, times({2, -1})}}),
    rearranging("aten::roll", reference::roll, roll_layout, roll_calls(),
                {{"lengths_differ", {3, 4}, by({1, 2}, {0})},
                 {"no_shifts", {3, 4}, by({})},
                 {"several_shifts_without_dims", {3, 4}, by({1, 2})},
                 {"dim_too_high", {3, 4}, by({1}, {2})}}),
    rearranging("aten::pixel_shuffle", reference::pixel_shuffle, shuffle_layout,
                pixel_calls("upscale_factor", deep),
                {{"does_not_divide", {1, 6, 2, 2}, {{"upscale_factor", 2}}},
                 {"factor_zero", {1, 4, 2, 2}, {{"upscale_factor", 0}}},
                 {"matrix", {4, 2}, {{"upscale_factor", 1}}}}),
    rearranging("aten::pixel_unshuffle", reference::pixel_unshuffle, shuffle_layout,
                pixel_calls("downscale_factor", broad),
                {{"does_not_divide", {1, 2, 4, 3}, {{"downscale_factor", 2}}},
                 {"factor_zero", {1, 4, 2, 2}, {{"downscale_factor", 0}}},
                 {"matrix", {4, 2}, {{"downscale_factor", 1}}}}),
    rearranging("aten::channel_shuffle", reference::channel_shuffle, shuffle_layout, channel_calls(),
                {{"does_not_divide", {2, 5, 3}, in_groups(2)},
                 {"no_groups", {2, 4, 3}, in_groups(0)},
                 {"matrix", {2, 4}, in_groups(2)}}),
    triangle({"aten::tril", "aten::tril_", "aten::tril.out"}, reference::tril),
    triangle({"aten::triu", "aten::triu_", "aten::triu.out"}, reference::triu),
});

}  // namespace
}  // namespace crossref::inline opinfo::rearrange_ops
