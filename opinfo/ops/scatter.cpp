// gather and the scatter ops, which address single elements by an index along one dimension.
#include <cmath>

#include "opinfo/samples/movement.h"
#include "opinfo/samples/thinning.h"
#include "reference/gather.h"

namespace crossref::inline opinfo::scatter_ops {
namespace {

using movement::below;
using movement::Mode;
namespace updates = reference::updates;

/// What an op of this family takes besides `self`, `dim` and `index`.
enum class Source : uint8_t { none, tensor, scalar };

struct Family {
  Source source = Source::tensor;
  /// Whether indices are unique, except in samples that deliberately repeat them.
  bool distinct = false;
  std::function<std::vector<Mode>(const Sampler&)> modes = [](const Sampler&) {
    return std::vector<Mode>(1);
  };
};

/// Indices below `size` that are unique within each line along `dim`, if the tensor is small enough for that.
TensorSpec distinct_lines(const Sampler& s, int64_t size, const Shape& sizes, int64_t dim) {
  if (sizes.empty() || numel(sizes) == 0 || numel(sizes) > 2000 || sizes[dim] > size)
    return below(size, sizes);
  Random random(s.request().seed, "index");
  const Shape order = movement::shuffled(random, size, size);
  const int64_t step = contiguous_strides(sizes)[dim];
  Shape indices(numel(sizes));
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t along = i / step % sizes[dim];
    indices[i] = order[(along + random.integer(i - along * step, 0, size - 1)) % size];
  }
  TensorSpec index = movement::listed(indices);
  index.sizes = sizes;
  return index;
}

Arguments call(const Sampler& s, const Family& family, const Shape& sizes, int64_t dim,
               const Shape& index_sizes) {
  const int64_t wrapped = reference::wrap_dim(dim, std::ssize(sizes));
  const int64_t size = sizes.empty() ? 1 : sizes[wrapped];
  Arguments args = {
      {"self", s.tensor(sizes)},
      {"dim", dim},
      {"index", family.distinct ? distinct_lines(s, size, index_sizes, wrapped) : below(size, index_sizes)}};
  if (family.source == Source::tensor) args.set("src", s.tensor(index_sizes));
  if (family.source == Source::scalar) args.set("value", is_whole(s.dtype()) ? Value(3) : Value(-1.25));
  return args;
}

/// Expands one index across each row, as graph neural networks do. The CPU has special kernels for that.
Arguments by_rows(Arguments args) {
  TensorSpec& index = args.tensor("index");
  index = below(args.tensor("self").sizes[0], index.sizes);
  index.strides = Shape(index.sizes.size(), 0);
  index.strides->front() = 1;
  return args;
}

void shapes(Sampler& s, const Family& family, const std::vector<Mode>& modes) {
  std::size_t turn = 0;
  const auto add = [&](const std::string& name, const Arguments& args) {
    const Mode& mode = modes[turn++ % modes.size()];
    s.add(name + mode.name, args.with(mode.args));
  };
  const auto sized = [&](const Shape& sizes, int64_t dim, const Shape& index_sizes) {
    return call(s, family, sizes, dim, index_sizes);
  };
  for (const int64_t width : {1, 8, 17, 65, 1025}) {
    add(text("size/{}", width), sized({width + 3}, 0, {width}));
    add(text("size/5x{}/dim=0", width), sized({5, width}, 0, {3, width}));
  }
  for (const int64_t dim : {0, 1, 2, -1, -3}) add(text("dim/{}", dim), sized({4, 5, 6}, dim, {3, 4, 5}));
  add("dim/of_five", sized({2, 3, 4, 2, 3}, 2, {2, 2, 3, 2, 3}));
  add("scalar/both", sized({}, 0, {}));
  add("scalar/self", sized({}, -1, {1}));
  add("scalar/index", sized({5}, 0, {}));
  add("index/longer_than_self", sized({3, 4}, 1, {3, 11}));
  add("empty/index", sized({3, 4}, 1, {3, 0}));
  add("empty/self", sized({0, 4}, 1, {0, 2}));
  Arguments narrow = sized({4, 9}, 1, {4, 5});
  narrow.tensor("index").dtype = DType::int32;
  add("index/int32", narrow);
  narrow = by_rows(sized({6, 32}, 0, {9, 32}));
  narrow.tensor("index").dtype = DType::int32;
  add("by_rows/int32", narrow);
  add("by_rows/fewer_columns", by_rows(sized({6, 40}, 0, {9, 32})));
  add("by_rows/one_column", by_rows(sized({6, 32}, 0, {9, 1})));
  add("by_rows/three_dims", by_rows(sized({6, 3, 11}, 0, {9, 3, 11})));
  add("by_rows/unit_dim", by_rows(sized({6, 4, 8}, 0, {9, 1, 8})));
  if (family.source == Source::tensor) {
    add("src/larger", sized({4, 9}, 1, {3, 5}).with({{"src", s.tensor({5, 7})}}));
    add("by_rows/larger_src", by_rows(sized({6, 32}, 0, {9, 32})).with({{"src", s.tensor({11, 40})}}));
  }
  if (family.source == Source::none)
    add("sparse_grad", sized({4, 9}, 1, {4, 5}).with({{"sparse_grad", true}}));
  if (s.dtype() != DType::float32) return;
  add("many_rows/dim=1", sized({11003, 3}, 1, {11003, 3}));
  add("many_rows/self", sized({70001}, 0, {300}));
  add("many_rows/by_rows", by_rows(sized({701, 17}, 0, {2003, 17})));
}

void scalars(Sampler& s, const Arguments& args) {
  const auto add = [&](const char* name, const Value& value) { s.add(name, args.with({{"value", value}})); };
  add("value/true", true);
  if (is_whole(s.dtype())) {
    add("value/highest", facts(s.dtype()).highest);
    add("value/lowest", facts(s.dtype()).lowest);
    add("value/fraction", 2.75);
  } else {
    add("value/inexact", 0.1);
    add("value/integer", 7);
    if (!s.floating()) return;
    add("special_values/nan", NAN);
    add("special_values/minus_inf", -HUGE_VAL);
  }
}

Generator element_samples(Family family) {
  return thinned(
      [family = std::move(family)](Sampler& s) {
        std::vector<Mode> modes = family.modes(s);
        for (Mode& mode : modes) mode.name = mode.name.empty() ? "" : "/" + mode.name;
        const bool reduces = family.source != Source::none && !family.distinct;
        const std::vector<std::string> valued = family.source == Source::tensor
                                                    ? std::vector<std::string>{"self", "src"}
                                                    : std::vector<std::string>{"self"};
        shapes(s, family, modes);
        const Arguments rows = by_rows(call(s, family, {6, 35}, 0, {9, 35}));
        s.layouts("4x19/dim=1" + modes[0].name, call(s, family, {4, 19}, 1, {4, 11}).with(modes[0].args));
        s.layouts("3x5x1x4/dim=1" + modes.back().name,
                  call(s, family, {3, 5, 1, 4}, 1, {2, 4, 1, 4}).with(modes.back().args));
        for (const Mode& mode : modes) {
          const Arguments args = call(s, family, {3, 7}, 1, {3, 6}).with(mode.args);
          // The ops that take include_self have many modes, so each gets only a few kinds of values.
          const bool brief = args.has("include_self");
          s.values("3x7" + mode.name, args, valued,
                   brief     ? std::vector{Values::negative, Values::positive, Values::nan_body}
                   : reduces ? movement::updated_values(args)
                             : movement::copied_values());
          // Each reduction has its own backward formula. This plain sample checks it in every dtype, and in
          // the in-place and `out=` forms.
          if (modes.size() > 2) s.add("layout/3x7" + mode.name + "/contiguous", args);
          s.add("by_rows/6x35" + mode.name, rows.with(mode.args));
          if (!reduces || family.source != Source::tensor) continue;
          if (s.floating())
            s.values("by_rows" + mode.name, rows.with(mode.args), {"src"},
                     {Values::nan_body, Values::minus_inf});
          const Arguments many = call(s, family, {2, 9}, 0, {600, 9}).with(mode.args);
          s.add("long/600" + mode.name,
                many.with({{"src", s.tensor({600, 9}, movement::exact_terms(many))}}));
          if (mode.name != "/mean_without_self") continue;
          const Arguments counted = call(s, family, {1}, 0, {movement::counted_terms}).with(mode.args);
          s.add("long/count" + mode.name,
                counted.with({{"src", s.tensor({movement::counted_terms}, movement::one_term())}}));
        }
        if (family.source == Source::scalar && family.distinct)
          scalars(s, call(s, family, {3, 7}, 1, {3, 4}));
        s.mixes(8, valued, [&](Random& random) {
          const Shape sizes = movement::random_sizes(random);
          Shape index_sizes = sizes;
          for (int64_t& size : index_sizes) size = random.between(1, size);
          const int64_t dim = movement::random_dim(random, sizes);
          const Arguments args = call(s, family, sizes, dim, index_sizes);
          return args.with(random.pick(modes).args);
        });
        s.restrict_layouts([](const std::string& name, const TensorSpec&) { return name != "index"; });
        s.layouts("6x35/by_rows" + modes[0].name, rows.with(modes[0].args));
      },
      movement::by_width(4));
}

Generator wrong_elements(Family family) {
  return movement::in_float32([family = std::move(family)](Sampler& s) {
    const Arguments mode = family.modes(s)[0].args;
    const Arguments args = call(s, family, {3, 4}, 1, {3, 2}).with(mode);
    const auto with_index = [](Arguments changed, int64_t index) {
      changed.tensor("index").fill = fill::constant(index);
      return changed;
    };
    s.add("index_too_high", with_index(args, 4));
    s.add("index_negative", with_index(args, -1));
    const Arguments rows = by_rows(call(s, family, {6, 32}, 0, {9, 32})).with(mode);
    s.add("row_too_high", with_index(rows, 6));
    s.add("row_negative", with_index(rows, -1));
    s.add("dim_too_high", args.with({{"dim", 2}}));
    s.add("index_of_another_rank", args.with({{"index", below(4, {2})}}));
    s.add("index_larger_than_self", call(s, family, {3, 4}, 1, {4, 2}).with(mode));
    s.add("floating_index", args.with({{"index", below(4, {3, 2}, DType::float32)}}));
    if (args.has("reduce")) s.add("unknown_reduction", args.with({{"reduce", "median"}}));
    if (family.source != Source::tensor) return;
    s.add("src_too_small", args.with({{"src", s.tensor({3, 1})}}));
    s.add("src_of_another_dtype", args.with({{"src", TensorSpec{.dtype = DType::float64, .sizes = {3, 2}}}}));
  });
}

OpInfo record(std::string name, const Family& family, std::string in_place, std::string out) {
  return {.name = std::move(name),
          .dtypes = all_types(),
          .samples = element_samples(family),
          .invalid = wrong_elements(family),
          .layout = layout::contiguous,
          .in_place = std::move(in_place),
          .out = {std::move(out)}};
}

OpInfo gather() {
  OpInfo op = record("aten::gather", {.source = Source::none}, "", "aten::gather.out");
  op.reference = reference::gather;
  op.accuracy = movement::exactly();
  return op;
}

OpInfo scatter() {
  OpInfo op = record("aten::scatter.src", {.distinct = true}, "aten::scatter_.src", "aten::scatter.src_out");
  op.nondeterministic = "threads race to write an element that is named twice";
  return movement::replacing(updates::scatter, std::move(op));
}

std::vector<Mode> reductions(const Sampler& s) {
  return movement::reduction_modes(s, {"sum", "prod", "amax", "amin", "mean"});
}

std::vector<Mode> add_or_multiply(const Sampler& /*s*/) {
  return {{"add", {{"reduce", "add"}}}, {"multiply", {{"reduce", "multiply"}}}};
}

const bool registered = register_ops({
    gather(),
    scatter(),
    movement::replacing(updates::scatter,
                        record("aten::scatter.value", {.source = Source::scalar, .distinct = true},
                               "aten::scatter_.value", "aten::scatter.value_out")),
    movement::reducing(updates::scatter, record("aten::scatter.reduce", {.modes = add_or_multiply}, "", "")),
    movement::reducing(
        updates::scatter,
        record("aten::scatter.value_reduce", {.source = Source::scalar, .modes = add_or_multiply}, "", "")),
    movement::reducing(updates::scatter_add,
                       record("aten::scatter_add", {}, "aten::scatter_add_", "aten::scatter_add.out")),
    movement::reducing(updates::scatter, record("aten::scatter_reduce.two", {.modes = reductions},
                                                "aten::scatter_reduce_.two", "aten::scatter_reduce.two_out")),
});

}  // namespace
}  // namespace crossref::inline opinfo::scatter_ops
