// The backward ops of the softmax family, and the softmax under a mask.
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/adapt.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/samples/thinning.h"
#include "reference/softmax.h"

namespace crossref::inline opinfo::softmax_variants_ops {
namespace {

using enum Values;

Arguments backward_call(const TensorSpec& gradient, int64_t dim) {
  return {{"grad_output", gradient},
          {"output", TensorSpec{.dtype = gradient.dtype, .sizes = gradient.sizes}},
          {"dim", dim},
          {"input_dtype", dtype_value(gradient.dtype)}};
}

void backward_extras(Sampler& s) {
  for (const auto& [sizes, dim] : {std::pair{Shape{4, 131}, -1}, {{2, 9, 35}, 1}}) {
    s.values(label(sizes) + "/scores", backward_call(s.tensor(sizes), dim), {"output"},
             {wide, constant, large_tail, nan_body, minus_inf});
  }
  if (s.dtype() != DType::float32) return;
  // The backward pass of half_to_float, which the CPU refuses.
  s.add("half_to_float/4x131", backward_call(s.tensor({4, 131}), -1).with({{"input_dtype", "float16"}}),
        Outcome::either);
}

/// Replaces each sample's `output` with the result of running `forward` on those values.
Generator backward_samples(const std::string& forward) {
  const auto saved = [=](Sample& sample) {
    TensorSpec& output = sample.args.tensor("output");
    if (is_expanded(output.sizes, output.actual_strides())) return false;
    const TensorSpec scores = {.dtype = output.dtype, .sizes = output.sizes, .fill = output.fill};
    output.from = std::make_shared<EarlierCall>(EarlierCall{
        .op = forward,
        .args = {{"self", scores}, {"dim", sample.args.integer("dim")}, {"half_to_float", false}}});
    if (sample.repeat) sample.repeat->args.emplace_back("output");
    return true;
  };
  return thinned(adapted(all_of({rowwise(backward_call, {.input = "grad_output"}), backward_extras}), saved),
                 by_geometry(2));
}

void invalid_backward(Sampler& s) {
  dim_out_of_range(backward_call)(s);
  s.add("output_too_short", backward_call(s.tensor({3, 4}), -1).with({{"output", s.tensor({3, 3})}}));
}

/// A mask in which about a quarter of the elements are true.
TensorSpec mask_of(Shape sizes) {
  return {.dtype = DType::boolean, .sizes = std::move(sizes), .fill = fill::integers(-2, 1)};
}

Arguments masked_call(const TensorSpec& input, int64_t dim) {
  return {{"self", input}, {"mask", mask_of(input.sizes)}, {"dim", dim}, {"mask_type", 2}};
}

void mask_types(Sampler& s) {
  const Arguments scores = masked_call(s.tensor({3, 2, 19, 19}), 3);
  s.layouts("3x2x19x19/mask_type=0", scores.with({{"mask", mask_of({19, 19})}, {"mask_type", 0}}));
  s.layouts("3x2x19x19/mask_type=1", scores.with({{"mask", mask_of({3, 19})}, {"mask_type", 1}}));
  s.add("dim/none/3x2x19x19", scores.with({{"dim", none}}));
  s.add("mask_type/none/3x2x19x19", scores.with({{"mask_type", none}}), Outcome::either);
  Arguments rows = masked_call(s.tensor({3, 67}), -1);
  rows.tensor("mask").fill =
      fill::constant(int64_t{0}).patched({.start = 67, .count = 68, .value = int64_t{1}});
  s.add("masked_row/3x67", rows);
  for (const double hidden : {HUGE_VAL, double{NAN}, 6e4}) {
    rows.tensor("self").fill = fill::normal().patched({.start = 134, .value = hidden});
    s.add(text("under_mask/{}/3x67", hidden), rows);
  }
}

void invalid_masks(Sampler& s) {
  dim_out_of_range(masked_call)(s);
  const Arguments valid = masked_call(s.tensor({3, 4}), -1);
  s.add("mask_not_bool", valid.with({{"mask", s.tensor({3, 4})}}));
  s.add("mask_too_short", valid.with({{"mask", mask_of({3, 3})}}));
}

Arguments masked_backward_call(const TensorSpec& gradient, int64_t dim) {
  return omitting(backward_call(gradient, dim), {"input_dtype"}).with({{"mask", mask_of(gradient.sizes)}});
}

/// The output is zero under the mask, so only a gradient that is not finite shows whether the mask is read.
void nan_under_mask(Sampler& s) {
  const Patch last_column = {.start = 66, .count = 3, .step = 67, .value = NAN};
  Arguments args = masked_backward_call(s.tensor({3, 67}, fill::normal().patched(last_column)), -1);
  Fill& mask = args.tensor("mask").fill;
  mask = mask.patched({.start = 66, .count = 3, .step = 67, .value = int64_t{1}});
  s.add("special_values/nan_under_mask/3x67", args);
}

void masked_backward_samples(Sampler& s) {
  const auto saved = [](Sample& sample) {
    TensorSpec& output = sample.args.tensor("output");
    if (is_expanded(output.sizes, output.actual_strides())) return false;
    const TensorSpec scores = {.dtype = output.dtype, .sizes = output.sizes, .fill = output.fill};
    const Arguments forward = masked_call(scores, sample.args.integer("dim"));
    output.from = std::make_shared<EarlierCall>(EarlierCall{
        .op = "aten::_masked_softmax", .args = forward.with({{"mask", sample.args.tensor("mask")}})});
    return true;
  };
  const Generator rows = rowwise(masked_backward_call, {.input = "grad_output"});
  thinned(small_samples(all_of({rows, nan_under_mask}), saved), by_geometry(5))(s);
}

void invalid_masked_backward(Sampler& s) {
  dim_out_of_range(masked_backward_call)(s);
  const Arguments valid = masked_backward_call(s.tensor({3, 4}), -1);
  s.add("mask_too_short", valid.with({{"mask", mask_of({3, 3})}}));
  s.add("output_too_short", valid.with({{"output", s.tensor({3, 3})}}));
}

std::function<int64_t(const Args&)> masked_terms(const std::string& input) {
  return [=](const Args& args) {
    const Shape& sizes = args.tensor(input).sizes;
    if (args.has("dim")) return along(input, "dim")(args);
    return sizes.empty() ? 1 : sizes.back();
  };
}

const bool registered = register_ops(
    light_forms(),
    {
        {
            .name = "aten::_softmax_backward_data",
            .dtypes = floating_types(),
            .samples = backward_samples("aten::_softmax"),
            .invalid = invalid_backward,
            .reference = reference::softmax_backward,
            .layout = layout::contiguous,
            .accuracy = {.reduces = along("grad_output", "dim")},
            .out = {"aten::_softmax_backward_data.out", {"grad_input"}},
        },
        {
            .name = "aten::_log_softmax_backward_data",
            .dtypes = floating_types(),
            .samples = backward_samples("aten::_log_softmax"),
            .invalid = invalid_backward,
            .reference = reference::log_softmax_backward,
            .layout = layout::contiguous,
            .accuracy = {.reduces = along("grad_output", "dim")},
            .out = {"aten::_log_softmax_backward_data.out"},
        },
        {
            .name = "aten::_masked_softmax",
            .dtypes = floating_types(),
            .samples = thinned(all_of({small_samples(rowwise(masked_call)), mask_types}), by_geometry(3)),
            .invalid = invalid_masks,
            .reference = reference::softmax_under_mask,
            .layout = layout::contiguous,
            .accuracy = {.reduces = masked_terms("self")},
        },
        {
            .name = "aten::_masked_softmax_backward",
            .dtypes = floating_types(),
            .samples = masked_backward_samples,
            .invalid = invalid_masked_backward,
            .reference = reference::masked_softmax_backward,
            .layout = layout::contiguous,
            .accuracy = {.reduces = masked_terms("grad_output"),
                         .rounds_intermediate =
                             "the products of grad_output and output may be stored before they are summed"},
        },
    });

}  // namespace
}  // namespace crossref::inline opinfo::softmax_variants_ops
