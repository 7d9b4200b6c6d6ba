// index_select, index_add and the other ops that address whole slices by a vector of indices.
#include <cmath>

#include "opinfo/samples/movement.h"
#include "opinfo/samples/thinning.h"
#include "reference/gather.h"

namespace crossref::inline opinfo::scatter_slices_ops {
namespace {

using movement::below;
using movement::listed;
using movement::Mode;
namespace updates = reference::updates;

struct Family {
  bool has_source = true;
  bool reduces = false;
  bool takes_int32 = true;
  std::function<std::vector<Mode>(const Sampler&)> modes = [](const Sampler&) {
    return std::vector<Mode>(1);
  };
  Generator own = [](Sampler&) {};
};

Arguments call(const Sampler& s, const Family& family, const Shape& sizes, int64_t dim, int64_t count) {
  const int64_t wrapped = reference::wrap_dim(dim, std::ssize(sizes));
  const int64_t size = sizes.empty() ? 1 : sizes[wrapped];
  // For ops that overwrite slices, the indices are unique if there are enough slices.
  const bool distinct = family.has_source && !family.reduces && count <= size && size < 2000;
  Random random(s.request().seed, "index");
  Arguments args = {
      {"self", s.tensor(sizes)},
      {"dim", dim},
      {"index", distinct ? listed(movement::shuffled(random, size, count)) : below(size, {count})}};
  Shape source = sizes;
  if (!sizes.empty()) source[wrapped] = count;
  if (family.has_source) args.set("source", s.tensor(source));
  return args;
}

void shapes(Sampler& s, const Family& family, const std::vector<Mode>& modes) {
  std::size_t turn = 0;
  const auto add = [&](const std::string& name, const Arguments& args) {
    const Mode& mode = modes[turn++ % modes.size()];
    s.add(name + mode.name, args.with(mode.args));
  };
  for (const int64_t width : {1, 8, 17, 65, 1025}) {
    add(text("size/row_of_{}", width), call(s, family, {5, width}, 0, 4));
    add(text("size/{}_indices", width), call(s, family, {width + 3}, 0, width));
    add(text("size/{}_columns", width), call(s, family, {3, width + 3}, 1, width));
  }
  for (const int64_t dim : {0, 1, 2, -1, -3}) add(text("dim/{}", dim), call(s, family, {4, 5, 6}, dim, 3));
  add("scalar/self", call(s, family, {}, 0, 1));
  Arguments args = call(s, family, {4, 5}, 1, 1);
  args.tensor("index").sizes = {};
  add("scalar/index", args);
  add("index/longer_than_self", call(s, family, {3, 4}, 0, 11).with({{"index", below(2, {11})}}));
  add("empty/index", call(s, family, {3, 4}, 1, 0));
  add("empty/slices", call(s, family, {3, 0}, 0, 2));
  add("empty/self", call(s, family, {0, 4}, 0, 0));
  for (const Shape& sizes : {Shape{9}, {9, 20}, {3, 9}}) {
    args = call(s, family, sizes, sizes[0] == 9 ? 0 : 1, 5);
    args.tensor("index").dtype = DType::int32;
    if (family.takes_int32) add("index/int32/" + label(sizes), args);
  }
  if (s.dtype() != DType::float32) return;
  add("many_rows/indices", call(s, family, {20011, 2}, 0, 17001));
  add("many_rows/self", call(s, family, {70001}, 0, 300));
  add("many_rows/long_rows", call(s, family, {3, 33001}, 0, 2));
}

Generator slice_samples(Family family) {
  return thinned(
      [family = std::move(family)](Sampler& s) {
        std::vector<Mode> modes = family.modes(s);
        for (Mode& mode : modes) mode.name = mode.name.empty() ? "" : "/" + mode.name;
        const std::vector<std::string> valued =
            family.has_source ? std::vector<std::string>{"self", "source"} : std::vector<std::string>{"self"};
        shapes(s, family, modes);
        const auto layouts = [&](const Shape& sizes, int64_t dim, int64_t count, const Mode& mode) {
          s.layouts(text("{}/dim={}{}", label(sizes), dim, mode.name),
                    call(s, family, sizes, dim, count).with(mode.args));
        };
        layouts({6, 19}, 0, 5, modes[0]);
        layouts({3, 5, 1, 4}, 1, 4, modes.back());
        layouts({23}, 0, 17, modes.back());
        layouts({3, 9}, 1, 7, modes[0]);
        for (const Mode& mode : modes) {
          const Arguments args = call(s, family, {4, 7}, 0, 4).with(mode.args);
          s.values("4x7" + mode.name, args, valued,
                   args.has("include_self")
                       ? std::vector{Values::negative, Values::positive, Values::nan_body}
                   : family.reduces ? movement::updated_values(args)
                                    : movement::copied_values());
          // Each reduction has its own backward formula. This plain sample checks it in every dtype, and in
          // the in-place and `out=` forms.
          if (modes.size() > 2) s.add("layout/4x7" + mode.name + "/contiguous", args);
          if (!family.reduces) continue;
          // A slice of one element reaches the kernels for a scalar operand.
          s.add("one_column/3x1" + mode.name, call(s, family, {3, 1}, 0, 5).with(mode.args));
          // Vectors have a kernel of their own.
          s.values("5" + mode.name, call(s, family, {5}, 0, 9).with(mode.args), {"source"},
                   {Values::ties, Values::nan_body});
          const Arguments many = call(s, family, {2, 9}, 0, 600).with(mode.args);
          s.add("long/600" + mode.name,
                many.with({{"source", s.tensor({600, 9}, movement::exact_terms(many))}}));
          if (mode.name != "/mean_without_self") continue;
          const Arguments counted = call(s, family, {1}, 0, movement::counted_terms).with(mode.args);
          s.add("long/count" + mode.name,
                counted.with({{"source", s.tensor({movement::counted_terms}, movement::one_term())}}));
        }
        family.own(s);
        s.mixes(8, valued, [&](Random& random) {
          const Shape sizes = movement::random_sizes(random);
          const int64_t dim = random.between(0, std::ssize(sizes) - 1);
          const Arguments args = call(s, family, sizes, dim, random.between(1, sizes[dim]));
          return args.with(random.pick(modes).args);
        });
      },
      movement::by_width(4));
}

Generator wrong_slices(Family family) {
  return movement::in_float32([family = std::move(family)](Sampler& s) {
    const Arguments mode = family.modes(s)[0].args;
    for (const auto& [sizes, dim] : {std::pair{Shape{4}, 0}, {{4, 3}, 0}, {{3, 4}, 1}}) {
      const Arguments args = call(s, family, sizes, dim, 2).with(mode);
      s.add("index_too_high/" + label(sizes), args.with({{"index", listed({0, 4})}}));
      // Only index_fill accepts negative indices.
      s.add("index_too_low/" + label(sizes),
            args.with({{"index", listed({0, mode.has("value") ? -5 : -1})}}));
    }
    const Arguments args = call(s, family, {4, 3}, 0, 2).with(mode);
    s.add("dim_too_high", args.with({{"dim", 2}}));
    s.add("index_is_a_matrix", args.with({{"index", below(4, {2, 1})}}));
    s.add("floating_index", args.with({{"index", below(4, {2}, DType::float32)}}));
    if (args.has("reduce")) s.add("unknown_reduction", args.with({{"reduce", "median"}}));
    if (!family.has_source) return;
    s.add("too_few_slices", args.with({{"source", s.tensor({1, 3})}}));
    s.add("slices_would_broadcast", args.with({{"source", s.tensor({2, 1})}}));
    s.add("source_of_another_dtype",
          args.with({{"source", TensorSpec{.dtype = DType::float64, .sizes = {2, 3}}}}));
  });
}

OpInfo record(std::string name, const Family& family, std::string in_place, std::string out) {
  return {.name = std::move(name),
          .dtypes = all_types(),
          .samples = slice_samples(family),
          .invalid = wrong_slices(family),
          .layout = layout::contiguous,
          .in_place = std::move(in_place),
          .out = {std::move(out)}};
}

OpInfo index_select() {
  OpInfo op = record("aten::index_select", {.has_source = false}, "", "aten::index_select.out");
  op.reference = reference::index_select;
  op.accuracy = movement::exactly();
  return op;
}

std::vector<Mode> alphas(const Sampler& s) {
  if (s.dtype() == DType::boolean) return {{}, {"alpha", {{"alpha", false}}}};
  return {{}, {"alpha", {{"alpha", is_whole(s.dtype()) ? Value(3) : Value(-0.5)}}}};
}

OpInfo index_reduce() {
  const auto modes = [](const Sampler& s) {
    return movement::reduction_modes(s, {"amax", "prod", "amin", "mean"});
  };
  OpInfo op = record("aten::index_reduce", {.reduces = true, .modes = modes}, "aten::index_reduce_",
                     "aten::index_reduce.out");
  op.dtypes = numeric_types();
  return movement::reducing(updates::index_reduce, std::move(op));
}

OpInfo index_copy() {
  OpInfo op = record("aten::index_copy", {.takes_int32 = false}, "aten::index_copy_", "aten::index_copy.out");
  op.nondeterministic = "threads race to write a slice that is named twice";
  return movement::replacing(updates::index_copy, std::move(op));
}

/// `value_of` makes the argument `value` from a number.
OpInfo index_fill(const std::string& name, const std::string& in_place,
                  Value (*value_of)(const Sampler&, Number)) {
  const auto modes = [value_of](const Sampler& s) {
    return std::vector<Mode>{
        {"", {{"value", value_of(s, is_whole(s.dtype()) ? Number(int64_t{11}) : -1.25)}}}};
  };
  const auto own = [value_of](Sampler& s) {
    const auto add = [&](const char* sample, Number value) {
      s.add(sample, {{"self", s.tensor({5, 7})},
                     {"dim", 1},
                     {"index", listed({-1, 2, -7})},
                     {"value", value_of(s, value)}});
    };
    if (is_whole(s.dtype())) {
      add("value/highest", facts(s.dtype()).highest);
      add("value/lowest", facts(s.dtype()).lowest);
    } else {
      add("value/inexact", 0.1);
    }
    if (!s.floating()) return;
    add("special_values/nan", NAN);
    add("special_values/minus_inf", -HUGE_VAL);
  };
  OpInfo op =
      record(name, {.has_source = false, .takes_int32 = false, .modes = modes, .own = own}, in_place, "");
  op.layout = layout::preserve("self");
  return movement::replacing(updates::index_fill, std::move(op));
}

Value as_scalar(const Sampler& /*s*/, Number number) {
  return std::visit([](auto plain) { return Value(plain); }, number);
}

Value as_tensor(const Sampler& s, Number number) { return s.tensor({}, fill::constant(number)); }

const bool registered = register_ops({
    index_select(),
    movement::reducing(updates::index_add, record("aten::index_add", {.reduces = true, .modes = alphas},
                                                  "aten::index_add_", "aten::index_add.out")),
    index_reduce(),
    index_copy(),
    index_fill("aten::index_fill.int_Scalar", "aten::index_fill_.int_Scalar", as_scalar),
    index_fill("aten::index_fill.int_Tensor", "aten::index_fill_.int_Tensor", as_tensor),
});

}  // namespace
}  // namespace crossref::inline opinfo::scatter_slices_ops
