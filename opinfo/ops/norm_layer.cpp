// Layer norm and RMS norm, which normalize over the last dimensions.
#include <algorithm>

#include "opinfo/op_info.h"
#include "opinfo/samples/normalized.h"
#include "reference/norm.h"

namespace crossref::inline opinfo::norm_layer_ops {
namespace {

Arguments rms_call(const TensorSpec& input, const Shape& shape) {
  return {
      {"input", input}, {"normalized_shape", shape}, {"weight", parameter_for(input, shape)}, {"eps", 1e-6}};
}

Arguments layer_call(const TensorSpec& input, const Shape& shape) {
  return rms_call(input, shape).with({{"bias", parameter_for(input, shape)}, {"eps", 1e-5}});
}

const NormOptions affine = {.parameters = {"weight", "bias"}, .optional = {"weight", "bias"}};

void default_eps(Sampler& s) {
  // The mean square is about as large as the default eps, so that a wrong default shows.
  const double deviation = s.dtype() == DType::float64 ? 1e-8 : 3e-4;
  const Arguments call = without(rms_call(s.tensor({4, 40}, fill::normal(0, deviation)), {40}), {"eps"});
  s.add("eps/none/4x40", call);
  s.add("eps/none/4x40/no_weight", without(call, {"weight"}));
}

/// Mixed precision keeps the parameters in float32. Not every device takes that.
Generator float32_parameters(const NormCall& call, const std::vector<std::string>& names) {
  return [=](Sampler& s) {
    if (!is_half(s.dtype())) return;
    for (const Shape& sizes : {Shape{4, 7}, {5, 131}, {300, 64}}) {
      s.add("float32_parameters/" + label(sizes),
            with_dtype(call(s.tensor(sizes), {sizes[1]}), names, DType::float32), Outcome::either);
    }
  };
}

Generator wrong_sizes(const NormCall& call, const std::vector<std::string>& parameters) {
  return [=](Sampler& s) {
    const Arguments valid = call(s.tensor({3, 8}), {8});
    s.add("normalized_shape_differs", valid.with({{"normalized_shape", Shape{4}}}));
    s.add("normalized_shape_too_long", valid.with({{"normalized_shape", Shape{1, 3, 8}}}));
    s.add("normalized_shape_empty", valid.with({{"normalized_shape", Shape{}}}));
    for (const std::string& name : parameters)
      s.add(name + "_too_short", valid.with({{name, s.tensor({7})}}));
  };
}

Value mask(bool input, bool weight, bool bias) { return Value::List{input, weight, bias}; }

Value every_gradient(const Arguments& args) { return mask(true, args.has("weight"), args.has("bias")); }

/// The bias's gradient does not depend on the bias, so a user's op may return it without taking a bias.
Value any_bias(const Arguments& others) {
  return parameter_for(others.tensor(others.has("weight") ? "weight" : "input"),
                       others.integers("normalized_shape"));
}

/// Sets `mean` and `rstd` to what the forward op returns for the current input.
void save_statistics(Arguments& args) {
  const Arguments forward = {{"input", args.tensor("input")},
                             {"normalized_shape", args.integers("normalized_shape")},
                             {"weight", none},
                             {"bias", none},
                             {"eps", 1e-5}};
  for (const auto& [name, output] : {std::pair{"mean", 1}, {"rstd", 2}}) {
    args.tensor(name).from = std::make_shared<EarlierCall>(
        EarlierCall{.op = "aten::native_layer_norm", .args = forward, .output = output});
  }
}

Arguments backward_call(const TensorSpec& input, const Shape& shape) {
  Shape kept = input.sizes;
  std::fill(kept.end() - std::ssize(shape), kept.end(), 1);
  Arguments args = {{"grad_out", parameter_for(input, input.sizes)},
                    {"input", input},
                    {"normalized_shape", shape},
                    {"mean", parameter_for(input, kept)},
                    {"rstd", parameter_for(input, kept)},
                    {"weight", parameter_for(input, shape)},
                    {"bias", parameter_for(input, shape)},
                    {"output_mask", mask(true, true, true)}};
  save_statistics(args);
  return args;
}

void backward_samples(Sampler& s) {
  normalized_rows(backward_call, {.optional = {"weight", "bias"}, .has_eps = false, .by_rows = false})(s);
  float32_parameters(backward_call, {"mean", "rstd", "weight", "bias"})(s);
  using enum Values;
  s.values("4x131/grad_out", backward_call(s.tensor({4, 131}), {131}), {"grad_out"},
           {positive, small, wide, zeros, constant, large_tail, nan_body, nan_tail, inf_body});
  // The parameters' gradients are sums over the rows.
  s.values("3000x8/grad_out", backward_call(s.tensor({3000, 8}), {8}), {"grad_out"}, {positive, large_tail});
  for (int bits = 1; bits < 7; ++bits) {
    s.add(text("output_mask/{:03b}", bits),
          backward_call(s.tensor({5, 40}), {40})
              .with({{"output_mask", mask((bits & 4) != 0, (bits & 2) != 0, (bits & 1) != 0)}}));
  }
  for (Sample& sample : s.samples()) {
    // Correct kernels compute the cube of rstd, which must stay within float32's range.
    if (sample.name.starts_with("huge/") && s.dtype() != DType::float16)
      sample.args.tensor("input").fill = fill::normal(0, 1e9);
    // A GPU's forward op saves its statistics in the accumulator's type.
    if (is_half(s.dtype()) && s.request().device != "cpu")
      sample.args.tensor("mean").dtype = sample.args.tensor("rstd").dtype = DType::float32;
    save_statistics(sample.args);
    if (!sample.name.starts_with("output_mask/")) sample.args.set("output_mask", every_gradient(sample.args));
  }
}

Value last_size(const Arguments& others) {
  const Shape& sizes = others.tensor("input").sizes;
  return sizes.empty() ? sizes : Shape{sizes.back()};
}

Value accumulator_epsilon(const Arguments& others) {
  return others.tensor("input").dtype == DType::float64 ? 0x1p-52 : 0x1p-23;
}

const Implied implied_shape = {"normalized_shape", last_size};

const bool registered = register_ops({
    {
        .name = "aten::rms_norm",
        .dtypes = floating_types(),
        .samples = all_of({normalized_rows(rms_call), default_eps, float32_parameters(rms_call, {"weight"})}),
        .invalid = wrong_sizes(rms_call, {"weight"}),
        .reference = reference::rms_norm,
        // ATen's composite keeps a channels-last format, and its fused kernel does not.
        .layout =
            [](const LayoutQuestion& question) {
              Layout either = layout::memory_format_of({"input"})(question);
              if (either.strides[0] != contiguous_strides(question.sizes))
                either.strides.push_back(contiguous_strides(question.sizes));
              return either;
            },
        .accuracy = {.reduces = reference::normalized_count},
        .implied = {implied_shape},
        .spelt_out = {{"eps", accumulator_epsilon}},
    },
    {
        .name = "aten::layer_norm",
        .dtypes = floating_types(),
        .samples =
            all_of({normalized_rows(layer_call, affine), float32_parameters(layer_call, affine.parameters)}),
        .invalid = wrong_sizes(layer_call, affine.parameters),
        .reference = reference::layer_norm,
        .layout = layout::contiguous,
        .accuracy = {.reduces = reference::normalized_count},
        .implied = {implied_shape},
    },
    {
        .name = "aten::native_layer_norm",
        .dtypes = floating_types(),
        .samples =
            all_of({normalized_rows(layer_call, affine), float32_parameters(layer_call, affine.parameters)}),
        .invalid = wrong_sizes(layer_call, affine.parameters),
        .reference = reference::native_layer_norm,
        .layout = layout::contiguous,
        .accuracy = {.reduces = reference::normalized_count},
        .implied = {implied_shape, {"eps", [](const Arguments&) { return 1e-5; }}},
    },
    {
        .name = "aten::native_layer_norm_backward",
        .dtypes = floating_types(),
        .samples = backward_samples,
        .invalid = wrong_sizes(backward_call, {"weight"}),
        .reference = reference::native_layer_norm_backward,
        .layout = layout::contiguous,
        // The input's gradient sums along a row, and the parameters' over the rows.
        .accuracy = {.reduces =
                         [](const Args& args) {
                           return std::max(reference::normalized_count(args), args.tensor("mean").numel());
                         }},
        .implied = {implied_shape, {"bias", any_bias}, {"output_mask", every_gradient}},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::norm_layer_ops
