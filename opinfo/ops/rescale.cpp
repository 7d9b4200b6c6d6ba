// weight_norm and renorm, which scale each slice along a dimension according to its norm.
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/samples/thinning.h"
#include "reference/rescale.h"

namespace crossref::inline opinfo::rescale_ops {
namespace {

using enum Values;

/// Sizes, layouts and values, with slices along the first dimension and along the last.
Generator slices(const RowCall& call, const std::string& input) {
  return [=](Sampler& s) {
    for (const bool first : {true, false}) {
      const auto sizes = [&](int64_t count, int64_t length) {
        return first ? Shape{count, length} : Shape{length, count};
      };
      const auto tag = [&](const Shape& of) {
        return text("{}/dim={}", label(of), first ? 0 : of.size() - 1);
      };
      const auto args = [&](const Shape& of) { return call(s.tensor(of), first ? 0 : std::ssize(of) - 1); };
      for (const int64_t width : {1, 2, 7, 16, 17, 31, 32, 33, 64, 65, 129, 257}) {
        for (const Shape& of : {sizes(3, width), sizes(width, 5)}) s.add("size/" + tag(of), args(of));
      }
      for (const Shape& of : {sizes(3, 4099), sizes(1031, 40)}) s.add("long_row/" + tag(of), args(of));
      s.add("empty/" + tag(sizes(0, 4)), args(sizes(0, 4)));
      for (const Shape& of : {Shape{6, 19}, {4, 3, 2, 5}}) s.layouts(tag(of), args(of));
      s.values(tag(sizes(5, 67)), args(sizes(5, 67)), {input});
      s.values(tag(sizes(2, 5000)), args(sizes(2, 5000)), {input}, {positive});
    }
    s.mixes(8, {input}, [&](Random& random) {
      Shape sizes(random.between(2, 4));
      for (int64_t& size : sizes) size = random.between(2, 12);
      return call(s.tensor(sizes), random.coin() ? 0 : std::ssize(sizes) - 1);
    });
  };
}

Arguments weight_call(const TensorSpec& v, int64_t dim) {
  Shape sizes(v.sizes.size(), 1);
  sizes[dim] = v.sizes[dim];
  return {{"v", v}, {"g", TensorSpec{.dtype = v.dtype, .sizes = sizes}}, {"dim", dim}};
}

/// Kernels take `g` as a flat list, with one element for each slice.
void other_gains(Sampler& s) {
  for (const int64_t dim : {0, 1})
    s.values(text("19x35/dim={}/g", dim), weight_call(s.tensor({19, 35}), dim), {"g"},
             {zeros, nan_body, inf_body});
  s.add("vector/19", weight_call(s.tensor({19}), 0));
  for (const int64_t dim : {0, 2}) {
    const Arguments call = weight_call(s.tensor({4, 3, 5}), dim);
    s.add(text("flat_g/4x3x5/dim={}", dim), call.with({{"g", s.tensor({dim == 0 ? 4 : 5})}}));
  }
  if (s.dtype() != DType::float32) return;
  s.add("g_too_short/4x5", weight_call(s.tensor({4, 5}), 0).with({{"g", s.tensor({2, 1})}}), Outcome::either);
}

void inner_dim(Sampler& s) { s.add("inner_dim", weight_call(s.tensor({3, 4, 5}), 1)); }

Arguments weight_backward_call(const TensorSpec& v, int64_t dim) {
  const TensorSpec g = weight_call(v, dim).tensor("g");
  return {{"grad_w", TensorSpec{.dtype = v.dtype, .sizes = v.sizes}},
          {"saved_v", v},
          {"saved_g", g},
          {"saved_norms", TensorSpec{.dtype = is_half(v.dtype) ? DType::float32 : v.dtype, .sizes = g.sizes}},
          {"dim", dim}};
}

/// Sets `saved_norms` to what the forward op returns for the current `saved_v`.
bool save_norms(Sample& sample) {
  TensorSpec& v = sample.args.tensor("saved_v");
  // Correct kernels compute the cube of the norm, which must stay within the accumulator's range.
  if (sample.name.starts_with("huge/") && v.dtype != DType::float16) v.fill = fill::normal(0, 1e9);
  if (sample.name.starts_with("tiny/") && v.dtype != DType::float16) v.fill = fill::normal(0, 1e-9);
  v.fill_name = "v";
  sample.args.tensor("saved_norms").from = std::make_shared<EarlierCall>(EarlierCall{
      .op = "aten::_weight_norm_interface", .args = weight_call(v, sample.args.integer("dim")), .output = 1});
  for (const char* name : {"saved_v", "saved_g", "saved_norms"}) {
    const TensorSpec& saved = sample.args.tensor(name);
    if (saved.actual_strides() != contiguous_strides(saved.sizes)) sample.outcome = Outcome::either;
  }
  return sample.name.find("saved_norms:expanded") == std::string::npos;
}

void weight_gradients(Sampler& s) {
  for (const int64_t dim : {0, 1}) {
    const Arguments call = weight_backward_call(s.tensor({19, 35}), dim);
    s.values(text("19x35/dim={}/grad_w", dim), call, {"grad_w"},
             {positive, wide, zeros, large_tail, nan_body, inf_body});
    s.values(text("19x35/dim={}/saved_g", dim), call, {"saved_g"}, {zeros, nan_body});
  }
}

/// The limit is about the norm of ordinary values, so that some slices are scaled and some are not.
Arguments renorm_call(const TensorSpec& input, int64_t dim) {
  Shape others = input.sizes;
  others[dim] = is_complex(input.dtype) ? 2 : 1;
  return {{"self", input}, {"p", 2}, {"dim", dim}, {"maxnorm", std::round(4 * std::sqrt(numel(others))) / 4}};
}

void renorm_arguments(Sampler& s) {
  const Arguments call = renorm_call(s.tensor({4, 5, 7}), 1);
  for (const double p : {0.5, 1.0, 3.0, HUGE_VAL}) {
    s.values(text("4x5x7/p={}", p), call.with({{"p", p}, {"maxnorm", 2.0}}), {"self"},
             {negative, wide, nan_body});
  }
  s.add("negative_dim/4x5x7", call.with({{"dim", -2}}));
  for (const double limit : {0.0, 1e-3, HUGE_VAL})
    s.add(text("maxnorm/{}/4x5x7", limit), call.with({{"maxnorm", limit}}));
}

void invalid_renorms(Sampler& s) {
  const Arguments valid = renorm_call(s.tensor({3, 4}), 0);
  s.add("p_zero", valid.with({{"p", 0}}));
  s.add("maxnorm_negative", valid.with({{"maxnorm", -1}}));
  s.add("dim_too_high", valid.with({{"dim", 2}}));
  s.add("one_dimension", valid.with({{"self", s.tensor({4})}}));
}

std::function<int64_t(const Args&)> slice_length(const std::string& input) {
  return [=](const Args& args) {
    const int64_t count = along(input, "dim")(args);
    return count == 0 ? 1 : args.tensor(input).numel() / count;
  };
}

const bool registered = register_ops(
    light_forms(),
    {
        {
            .name = "aten::_weight_norm_interface",
            .dtypes = floating_types(),
            .samples = thinned(all_of({slices(weight_call, "v"), other_gains}), by_geometry(2)),
            .invalid = inner_dim,
            .reference = reference::weight_norm,
            .layout = layout::each(
                {layout::contiguous, layout::open("the norms take the strides of g on some devices")}),
            .accuracy = {.reduces = slice_length("v")},
        },
        {
            .name = "aten::_weight_norm_interface_backward",
            .dtypes = floating_types(),
            .samples = thinned(
                adapted(all_of({slices(weight_backward_call, "saved_v"), weight_gradients}), save_norms),
                by_geometry(2)),
            .reference = reference::weight_norm_backward,
            .layout = layout::contiguous,
            .accuracy = {.reduces = slice_length("saved_v")},
        },
        {
            .name = "aten::renorm",
            .dtypes = with_complex(floating_types()),
            .samples = thinned(all_of({slices(renorm_call, "self"), renorm_arguments}), by_geometry(3)),
            .invalid = invalid_renorms,
            .reference = reference::renorm,
            .layout = layout::contiguous,
            .accuracy = {.reduces = slice_length("self")},
            .in_place = "aten::renorm_",
            .out = {"aten::renorm.out"},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::rescale_ops
