// The fused normalizations.
#include <algorithm>

#include "kernels/records/shared.h"
#include "opinfo/samples/normalized.h"

namespace fused::records {
namespace {

using enum Values;

Generator over_last_dimension(const NormCall& call, NormOptions options) {
  options.several_dims = false;
  return all_of(
      {normalized_rows(call, std::move(options)),
       successive_long_rows([call](const TensorSpec& input) { return call(input, {input.sizes.back()}); })});
}

Arguments rms_call(const TensorSpec& input, const Shape& shape) {
  return {{"input", input},
          {"residual", parameter_for(input, input.sizes)},
          {"weight", parameter_for(input, shape)},
          {"eps", 1e-6}};
}

void residual_samples(Sampler& s) {
  const Arguments call = rms_call(s.tensor({4, 40}), {40});
  // The shared samples of `eps` make only the input small.
  eps_samples(s, "4x40/small_residual", call.with({{"residual", s.tensor({4, 40}, fill::normal(0, 1e-3))}}),
              "input");
  s.add("defaults/4x40", {{"input", s.tensor({4, 40}, fill::normal(0, 1e-3))},
                          {"residual", s.tensor({4, 40}, fill::normal(0, 1e-3))},
                          {"weight", s.tensor({40})}});
  s.add("cancelling/4x40", call.with({{"input", s.tensor({4, 40}, fill::normal(100, 1))},
                                      {"residual", s.tensor({4, 40}, fill::normal(-100, 1))}}));
  Arguments same = call;
  same.tensor("residual").view_of = "input";
  s.add("shared_storage/4x40", same);
}

void invalid_rms(Sampler& s) {
  const Arguments valid = rms_call(s.tensor({3, 8}), {8});
  mismatches(s, valid, {"input", "residual", "weight"});
  s.add("residual_broadcasts", valid.with({{"residual", s.tensor({1, 8})}}));
  s.add("scalar", rms_call(s.tensor({}), {1}));
}

Arguments layer_call(const TensorSpec& input, const Shape& shape) {
  return {{"input", input},
          {"weight", parameter_for(input, shape)},
          {"bias", parameter_for(input, shape)},
          {"eps", 1e-5}};
}

void invalid_layer(Sampler& s) {
  const Arguments valid = layer_call(s.tensor({3, 8}), {8});
  mismatches(s, valid, {"input", "weight", "bias"});
  s.add("weight_of_two_dims", valid.with({{"weight", s.tensor({3, 8})}}));
  s.add("scalar", layer_call(s.tensor({}), {1}));
}

/// Makes `mean` and `rstd` those of the forward call on the input as it now is.
void save_statistics(Arguments& args) {
  const Arguments forward = {{"input", args.tensor("input")}, {"eps", 1e-5}};
  for (const auto& [name, output] : {std::pair{"mean", 1}, {"rstd", 2}}) {
    args.tensor(name).from = std::make_shared<EarlierCall>(
        EarlierCall{.op = "fused::layer_norm", .args = forward, .output = output});
  }
}

Arguments backward_call(const TensorSpec& input, const Shape& shape) {
  TensorSpec statistic = {.dtype = DType::float32, .sizes = input.sizes};
  statistic.sizes.back() = 1;
  Arguments args = {{"grad_out", parameter_for(input, input.sizes)},
                    {"input", input},
                    {"mean", statistic},
                    {"rstd", statistic},
                    {"weight", parameter_for(input, shape)}};
  save_statistics(args);
  return args;
}

void backward_samples(Sampler& s) {
  over_last_dimension(backward_call, {.has_eps = false, .by_rows = false})(s);
  s.values("4x131/grad_out", backward_call(s.tensor({4, 131}), {131}), {"grad_out"},
           {positive, small, wide, zeros, constant, large_tail, nan_body, nan_tail, inf_body});
  // The parameters' gradients are sums over the rows.
  s.values("5000x8/grad_out", backward_call(s.tensor({5000, 8}), {8}), {"grad_out"},
           {positive, ties, large_tail});
  for (Sample& sample : s.samples()) save_statistics(sample.args);
}

void invalid_backward(Sampler& s) {
  const TensorSpec statistic = {.sizes = {3, 1}};
  const Arguments valid =
      backward_call(s.tensor({3, 8}), {8}).with({{"mean", statistic}, {"rstd", statistic}});
  mismatches(s, valid, {"input", "grad_out", "weight"});
  for (const char* name : {"mean", "rstd"}) {
    s.add(text("{}_too_short", name), valid.with({{name, TensorSpec{.sizes = {2, 1}}}}));
    s.add(text("{}_not_float32", name), with_dtype(valid, {name}, DType::float16));
  }
}

[[maybe_unused]] const bool has_norms = register_ops({
    {
        .name = "fused::add_rms_norm",
        .dtypes = kernel_types(),
        .samples = all_of({over_last_dimension(rms_call, {.inputs = {"input", "residual"}, .optional = {}}),
                           residual_samples}),
        .invalid = invalid_rms,
        .reference = formula::add_rms_norm,
        .layout = layout::contiguous,
        .accuracy = {.reduces = row_length("input")},
    },
    {
        .name = "fused::layer_norm",
        .dtypes = kernel_types(),
        .samples = over_last_dimension(layer_call,
                                       {.parameters = {"weight", "bias"}, .optional = {"weight", "bias"}}),
        .invalid = invalid_layer,
        .reference = formula::layer_norm,
        .layout = layout::contiguous,
        .accuracy = {.reduces = row_length("input")},
    },
    {
        .name = "fused::layer_norm_backward",
        .dtypes = kernel_types(),
        .samples = backward_samples,
        .invalid = invalid_backward,
        .reference = formula::layer_norm_backward,
        .layout = layout::contiguous,
        // The input's gradient sums along a row, and the parameters' over the rows.
        .accuracy = {.reduces =
                         [](const Args& args) {
                           return std::max(args.tensor("input").sizes.back(), args.tensor("mean").numel());
                         }},
    },
});

}  // namespace
}  // namespace fused::records
