// Rows of a table, alone or reduced in bags, and their gradients.
#include "reference/embedding.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/contiguous_only.h"
#include "opinfo/samples/movement.h"

namespace crossref::inline opinfo::embedding_ops {
namespace {

using movement::below;
using movement::listed;

Arguments embedding_call(const Sampler& s, const Shape& table, Shape sizes, DType dtype = DType::int64) {
  const TensorSpec rows = {
      .dtype = dtype, .sizes = std::move(sizes), .fill = fill::integers(0, table[0] - 1)};
  return {{"weight", s.tensor(table)}, {"indices", rows}};
}

void embedding_samples(Sampler& s) {
  for (const int64_t size : {1, 3, 8, 17, 32, 65, 256, 1025}) {
    s.add(text("size/row_of_{}", size), embedding_call(s, {5, size}, {2, 3}));
    s.add(text("size/{}_indices", size), embedding_call(s, {37, 3}, {size}));
  }
  for (const Shape& sizes : {Shape{}, {2, 3, 4}})
    s.add("rank/" + label(sizes), embedding_call(s, {6, 20}, sizes));
  if (s.dtype() == DType::float32) {
    s.add("many_rows/indices", embedding_call(s, {9, 2}, {65537}));
    s.add("many_rows/weight", embedding_call(s, {70001, 2}, {300}));
  }
  s.add("empty/indices", embedding_call(s, {6, 20}, {2, 0}));
  s.add("empty/rows", embedding_call(s, {6, 0}, {4}));
  s.add("indices/int32", embedding_call(s, {6, 20}, {3, 4}, DType::int32));
  s.layouts("6x20", embedding_call(s, {6, 20}, {3, 4}));
  const Arguments each_row = {{"weight", s.tensor({4, 9})}, {"indices", listed({3, 1, 0, 1, 2})}};
  // The padding row is read like any other.
  s.add("padding_idx/4x9", each_row.with({{"padding_idx", 1}}));
  s.add("gradient_flags/4x9", each_row.with({{"scale_grad_by_freq", true}}));
  s.add("sparse/4x9", each_row.with({{"sparse", true}}));
  using enum Values;
  s.values("4x9", each_row, {"weight"}, {wide, tiny, huge, nan_body, minus_inf, integer_extremes});
  s.mixes(6, {"weight"}, [&](Random& random) {
    const Shape table = {random.between(1, 20), random.between(1, 70)};
    return embedding_call(s, table, {random.between(1, 3), random.between(1, 9)});
  });
}

void wrong_rows(Sampler& s) {
  const Arguments args = embedding_call(s, {4, 5}, {3});
  s.add("weight_rank_too_high", args.with({{"weight", s.tensor({4, 5, 2})}}));
  s.add("floating_index", embedding_call(s, {4, 5}, {3}, DType::float32));
  // On a GPU these trigger device-side assertions, each of which forces a new worker, so they run in one
  // dtype only.
  if (s.dtype() != DType::float32) return;
  s.add("row_too_high", args.with({{"indices", listed({0, 4})}}));
  s.add("negative_row", args.with({{"indices", listed({0, -1})}}));
}

Arguments backward_call(const Sampler& s, const Shape& table, Shape sizes, DType dtype = DType::int64) {
  const TensorSpec indices = below(table[0], sizes, dtype);
  sizes.push_back(table[1]);
  return {{"grad_output", s.tensor(sizes)},
          {"indices", indices},
          {"num_weights", table[0]},
          {"padding_idx", -1},
          {"scale_grad_by_freq", false}};
}

void backward_samples(Sampler& s) {
  const Arguments scaled = {{"scale_grad_by_freq", true}};
  for (const int64_t size : {1, 8, 17, 65, 1025})
    s.add(text("size/row_of_{}", size), backward_call(s, {7, size}, {2, 3}));
  for (const Shape& sizes : {Shape{}, {5}, {2, 1, 3}})
    s.add("rank/" + label(sizes), backward_call(s, {9, 20}, sizes));
  s.add("empty/indices", backward_call(s, {6, 20}, {2, 0}));
  s.add("empty/rows", backward_call(s, {6, 0}, {4}));
  s.add("indices/int32", backward_call(s, {9, 20}, {3, 4}, DType::int32).with(scaled));
  // Threads divide the table's rows among them, and GPUs switch to a sort above 3072 indices.
  s.add("many_rows/3001", backward_call(s, {3001, 3}, {3100}));
  s.add("many_rows/3001/scaled", backward_call(s, {3001, 3}, {3100}).with(scaled));
  const Arguments each_row = backward_call(s, {5, 9}, {6}).with({{"indices", listed({3, 1, 0, 1, 3, 1})}});
  s.add("scaled/5x9", each_row.with(scaled));
  for (const int64_t row : {0, 3}) {
    s.add(text("padding_idx/{}", row), each_row.with({{"padding_idx", row}}));
    s.add(text("padding_idx/{}/scaled", row), each_row.with({{"padding_idx", row}}).with(scaled));
  }
  const Arguments many =
      backward_call(s, {2, 9}, {2000}).with({{"grad_output", s.tensor({2000, 9}, fill::uniform(0.5, 4))}});
  s.add("long/2000", many);
  s.add("long/2000/scaled", many.with(scaled));
  s.layouts("9x20", backward_call(s, {9, 20}, {3, 4}));
  s.values("5x9", each_row, {"grad_output"});
  s.values("5x9/padded", each_row.with({{"padding_idx", 3}}), {"grad_output"}, {Values::nan_first});
  s.mixes(6, {"grad_output"}, [&](Random& random) {
    const Shape table = {random.between(5, 20), random.between(1, 70)};
    const Arguments args = backward_call(s, table, {random.between(1, 3), random.between(1, 4)});
    return args.with({{"padding_idx", random.between(-1, 4)}, {"scale_grad_by_freq", random.coin()}});
  });
}

void wrong_gradients(Sampler& s) {
  const Arguments args = backward_call(s, {4, 5}, {3});
  s.add("too_few_rows", args.with({{"grad_output", s.tensor({2, 5})}}));
  s.add("floating_index", args.with({{"indices", below(4, {3}, DType::float32)}}));
  s.add("negative_num_weights", args.with({{"num_weights", -1}}));
  s.add("row_too_high/scaled",
        args.with({{"indices", listed({0, int64_t{1} << 40, 1})}, {"scale_grad_by_freq", true}}),
        Outcome::either);
}

/// The largest number of times that one row is selected.
int64_t most_uses(const Args& args) {
  Shape rows = args.tensor("indices").whole;
  std::ranges::sort(rows);
  int64_t most = 1;
  for (const int64_t row : rows)
    most = std::max<int64_t>(most, std::ssize(std::ranges::equal_range(rows, row)));
  return most;
}

/// A call of _embedding_bag() on bags of these lengths. `mode` is sum, weighted, mean or max.
Arguments bag_call(const Sampler& s, const std::string& mode, const Shape& table, const Shape& lengths,
                   DType dtype = DType::int64) {
  Shape offsets;
  int64_t count = 0;
  for (const int64_t length : lengths) {
    offsets.push_back(count);
    count += length;
  }
  const int64_t number = mode == "max"    ? reference::bag_max
                         : mode == "mean" ? reference::bag_mean
                                          : reference::bag_sum;
  Arguments args = {{"weight", s.tensor(table)},
                    {"indices", below(table[0], {count}, dtype)},
                    {"offsets", listed(offsets, dtype)},
                    {"mode", number}};
  if (mode == "weighted") args.set("per_sample_weights", s.tensor({count}));
  return args;
}

/// Converts the call to include_last_offset, by appending `end` to its offsets.
Arguments with_last_offset(Arguments args, int64_t end) {
  TensorSpec& offsets = args.tensor("offsets");
  offsets.fill.numbers.emplace_back(end);
  ++offsets.sizes[0];
  return args.with({{"include_last_offset", true}});
}

/// The call of the backward op that goes with a call of _embedding_bag().
Arguments bag_backward_call(const Sampler& s, const Arguments& forward) {
  const auto result = [&](int64_t output) { return s.result_of("aten::_embedding_bag", forward, output); };
  const auto given = [&](const char* name, const Value& otherwise) {
    return forward.has(name) ? *forward.find(name) : otherwise;
  };
  return {{"grad", s.tensor(result(0).sizes, forward.tensor("weight").fill)},
          {"indices", forward.tensor("indices")},
          {"offset2bag", result(1)},
          {"bag_size", result(2)},
          {"maximum_indices", result(3)},
          {"num_weights", forward.tensor("weight").sizes[0]},
          {"scale_grad_by_freq", given("scale_grad_by_freq", false)},
          {"mode", forward.integer("mode")},
          {"per_sample_weights", given("per_sample_weights", none)},
          {"padding_idx", given("padding_idx", -1)}};
}

void add_bags(Sampler& s, const std::string& mode, bool backward) {
  const auto made = [&](const Arguments& args) { return backward ? bag_backward_call(s, args) : args; };
  const auto add = [&](const std::string& name, const Arguments& args) {
    s.add(text("{}/{}", name, mode), made(args));
  };
  const auto call = [&](const Shape& table, const Shape& lengths, DType dtype = DType::int64) {
    return bag_call(s, mode, table, lengths, dtype);
  };
  const Shape lengths = {3, 1, 0, 4};
  for (const int64_t width : {1, 8, 17, 64, 131, 1025})
    add(text("size/row_of_{}", width), call({11, width}, lengths));
  add("indices/int32", call({11, 20}, lengths, DType::int32));
  add("empty/first_bags", call({11, 20}, {0, 0, 3}));
  add("empty/last_bags", call({11, 20}, {3, 0, 0}));
  add("empty/every_bag", call({11, 20}, {0, 0}));
  add("empty/rows", call({11, 0}, lengths));
  if (s.dtype() == DType::float32) add("many_rows/bags", call({1009, 5}, Shape(1100, 2)));
  const Arguments known = call({5, 19}, lengths).with({{"indices", listed({3, 1, 0, 1, 4, 1, 2, 3})}});
  // Row 1 is the whole of the second bag, and a part of two others.
  for (const int64_t row : {0, 1}) add(text("padding_idx/{}", row), known.with({{"padding_idx", row}}));
  add("last_offset/5x19", with_last_offset(known, 8));
  add("last_offset/padded", with_last_offset(known, 8).with({{"padding_idx", 1}}));
  if (mode != "max") add("scaled/5x19", known.with({{"scale_grad_by_freq", true}}));
  if (!backward) {
    add("last_offset/before_the_end", with_last_offset(known, 6));
    add("sparse/5x19", known.with({{"sparse", true}}));
    add("indices/int32_with_int64_offsets", known.with({{"indices", below(5, {8}, DType::int32)}}));
    add("empty/no_bags", call({11, 20}, {}));
  }
  Arguments many = call({3, 9}, backward ? Shape(1000, 2) : Shape{2000, 3});
  many.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
    if (tensor.dtype == s.dtype()) tensor.fill = fill::uniform(0.5, 4);
  });
  add("long/2000", many);
  // With a padding index or a strided table, ATen uses a different kernel from that of the plain sum.
  if (!backward) add("long/2000/padded", many.with({{"padding_idx", 1}}));
  s.layouts("5x19/" + mode, made(known));
  std::vector<std::string> valued = {backward ? "grad" : "weight"};
  if (mode == "weighted") valued.emplace_back("per_sample_weights");
  using enum Values;
  s.values("5x19/" + mode, made(known), valued,
           {negative, wide, ties, nan_first, nan_body, minus_inf, inf_tail});
  s.mixes(3, valued, [&](Random& random) {
    const Shape table = {random.between(5, 20), random.between(1, 70)};
    const Arguments args = call(table, movement::random_sizes(random, 2, 4));
    return made(args.with({{"padding_idx", random.between(-1, 1)}}));
  });
}

Generator bag_samples(bool backward) {
  return [backward](Sampler& s) {
    // Expanding the offsets would change the bags, and expanding the indices would contradict the saved
    // outputs.
    s.restrict_layouts([backward](const std::string& name, const TensorSpec& t) {
      return name != (backward ? "indices" : "offsets") || !is_expanded(t.sizes, *t.strides);
    });
    for (const char* mode : {"sum", "weighted", "mean", "max"}) add_bags(s, mode, backward);
  };
}

void wrong_bags(Sampler& s) {
  for (const char* mode : {"sum", "mean", "max"}) {
    const Arguments args = bag_call(s, mode, {4, 5}, {2, 1});
    s.add(text("row_too_high/{}", mode), args.with({{"indices", listed({0, 4, 1})}}));
    s.add(text("negative_row/{}", mode), args.with({{"indices", listed({0, -2, 1})}}));
    s.add(text("indices_without_bags/{}", mode), args.with({{"offsets", listed({})}}), Outcome::either);
    s.add(text("offsets_decrease/{}", mode),
          args.with({{"indices", listed({})}, {"offsets", listed({0, 2, 0})}}), Outcome::either);
  }
  const Arguments args = bag_call(s, "weighted", {4, 5}, {2, 1});
  s.add("first_offset_not_zero", args.with({{"offsets", listed({1, 2})}}));
  s.add("offset_past_the_end", args.with({{"offsets", listed({0, 4})}}));
  s.add("too_few_weights", args.with({{"per_sample_weights", s.tensor({2})}}));
  s.add("weighted_mean", args.with({{"mode", int64_t{reference::bag_mean}}}));
  s.add("floating_index", args.with({{"indices", below(4, {3}, DType::float32)}}));
}

void wrong_bag_gradients(Sampler& s) {
  const Arguments args = bag_backward_call(s, bag_call(s, "sum", {4, 5}, {2, 1}));
  s.add("negative_num_weights", args.with({{"num_weights", -1}}));
  s.add("floating_index", args.with({{"indices", below(4, {3}, DType::float32)}}));
}

void sample_weight_samples(Sampler& s) {
  const auto call = [&](const Shape& table, const Shape& lengths, DType dtype = DType::int64) {
    const Arguments forward = bag_call(s, "sum", table, lengths, dtype);
    Shape owners;
    for (int64_t bag = 0; bag < std::ssize(lengths); ++bag) owners.insert(owners.end(), lengths[bag], bag);
    return forward.with(
        {{"grad", s.tensor({std::ssize(lengths), table[1]})}, {"offset2bag", listed(owners, dtype)}});
  };
  const Shape lengths = {3, 1, 0, 4};
  for (const int64_t width : {1, 8, 17, 65, 1025})
    s.add(text("size/row_of_{}", width), call({11, width}, lengths));
  s.add("indices/int32", call({11, 20}, lengths, DType::int32));
  s.add("empty/offset2bag", call({11, 20}, lengths).with({{"offset2bag", listed({})}}));
  s.add("empty/every_bag", call({11, 20}, {0, 0}));
  s.add("empty/rows", call({11, 0}, lengths));
  s.add("many_rows/bags", call({101, 5}, Shape(150, 2)));
  s.values("long/2000", call({2, 2000}, {1, 2}), {"grad", "weight"}, {Values::positive});
  const Arguments known = call({5, 19}, lengths).with({{"indices", listed({3, 1, 0, 1, 4, 1, 2, 3})}});
  s.add("padding_idx/1", known.with({{"padding_idx", 1}}));
  s.restrict_layouts([](const std::string& name, const TensorSpec& t) {
    return !name.starts_with("offset") || !is_expanded(t.sizes, *t.strides);
  });
  s.layouts("5x19", known);
  using enum Values;
  s.values("5x19", known, {"grad", "weight"},
           {wide, ties, large_tail, nan_body, inf_body, minus_inf, inf_tail});
  s.mixes(4, {"grad", "weight"}, [&](Random& random) {
    const Shape table = {random.between(5, 20), random.between(1, 70)};
    const Arguments args = call(table, movement::random_sizes(random, 2, 4));
    return args.with({{"padding_idx", random.between(-1, 1)}});
  });
}

void wrong_sample_weights(Sampler& s) {
  const Arguments args = bag_call(s, "sum", {4, 5}, {2, 1})
                             .with({{"grad", s.tensor({2, 5})}, {"offset2bag", listed({0, 0, 1})}});
  s.add("weighted_mean", args.with({{"mode", int64_t{reference::bag_mean}}}));
  s.add("widths_differ", args.with({{"grad", s.tensor({2, 4})}}));
}

int64_t longest_bag(const Args& args) {
  int64_t longest = 1;
  for (const Shape& bag : reference::rows_in_bags(args)) longest = std::max(longest, std::ssize(bag));
  return longest;
}

void settle_maxima(const Args& args, const std::vector<Array>& got, Outputs& want) {
  if (want.size() < 4 || want[3].absent) return;
  const Array& weight = args.tensor("weight");
  const int64_t width = weight.sizes[1];
  const std::vector<Shape> bags = reference::rows_in_bags(args);
  for (int64_t i = 0; i < std::ssize(got[3].whole); ++i) {
    const int64_t row = got[3].whole[i];
    if (std::ranges::count(bags[i / width], row) == 0) continue;
    const double value = weight.real[row * width + i % width];
    const double maximum = want[0].value.real[i];
    if (value == maximum || (std::isnan(value) && std::isnan(maximum))) want[3].value.whole[i] = row;
  }
}

const Accuracy bags = {.reduces = longest_bag, .choice = {"any of equal maxima may be named", settle_maxima}};

const Accuracy sums_of_rows = {.reduces = most_uses,
                               .rounds_intermediate = "a GPU stores a row's sum after each batch of indices"};

const Derivative skips_and_scales = {
    .by_convention = "padding_idx holds a row fixed, and scale_grad_by_freq scales the others"};

const bool registered = register_ops({
    {
        .name = "aten::embedding",
        .dtypes = all_types(),
        .samples = embedding_samples,
        .invalid = wrong_rows,
        .reference = reference::embedding,
        .layout = layout::contiguous,
        .accuracy = {.exact = always},
        .derivative = skips_and_scales,
    },
    {
        .name = "aten::embedding_dense_backward",
        .dtypes = floating_types(),
        .samples = backward_samples,
        .invalid = movement::in_float32(wrong_gradients),
        .reference = reference::embedding_dense_backward,
        .layout = layout::contiguous,
        .accuracy = sums_of_rows,
    },
    {
        .name = "aten::_embedding_bag",
        .dtypes = floating_types(),
        .samples = bag_samples(/*backward=*/false),
        .invalid = movement::in_float32(wrong_bags),
        .reference = reference::embedding_bag,
        .layout = layout::contiguous,
        .accuracy = bags,
        .derivative = skips_and_scales,
    },
    {
        .name = "aten::_embedding_bag_forward_only",
        .dtypes = floating_types(),
        .samples = bag_samples(/*backward=*/false),
        .invalid = movement::in_float32(wrong_bags),
        .reference = reference::embedding_bag,
        .layout = layout::contiguous,
        .accuracy = bags,
        .derivative = {.unchecked = "it is for inference, and has no backward pass"},
    },
    {
        .name = "aten::_embedding_bag_per_sample_weights_backward",
        .dtypes = floating_types(),
        .samples = sample_weight_samples,
        .invalid = movement::in_float32(wrong_sample_weights),
        .reference = may_refuse_strided(reference::embedding_bag_per_sample_weights_backward,
                                        {"indices", "offsets", "offset2bag"}),
        .layout = layout::contiguous,
        .accuracy = {.reduces = [](const Args& args) { return args.tensor("weight").sizes[1]; }},
    },
    {
        .name = "aten::_embedding_bag_dense_backward",
        .dtypes = floating_types(),
        .samples = bag_samples(/*backward=*/true),
        .invalid = movement::in_float32(wrong_bag_gradients),
        .reference = reference::embedding_bag_dense_backward,
        .layout = layout::contiguous,
        .accuracy = sums_of_rows,
        .on_gpu = {.nondeterministic = "in the mode max, the gradients of a row are added atomically",
                   .accumulates_in_half = true},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::embedding_ops
