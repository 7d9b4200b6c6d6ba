// Advanced indexing: index, index_put and nonzero.
#include <algorithm>
#include <cmath>

#include "opinfo/samples/movement.h"
#include "opinfo/samples/thinning.h"
#include "reference/movement.h"

namespace crossref::inline opinfo::movement_indexing_ops {
namespace {

using movement::listed;
using movement::mask;

/// Indices into a dimension of size `size`, counted from either end.
TensorSpec indices(Shape sizes, int64_t size, DType dtype = DType::int64) {
  return {.dtype = dtype, .sizes = std::move(sizes), .fill = fill::integers(-size, size - 1)};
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
  add("indices/ends", {listed({0, 3, -1, -4})});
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

Arguments random_index_call(const Sampler& s, Random& random) {
  Shape sizes(random.between(1, 4));
  for (int64_t& size : sizes) size = random.between(1, 7);
  const Shape index_sizes = {random.between(1, 3), random.between(1, 9)};
  Value::List list(random.between(1, std::ssize(sizes)));
  for (std::size_t dim = 0; dim < list.size(); ++dim) {
    if (dim + 1 == list.size() || random.coin()) list[dim] = indices(index_sizes, sizes[dim]);
  }
  return index_call(s.tensor(sizes), list);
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
  s.values("4x9", index_call(s.tensor({4, 9}), {listed({3, 1, 0, 1})}), {"self"},
           {wide, tiny, huge, nan_body, minus_inf, integer_extremes});
  s.mixes(8, {"self"}, [&](Random& random) { return random_index_call(s, random); });
}

void wrong_indices(Sampler& s) {
  const auto add = [&](const std::string& name, Value::List list) {
    s.add(name, index_call(s.tensor({4, 5}), std::move(list)));
  };
  add("too_many_indices", {indices({2}, 4), indices({2}, 4), indices({2}, 4)});
  add("indices_do_not_broadcast", {indices({2}, 4), indices({3}, 5)});
  add("floating_index", {indices({2}, 4, DType::float32)});
  add("mask_does_not_fit", {mask({5})});
  s.add("index_into_nothing", index_call(s.tensor({0, 5}), {listed({0})}));
  // On a GPU these trigger device-side assertions, each of which forces a new worker, so they run in one
  // dtype only.
  if (s.dtype() != DType::float32) return;
  add("index_too_high", {none, listed({0, 5})});
  add("index_too_low", {none, listed({0, -6})});
  // Taking whole rows is a kernel of its own.
  add("row_too_high", {listed({0, 4})});
  add("row_too_low", {listed({0, -5})});
}

/// Whether the result's dimension order is an accident. ATen reshapes the indices and copies int32 ones, and
/// the arbitrary strides that this creates take part in ordering the dimensions.
bool order_is_incidental(const LayoutQuestion& question, const reference::IndexPlan& plan) {
  const auto is_plain = [](const Array& input) { return input.strides == contiguous_strides(input.sizes); };
  if (is_plain(question.args.tensor("self")) && std::ranges::all_of(plan.indices, is_plain)) return false;
  const bool has_int32 = std::ranges::count(plan.indices, DType::int32, &Array::dtype) > 0;
  return std::ranges::count(question.sizes, 1) > 0 || (has_int32 && plan.index_sizes.size() > 1);
}

/// The layout of a pointwise op on the indices and on `self`, with stride 0 in the indexed dimensions.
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

/// Converts a call of index() to one of index_put(), with a value for each selected element.
Arguments put_call(const Sampler& s, const Arguments& args, bool accumulate) {
  return args.with({{"values", s.tensor(movement::result_sizes(s, "aten::index.Tensor", args))},
                    {"accumulate", accumulate}});
}

void add_puts(Sampler& s, bool accumulate) {
  const std::string mode = accumulate ? "/accumulate" : "";
  const auto call = [&](const Shape& sizes, Value::List list) {
    return put_call(s, index_call(s.tensor(sizes), std::move(list)), accumulate);
  };
  const auto add = [&](const std::string& name, const Arguments& args) { s.add(name + mode, args); };
  small_samples(index_patterns, [&](Sample& sample) {
    sample = {.name = sample.name + mode, .args = put_call(s, sample.args, accumulate), .axis = sample.axis};
    return true;
  })(s);
  const TensorSpec rows = listed({3, -1, 0});
  for (const int64_t width : {1, 8, 17, 65, 1025})
    add(text("size/row_of_{}", width), call({5, width}, {rows}));
  for (const Shape& sizes : {Shape{}, {1}, {7}, {3, 1}})
    add("broadcast/" + label(sizes), call({5, 7}, {rows}).with({{"values", s.tensor(sizes)}}));
  // A single value with a single mask has its own kernel.
  add("broadcast/mask", call({5, 7}, {mask({5, 7})}).with({{"values", s.tensor({})}}));
  add("broadcast/mask_of_columns", call({5, 7, 2}, {none, mask({7})}).with({{"values", s.tensor({1})}}));
  add("empty/rows", call({3, 0}, {indices({4}, 3)}));
  if (s.dtype() == DType::float32) {
    const TensorSpec each_once = {.dtype = DType::int64, .sizes = {17001}, .fill = fill::ramp(-1, -1)};
    add("many_rows/indices",
        accumulate ? call({4099, 2}, {indices({17001}, 4099)}) : call({17003, 2}, {each_once}));
  }
  const Arguments many = call({2, 9}, {indices({600}, 2)});
  if (accumulate) add("long/600", many.with({{"values", s.tensor({600, 9}, movement::exact_terms(many))}}));
  s.layouts("6x19" + mode, call({6, 19}, {accumulate ? indices({9}, 6) : listed({4, 0, -1, 2})}));
  if (!accumulate)
    s.layouts("3x4x1x5/two", call({3, 4, 1, 5}, {listed({2, 0, 1}), none, none, listed({1, -1, 3})}));
  const Arguments small = call({5, 7}, {accumulate ? listed({3, 1, -2, 0}) : rows});
  s.values("5x7" + mode, small, {"self", "values"},
           accumulate ? movement::updated_values(small) : movement::copied_values());
  s.mixes(4, {"self", "values"},
          [&](Random& random) { return put_call(s, random_index_call(s, random), accumulate); });
}

void put_samples(Sampler& s) {
  add_puts(s, /*accumulate=*/false);
  add_puts(s, /*accumulate=*/true);
}

void wrong_puts(Sampler& s) {
  small_samples(wrong_indices, [&](Sample& sample) {
    sample.args.set("values", s.tensor({}));
    return true;
  })(s);
  const Arguments args = put_call(s, index_call(s.tensor({4, 5}), {listed({0, 2})}), /*accumulate=*/true);
  s.add("values_do_not_broadcast", args.with({{"values", s.tensor({3, 5})}}));
  s.add("values_of_another_dtype",
        args.with({{"values", TensorSpec{.dtype = DType::float64, .sizes = {2, 5}}}}));
  s.add("row_too_high/accumulate", args.with({{"indices", Value::List{listed({0, 4})}}}));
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
  } else if (!s.complex()) {
    add("high_bit", {3, 23}, fill::values({facts(s.dtype()).highest / 2 + 1, int64_t{0}}));
  }
  s.mixes(5, {}, [&](Random& random) {
    Shape sizes(random.between(1, 4));
    for (int64_t& size : sizes) size = random.between(1, 9);
    return call(sizes);
  });
}

/// ATen's result is column-major, but its contract specifies only the order of the rows.
Layout nonzero_layout(const LayoutQuestion& question) {
  return {{strides_in_order(question.sizes, {0, 1}), contiguous_strides(question.sizes)}};
}

const bool registered = register_ops({
    {
        .name = "aten::index.Tensor",
        .dtypes = all_types(),
        .samples = index_samples,
        .invalid = wrong_indices,
        .reference = reference::index,
        .layout = index_layout,
        .accuracy = {.exact = always},
    },
    movement::reducing(reference::updates::index_put,
                       {
                           .name = "aten::index_put",
                           .dtypes = all_types(),
                           .samples = thinned(put_samples, movement::by_width(4)),
                           .invalid = movement::in_float32(wrong_puts),
                           .layout = layout::preserve("self"),
                           .in_place = "aten::index_put_",
                       }),
    {
        .name = "aten::nonzero",
        .dtypes = all_types(),
        .samples = nonzero_samples,
        .reference = reference::nonzero,
        .layout = nonzero_layout,
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::movement_indexing_ops
