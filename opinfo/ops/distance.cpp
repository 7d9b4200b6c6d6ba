// Distances between rows. A sample's sizes are those of the first set of points.
#include "reference/distance.h"

#include <cmath>

#include "opinfo/op_info.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/backward_calls.h"
#include "opinfo/samples/contiguous_only.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::distance_ops {
namespace {

/// Kernels have a path for each of these.
const std::vector<double> exponents = {0, 0.5, 1, 1.5, 2, 3, HUGE_VAL};

/// Makes a call whose first set of points has these sizes.
using PointCall = Arguments (*)(const Sampler& s, const Shape& sizes, double p);

Arguments cdist_of(const Sampler& s, const Shape& x1, const Shape& x2, double p) {
  return {{"x1", s.tensor(x1)}, {"x2", s.tensor(x2)}, {"p", p}, {"compute_mode", none}};
}

Arguments cdist_call(const Sampler& s, const Shape& sizes, double p) {
  return cdist_of(s, sizes, {5, sizes.back()}, p);
}

Arguments pdist_call(const Sampler& s, const Shape& sizes, double p) {
  return {{"self", s.tensor(sizes)}, {"p", p}};
}

void point_samples(Sampler& s, PointCall call, const std::vector<std::string>& names) {
  using enum Values;
  for (const double p : exponents) {
    const auto add = [&](std::string_view kind, const Shape& sizes) {
      s.add(text("{}/{}/p={}", kind, label(sizes), p), call(s, sizes, p));
    };
    for (const int64_t width : {1, 3, 8, 15, 16, 17, 33, 257}) add("size", {7, width});
    for (const int64_t rows : {1, 2, 25, 26}) add("rows", {rows, 6});
    add("empty", {0, 4});
    add("empty", {3, 0});
    const std::string tag = text("6x19/p={}", p);
    s.values(tag, call(s, {6, 19}, p), names,
             {positive, large_mean, ties, zeros, large_tail, nan_first, nan_body, nan_tail, inf_body});
    // Higher powers of these values would overflow or underflow.
    if (p == 1 || p == 2 || std::isinf(p)) s.values(tag, call(s, {6, 19}, p), names, {tiny, huge, wide});
    s.values(text("3x2/p={}", p), call(s, {3, 2}, p), names, {ties, nan_first, nan_tail});
  }
  for (const double p : {1.0, 2.0, 3.0}) {
    s.layouts(text("7x18/p={}", p), call(s, {7, 18}, p));
    s.add(text("long_sum/4x4099/p={}", p), call(s, {4, 4099}, p));
  }
  s.add("many_rows/301x3/p=2", call(s, {301, 3}, 2));
  s.mixes(10, names, [&](Random& random) {
    const Shape sizes = {random.between(2, 30), random.between(1, 40)};
    return call(s, sizes, random.pick(exponents));
  });
}

void pdist_samples(Sampler& s) { point_samples(s, pdist_call, {"self"}); }

void cdist_samples(Sampler& s) {
  point_samples(s, cdist_call, {"x1", "x2"});
  using Pairs = std::vector<std::pair<Shape, Shape>>;
  for (const double p : {1.0, 2.0}) {
    const auto add = [&](std::string_view kind, const Pairs& pairs) {
      for (const auto& [a, b] : pairs)
        s.add(text("{}/{}/to{}/p={}", kind, label(a), label(b), p), cdist_of(s, a, b, p));
    };
    add("batch", {{{3, 4, 9}, {3, 6, 9}}, {{2, 3, 27, 5}, {2, 3, 4, 5}}, {{1, 1, 4, 9}, {1, 30, 9}}});
    add("broadcast", {{{4, 9}, {3, 6, 9}}, {{2, 1, 4, 9}, {3, 27, 9}}, {{3, 4, 9}, {1, 1, 9}}});
    add("empty", {{{4, 9}, {0, 9}}, {{0, 4, 9}, {1, 6, 9}}, {{2, 4, 0}, {30, 0}}, {{4, 0}, {2, 3, 0}}});
  }
  s.layouts("2x27x6/p=2", cdist_of(s, {2, 27, 6}, {2, 4, 6}, 2));
}

/// compute_mode chooses between direct differences and a matrix product, which is inaccurate for close
/// points.
void compute_modes(Sampler& s) {
  for (const int64_t mode : {0, 1, 2}) {
    for (const int64_t rows : {7, 40}) {
      const std::string tag = text("{}x9/mode={}", rows, mode);
      Arguments args = cdist_of(s, {rows, 9}, {rows, 9}, 2).with({{"compute_mode", mode}});
      s.add("mode/" + tag, args);
      s.add("mode/p=3/" + tag, args.with({{"p", 3.0}}));
      s.values(tag, args, {"x1", "x2"}, {Values::nan_tail, Values::inf_body, Values::ties});
      args.tensor("x2").view_of = "x1";
      s.add("same_points/" + tag, args);
      args.tensor("x1").fill = fill::normal(30, 1);
      s.add("same_points/far_out/" + tag, args);
    }
  }
}

/// Drops the samples of special values, except those in `x1`. Other non-finite points leave no gradient
/// defined.
Generator with_gradients(Generator forward) {
  return small_samples(std::move(forward), [](const Sample& sample) {
    return !sample.name.starts_with("special_values/") || sample.name.ends_with("/x1");
  });
}

/// The backward op has no `compute_mode`.
void cdist_backward_samples(Sampler& s) {
  backward_calls({.op = "aten::_cdist_forward", .samples = with_gradients(cdist_samples), .saved = "cdist"})(
      s);
  for (Sample& sample : s.samples()) sample.args = omitting(std::move(sample.args), {"compute_mode"});
}

TensorSpec integers(Shape sizes) {
  return {.dtype = DType::int64, .sizes = std::move(sizes), .fill = ordinary(DType::int64)};
}

void invalid_cdist(Sampler& s) {
  const Arguments args = cdist_call(s, {3, 4}, 2);
  s.add("widths_differ", args.with({{"x2", s.tensor({5, 3})}}));
  s.add("vector", args.with({{"x1", s.tensor({4})}}));
  s.add("batches_differ", cdist_of(s, {2, 3, 4}, {3, 5, 4}, 2));
  s.add("negative_p", args.with({{"p", -1.0}}));
  s.add("unknown_mode", args.with({{"compute_mode", 3}}));
  s.add("integers", args.with({{"x1", integers({3, 4})}, {"x2", integers({5, 4})}}));
}

void invalid_cdist_backward(Sampler& s) {
  const Arguments args = omitting(cdist_call(s, {3, 4}, 2), {"compute_mode"})
                             .with({{"grad_output", s.tensor({3, 5})}, {"cdist", s.tensor({3, 5})}});
  s.add("vector", args.with({{"x1", s.tensor({4})}}));
  s.add("integer_gradient", args.with({{"grad_output", integers({3, 5})}}));
}

void invalid_pdist(Sampler& s) {
  s.add("vector", pdist_call(s, {4}, 2));
  s.add("integers", {{"self", integers({3, 4})}});
}

void invalid_pdist_backward(Sampler& s) {
  s.add("integer_gradient",
        pdist_call(s, {3, 4}, 2).with({{"grad_output", integers({3})}, {"pdist", s.tensor({3})}}));
}

/// `dim` counts from the end.
Accuracy terms_along(const std::string& tensor, int64_t dim) {
  return {.reduces = [=](const Args& args) { return *(args.tensor(tensor).sizes.end() + dim); }};
}

const std::vector<DType> dtypes = {DType::float32, DType::float64};

const bool registered = register_ops({
    {
        .name = "aten::_cdist_forward",
        .dtypes = dtypes,
        .samples = all_of({cdist_samples, compute_modes}),
        .invalid = invalid_cdist,
        .reference = reference::cdist_forward,
        .layout = layout::contiguous,
        .accuracy = terms_along("x1", -1),
    },
    {
        .name = "aten::_cdist_backward",
        .dtypes = dtypes,
        .samples = cdist_backward_samples,
        .invalid = invalid_cdist_backward,
        .reference = reference::cdist_backward,
        .layout = layout::contiguous,
        .accuracy = terms_along("x2", -2),
    },
    {
        .name = "aten::_pdist_forward",
        .dtypes = dtypes,
        .samples = pdist_samples,
        .invalid = invalid_pdist,
        .reference = may_refuse_strided(reference::pdist_forward, {"self"}),
        .layout = layout::contiguous,
        .accuracy = terms_along("self", -1),
    },
    {
        .name = "aten::_pdist_backward",
        .dtypes = dtypes,
        .samples = backward_calls(
            {.op = "aten::_pdist_forward", .samples = with_gradients(pdist_samples), .saved = "pdist"}),
        .invalid = invalid_pdist_backward,
        .reference = may_refuse_strided(reference::pdist_backward, {"self", "pdist"}),
        .layout = layout::contiguous,
        .accuracy = terms_along("self", -2),
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::distance_ops
