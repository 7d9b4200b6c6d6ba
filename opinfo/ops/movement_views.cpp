// Views: the same memory under other sizes and strides.
#include <numeric>

#include "opinfo/op_info.h"
#include "reference/movement.h"

namespace crossref::inline opinfo::movement_views_ops {
namespace {

const std::vector<Values> copied_values = {Values::wide, Values::nan_body, Values::both_infs};

Arguments permute_call(const TensorSpec& self, const Shape& dims) { return {{"self", self}, {"dims", dims}}; }

void permute_samples(Sampler& s) {
  const auto add = [&](const std::string& name, const Shape& sizes, const Shape& dims) {
    s.add(name, permute_call(s.tensor(sizes), dims));
  };
  add("size/scalar", {}, {});
  add("size/7", {7}, {0});
  add("size/33x65", {33, 65}, {1, 0});
  add("empty/3x0x2", {3, 0, 2}, {2, 0, 1});
  add("dims/identity", {2, 3, 4}, {0, 1, 2});
  add("dims/negative", {2, 3, 4}, {-1, 0, -2});
  // The sizes do not show whether the permutation or its inverse was applied.
  add("dims/cycle_of_equal_sizes", {3, 3, 3}, {1, 2, 0});
  add("dims/six", {2, 3, 1, 2, 4, 3}, {5, 0, 3, 1, 4, 2});
  s.layouts("2x3x1x5", permute_call(s.tensor({2, 3, 1, 5}), {0, 2, 3, 1}));
  s.values("4x5", permute_call(s.tensor({4, 5}), {1, 0}), {"self"}, copied_values);
  s.mixes(4, {"self"}, [&](Random& random) {
    Shape sizes(random.between(2, 5));
    for (int64_t& size : sizes) size = random.between(1, 5);
    Shape dims(sizes.size());
    std::iota(dims.begin(), dims.end(), 0);
    for (int64_t last = std::ssize(dims) - 1; last > 0; --last)
      std::swap(dims[last], dims[random.between(0, last)]);
    return permute_call(s.tensor(sizes), dims);
  });
}

void wrong_permutations(Sampler& s) {
  s.add("too_few_dims", permute_call(s.tensor({2, 3, 4}), {1, 0}));
  s.add("repeated_dim", permute_call(s.tensor({2, 3, 4}), {0, 2, -1}));
  s.add("dim_too_high", permute_call(s.tensor({2, 3, 4}), {0, 1, 3}));
}

Layout permute_layout(const LayoutQuestion& question) {
  const Array& self = question.args.tensor("self");
  Shape strides;
  for (const int64_t dim : question.args.integers("dims")) {
    strides.push_back(self.strides[reference::wrap_dim(dim, self.rank())]);
  }
  return {{strides}};
}

Arguments view_call(const TensorSpec& self, const Shape& size) { return {{"self", self}, {"size", size}}; }

/// Splits and merges dimensions in each layout. `possible` selects the views that the strides allow, or those
/// that they do not.
void strided_views(Sampler& s, bool possible) {
  for (const Arrangement arrangement : all_arrangements()) {
    const TensorSpec self = arranged(s.tensor({4, 3, 1, 2, 6}), arrangement).value();
    for (const Shape& size : {Shape{144}, {2, 2, 3, 2, 3, 2}, {12, 2, 6}, {4, 3, 12}}) {
      if (reference::view_strides(self.sizes, self.actual_strides(), size).has_value() == possible) {
        s.add(text("layout/{}/self:{}", label(size), name(arrangement)), view_call(self, size));
      }
    }
  }
}

void view_samples(Sampler& s) {
  const auto add = [&](const std::string& name, const Shape& sizes, const Shape& size) {
    s.add(name, view_call(s.tensor(sizes), size));
  };
  add("size/from_scalar", {}, {1, 1});
  add("size/to_scalar", {1, 1}, {});
  add("size/same", {3, 4}, {3, 4});
  add("size/regrouped", {6, 35}, {10, 21});
  add("size/unit_dims", {3, 4}, {1, 3, 1, 4, 1});
  add("inferred/only", {3, 4, 5}, {-1});
  add("inferred/middle", {3, 4, 5}, {2, -1, 3});
  add("empty/0x3", {0, 3}, {5, 0, 2});
  add("empty/inferred", {0, 3}, {-1, 2});
  strided_views(s, true);
  s.values("4x5", view_call(s.tensor({4, 5}), {2, 10}), {"self"}, copied_values);
  // Splitting a dimension is possible in every layout.
  s.mixes(6, {"self"}, [&](Random& random) {
    const Shape split = {random.between(1, 5), random.between(1, 5), random.between(1, 5),
                         random.between(1, 9)};
    return view_call(s.tensor({split[0], split[1] * split[2], split[3]}), split);
  });
}

void wrong_views(Sampler& s) {
  s.add("count_differs", view_call(s.tensor({3, 4}), {5, 2}));
  s.add("does_not_divide", view_call(s.tensor({3, 4}), {5, -1}));
  s.add("two_inferred", view_call(s.tensor({3, 4}), {-1, -1}));
  s.add("negative_sizes", view_call(s.tensor({3, 4}), {-3, -4}));
  s.add("ambiguous", view_call(s.tensor({0, 4}), {0, -1}));
  strided_views(s, false);
}

Layout view_layout(const LayoutQuestion& question) {
  const Array& self = question.args.tensor("self");
  return {{reference::view_strides(self.sizes, self.strides, question.sizes).value()}};
}

const bool registered = register_ops({
    {
        .name = "aten::permute",
        .dtypes = all_types(),
        .samples = permute_samples,
        .invalid = wrong_permutations,
        .reference = reference::permute,
        .layout = permute_layout,
        .accuracy = {.exact = always},
        .is_view = true,
    },
    {
        .name = "aten::view",
        .dtypes = all_types(),
        .samples = view_samples,
        .invalid = wrong_views,
        .reference = reference::view,
        .layout = view_layout,
        .accuracy = {.exact = always},
        .is_view = true,
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::movement_views_ops
