// Selecting by index or mask, and finding what is not zero.
#include <algorithm>
#include <cmath>

#include "opinfo/op_info.h"
#include "reference/movement.h"

namespace crossref {
namespace {

/// Indices into a dimension of size `size`, counted from either end.
TensorSpec indices(Shape sizes, int64_t size, DType dtype = DType::int64) {
  return {.dtype = dtype, .sizes = std::move(sizes), .fill = fill::integers(-size, size - 1)};
}

TensorSpec listed(const std::vector<Number>& values) {
  return {.dtype = DType::int64, .sizes = {std::ssize(values)}, .fill = fill::values(values)};
}

TensorSpec mask(Shape sizes, Fill fill = fill::integers(0, 1)) {
  return {.dtype = DType::boolean, .sizes = std::move(sizes), .fill = std::move(fill)};
}

Arguments index_call(const TensorSpec& self, Value::List list) {
  return {{"self", self}, {"indices", std::move(list)}};
}

void index_patterns(Sampler& s) {
  const auto add = [&](const std::string& name, Value::List list) {
    s.add(name, index_call(s.tensor({4, 5, 6, 7}), std::move(list)));
  };
  add("indices/first", {indices({9}, 4)});
  add("indices/second", {none, indices({9}, 5)});
  add("indices/last", {none, none, none, indices({9}, 7)});
  add("indices/trailing_none", {indices({9}, 4), none, none});
  add("indices/adjacent", {none, indices({9}, 5), indices({9}, 6)});
  add("indices/parted", {none, indices({9}, 5), none, indices({9}, 7)});
  add("indices/every_dim", {indices({9}, 4), indices({9}, 5), indices({9}, 6), indices({9}, 7)});
  add("indices/broadcast", {indices({3, 1}, 4), indices({8}, 5)});
  add("indices/parted_broadcast", {indices({2, 1, 3}, 4), none, indices({5, 1}, 6)});
  add("indices/scalar", {none, indices({}, 5)});
  add("indices/scalar_and_list", {indices({}, 4), none, indices({3}, 6)});
  add("indices/ends", {listed({0.0, 3.0, -1.0, -4.0})});
  add("indices/int32", {indices({9}, 4, DType::int32)});
  add("indices/int32_and_int64", {indices({9}, 4, DType::int32), indices({2, 9}, 5)});
  add("empty/index", {none, indices({0}, 5)});
  add("mask/first", {mask({4}, fill::values({1.0, 0.0, 1.0, 1.0}))});
  add("mask/two_dims", {none, mask({5, 6})});
  add("mask/every_dim", {mask({4, 5, 6, 7})});
  add("mask/then_index", {mask({4, 5}), none, indices({1}, 7)});
  add("mask/all_true", {mask({4, 5}, fill::constant(1.0))});
  add("mask/all_false", {mask({4, 5}, fill::constant(0.0))});
}

void index_samples(Sampler& s) {
  index_patterns(s);
  for (const int64_t width : {1, 3, 8, 17, 32, 65, 256, 1025}) {
    s.add(text("size/row_of_{}", width), index_call(s.tensor({5, width}), {indices({3}, 5)}));
    s.add(text("size/{}_indices", width), index_call(s.tensor({37}), {indices({width}, 37)}));
  }
  if (s.dtype() == DType::float32) {
    s.add("many_rows/indices", index_call(s.tensor({9, 2}), {indices({65537}, 9)}));
    s.add("many_rows/self", index_call(s.tensor({70001, 2}), {indices({300}, 70001)}));
  }
  s.add("empty/rows", index_call(s.tensor({3, 0}), {indices({4}, 3)}));
  s.add("empty/both", index_call(s.tensor({0, 3}), {indices({0}, 1)}));
  s.layouts("6x20", index_call(s.tensor({6, 20}), {indices({3, 4}, 6)}));
  s.layouts("3x4x2x5", index_call(s.tensor({3, 4, 2, 5}), {indices({6}, 3)}));
  s.layouts("3x1x5", index_call(s.tensor({3, 1, 5}), {indices({6}, 3)}));
  s.layouts("3x4x5/two", index_call(s.tensor({3, 4, 5}), {indices({2, 6}, 3), none, indices({2, 6}, 5)}));
  s.layouts("5x6x3/mask", index_call(s.tensor({5, 6, 3}), {mask({5, 6})}));
  using enum Values;
  s.values("4x9", index_call(s.tensor({4, 9}), {listed({3.0, 1.0, 0.0, 1.0})}), {"self"},
           {wide, tiny, huge, nan_body, minus_inf, integer_extremes});
  s.mixes(8, {"self"}, [&](Random& random) {
    Shape sizes(random.between(1, 4));
    for (int64_t& size : sizes) size = random.between(1, 7);
    const Shape index_sizes = {random.between(1, 3), random.between(1, 9)};
    Value::List list(random.between(1, std::ssize(sizes)));
    for (std::size_t dim = 0; dim < list.size(); ++dim) {
      if (dim + 1 == list.size() || random.coin()) list[dim] = indices(index_sizes, sizes[dim]);
    }
    return index_call(s.tensor(sizes), list);
  });
}

void wrong_indices(Sampler& s) {
  const auto add = [&](const std::string& name, Value::List list) {
    s.add(name, index_call(s.tensor({4, 5}), std::move(list)));
  };
  add("too_many_indices", {indices({2}, 4), indices({2}, 4), indices({2}, 4)});
  add("indices_do_not_broadcast", {indices({2}, 4), indices({3}, 5)});
  add("floating_index", {indices({2}, 4, DType::float32)});
  add("mask_does_not_fit", {mask({5})});
  s.add("index_into_nothing", index_call(s.tensor({0, 5}), {listed({0.0})}));
  // On a GPU these are device-side assertions, and each costs a new worker.
  if (s.dtype() != DType::float32) return;
  add("index_too_high", {none, listed({0.0, 5.0})});
  add("index_too_low", {none, listed({0.0, -6.0})});
  // Taking whole rows is a kernel of its own.
  add("row_too_high", {listed({0.0, 4.0})});
  add("row_too_low", {listed({0.0, -5.0})});
}

/// ATen reshapes the indices and copies int32 ones, and both invent strides that then take part in its sort.
bool order_is_incidental(const LayoutQuestion& question, const reference::IndexPlan& plan) {
  const auto is_plain = [](const Array& input) { return input.strides == contiguous_strides(input.sizes); };
  if (is_plain(question.args.tensor("self")) && std::ranges::all_of(plan.indices, is_plain)) return false;
  const bool has_int32 = std::ranges::count(plan.indices, DType::int32, &Array::dtype) > 0;
  return std::ranges::count(question.sizes, 1) > 0 || (has_int32 && plan.index_sizes.size() > 1);
}

/// As a pointwise op on `self`, with stride 0 where it is indexed, and on the indices.
Layout index_layout(const LayoutQuestion& question) {
  const Array& self = question.args.tensor("self");
  const reference::IndexPlan plan = reference::plan_index(question.args);
  if (order_is_incidental(question, plan))
    return {.open = "ATen's order depends on strides that address nothing"};
  const Shape nowhere(plan.index_sizes.size(), 0);
  Args operands = {{"self", Array{.sizes = question.sizes, .strides = plan.arranged(self.strides, nowhere)}}};
  std::vector<std::string> names = {"self"};
  for (const Array& index : plan.indices) {
    Shape strides = nowhere;
    for (int64_t dim = 0; dim < index.rank(); ++dim) {
      if (index.sizes[dim] > 1) strides[std::ssize(strides) - index.rank() + dim] = index.strides[dim];
    }
    names.push_back(std::to_string(names.size()));
    operands.set(names.back(),
                 Array{.sizes = question.sizes, .strides = plan.arranged(Shape(self.rank(), 0), strides)});
  }
  const LayoutQuestion as_pointwise = {operands, 0, question.sizes, question.device};
  Layout allowed = layout::like_operands(names)(as_pointwise);
  // On a GPU, ATen first makes the indices contiguous if their strides differ.
  if (question.device != "cpu" && plan.indices.size() > 1) {
    operands.tensor("1").strides = plan.arranged(Shape(self.rank(), 0), contiguous_strides(plan.index_sizes));
    allowed.strides.push_back(layout::like_operands({"self", "1"})(as_pointwise).strides[0]);
  }
  return allowed;
}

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
  const Arguments each_row = {{"weight", s.tensor({4, 9})}, {"indices", listed({3.0, 1.0, 0.0, 1.0, 2.0})}};
  // The padding row is read like any other.
  s.add("padding_idx/4x9", each_row.with({{"padding_idx", 1}}));
  s.add("gradient_flags/4x9", each_row.with({{"scale_grad_by_freq", true}, {"sparse", true}}));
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
  // On a GPU these are device-side assertions, and each costs a new worker.
  if (s.dtype() != DType::float32) return;
  s.add("row_too_high", args.with({{"indices", listed({0.0, 4.0})}}));
  s.add("negative_row", args.with({{"indices", listed({0.0, -1.0})}}));
}

void nonzero_samples(Sampler& s) {
  const auto call = [&](const Shape& sizes) {
    return Arguments{{"self", s.tensor(sizes, fill::choice({0.0, 0.0, 1.0, -2.0}))}};
  };
  const auto add = [&](const std::string& name, const Shape& sizes, const Fill& fill) {
    s.add(name, {{"self", s.tensor(sizes, fill)}});
  };
  for (const Shape& sizes : std::vector<Shape>{
           {1}, {31}, {32}, {33}, {257}, {1025}, {3, 67}, {2, 3, 4}, {2, 1, 3, 2, 2, 3}, {3, 1367}}) {
    s.add("size/" + label(sizes), call(sizes));
  }
  // ATen splits this between threads, and each must find where its rows of the result start.
  if (s.dtype() == DType::float32 || s.dtype() == DType::boolean)
    s.add("many_rows/65537x2", call({65537, 2}));
  s.add("empty/0", call({0}));
  s.add("empty/3x0x2", call({3, 0, 2}));
  add("scalar/zero", {}, fill::constant(0.0));
  add("scalar/one", {}, fill::constant(1.0));
  add("only_last/5x211", {5, 211}, fill::constant(0.0).patched({.start = -1, .value = 1.0}));
  s.layouts("5x20", call({5, 20}));
  s.layouts("2x3x1x4", call({2, 3, 1, 4}));
  using enum Values;
  s.values("3x23", call({3, 23}), {"self"}, {zeros, constant, negative, tiny, wide, integer_extremes});
  if (s.floating()) {
    add("special_values/all", {3, 23}, fill::values({NAN, 0.0, HUGE_VAL, -0.0, -HUGE_VAL}));
    add("range/near_zero", {3, 23}, fill::values({std::ldexp(1.0, facts(s.dtype()).min_exponent), 0.0}));
  } else {
    add("high_bit", {3, 23}, fill::values({facts(s.dtype()).highest / 2 + 1, int64_t{0}}));
  }
  s.mixes(5, {}, [&](Random& random) {
    Shape sizes(random.between(1, 4));
    for (int64_t& size : sizes) size = random.between(1, 9);
    return call(sizes);
  });
}

/// ATen's result is column-major, but that is no part of its contract, which gives only the order of the
/// rows.
Layout nonzero_layout(const LayoutQuestion& question) {
  return {{strides_in_order(question.sizes, {0, 1}), contiguous_strides(question.sizes)}};
}

const bool registered = register_ops({
    {
        .name = "aten::index.Tensor",
        .dtypes = real_types(),
        .samples = index_samples,
        .invalid = wrong_indices,
        .reference = reference::index,
        .layout = index_layout,
        .accuracy = {.exact = always},
    },
    {
        .name = "aten::embedding",
        .dtypes = real_types(),
        .samples = embedding_samples,
        .invalid = wrong_rows,
        .reference = reference::embedding,
        .layout = layout::contiguous,
        .accuracy = {.exact = always},
    },
    {
        .name = "aten::nonzero",
        .dtypes = real_types(),
        .samples = nonzero_samples,
        .reference = reference::nonzero,
        .layout = nonzero_layout,
    },
});

}  // namespace
}  // namespace crossref
