// The records of activation functions.
#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"
#include "reference/unary.h"

namespace crossref::inline opinfo::activation_ops {
namespace {

void gelu_arguments(Sampler& s) {
  s.add("approximate=none", {{"self", s.tensor({131})}, {"approximate", "none"}});
}

void unknown_approximation(Sampler& s) {
  s.add("approximate=erf", {{"self", s.tensor({5})}, {"approximate", "erf"}});
}

/// A random scalar that the dtype holds exactly: a multiple of 1/8, or an integer for an integer dtype.
Value moderate(const Sampler& s, Random& random, int64_t low, int64_t high) {
  if (s.floating()) return 0.125 * random.between(8 * low, 8 * high);
  return random.between(std::max(low, facts(s.dtype()).lowest), high);
}

/// Runs the same mixture of ordinary and special values with each set of arguments.
Generator with_each(std::vector<Variant> variants) {
  return [variants = std::move(variants)](Sampler& s) {
    if (!s.floating()) return;
    const Fill values = fill::integers(-50, 50, 0.1)
                            .patched({.start = 2, .count = 2, .step = 128, .value = NAN})
                            .patched({.start = 1, .count = 2, .step = 128, .value = HUGE_VAL})
                            .patched({.start = 0, .count = 2, .step = 128, .value = -HUGE_VAL});
    for (const auto& [name, args] : variants)
      add_dense_and_strided(s, name, args.with({{"self", s.tensor({131}, values)}}));
  };
}

Arguments elu_arguments(const Sampler& s, Random& random) {
  return {{"alpha", moderate(s, random, -2, 3)},
          {"scale", moderate(s, random, -2, 3)},
          {"input_scale", moderate(s, random, -1, 2)}};
}

/// With a negative scale, the result's sign differs from the input's. The backward pass of the in-place form,
/// which sees only the result, has to allow for that.
void negative_scales(Sampler& s) {
  for (const char* scale : {"scale", "input_scale"})
    s.layouts(text("{}=-1", scale), {{"self", s.tensor({67})}, {scale, -1}});
}

Arguments softplus_arguments(const Sampler& s, Random& random) {
  return {{"beta", random.pick({-0.25, 0.25, 0.3}) * random.between(1, 12)},
          {"threshold", moderate(s, random, -1, 6)}};
}

void high_threshold(Sampler& s) {
  // exp() overflows below the threshold, though the result does not.
  s.add("threshold=1000", {{"self", s.tensor({131}, fill::uniform(0, 1200))}, {"threshold", 1000}});
}

Arguments hardtanh_arguments(const Sampler& s, Random& random) {
  return {{"min_val", moderate(s, random, -4, 1)}, {"max_val", moderate(s, random, 1, 6)}};
}

void hardtanh_samples(Sampler& s) {
  const Variant relu6 = {"relu6", {{"min_val", 0}, {"max_val", 6}}};
  // An unsigned type cannot hold the default lower bound.
  brief_unary({.variants = s.dtype() == DType::uint8 ? std::vector{relu6} : std::vector{{}, relu6},
               .own = near_points({-1, 1}),
               .converts_integers = true})(s);
  if (s.floating()) return;
  s.add("fractional_bounds", {{"self", s.tensor({131})}, {"min_val", 1.5}, {"max_val", 6.5}});
  const int64_t middle = facts(s.dtype()).highest / 2;
  s.add("large_bounds", {{"self", s.tensor({131}, fill::integers(middle, middle + 9))},
                         {"min_val", middle + 2},
                         {"max_val", middle + 6}});
}

void hardtanh_invalid(Sampler& s) { wrong_dtype(DType::boolean, {"self"})(s); }

Arguments threshold_arguments(const Sampler& s, Random& random) {
  return {{"threshold", moderate(s, random, -3, 3)}, {"value", moderate(s, random, -9, 9)}};
}

void integer_thresholds(Sampler& s) {
  if (s.floating()) return;
  const int64_t middle = facts(s.dtype()).highest / 2;
  s.add("large_threshold", {{"self", s.tensor({131}, fill::integers(middle, middle + 9))},
                            {"threshold", middle + 4},
                            {"value", middle - 1}});
  // Converting the threshold to the dtype moves it past some elements.
  const Value threshold = s.dtype() == DType::uint8 ? Value(-1) : Value(-1.5);
  s.add("threshold_outside_dtype", {{"self", s.tensor({131})}, {"threshold", threshold}, {"value", 7}});
}

Arguments lambd(const Sampler& s, Random& random) { return {{"lambd", moderate(s, random, 0, 4)}}; }

void glu_samples(Sampler& s) {
  const auto call = [&](const Shape& sizes, int64_t dim) {
    return Arguments{{"self", s.tensor(sizes)}, {"dim", dim}};
  };
  s.add("empty/0x4", call({0, 4}, 1));
  s.add("empty/3x0", call({3, 0}, 1));
  for (const int64_t half : {1, 7, 16, 33, 64, 129, 33001})
    s.add(text("size/{}", 2 * half), {{"self", s.tensor({2 * half})}});
  s.layouts("6x74", call({6, 74}, -1));
  s.layouts("6x37,dim=0", call({6, 37}, 0));
  s.layouts("2x38x1x3,dim=1", call({2, 38, 1, 3}, 1));
  s.values("262", call({262}, 0), {"self"});
  add_dense_and_strided(s, "range/saturation", {{"self", s.tensor({1030}, fill::uniform(-120, 120))}});
  s.mixes(8, {"self"}, [&](Random& random) {
    Shape sizes(random.between(1, 4));
    for (int64_t& size : sizes) size = random.between(1, 5);
    const int64_t dim = random.between(0, std::ssize(sizes) - 1);
    sizes[dim] = 2 * random.between(1, 40);
    return call(sizes, random.coin() ? dim : dim - std::ssize(sizes));
  });
}

void glu_invalid(Sampler& s) {
  s.add("odd_size", {{"self", s.tensor({4, 5})}});
  s.add("scalar", {{"self", s.tensor({})}});
  s.add("dim_out_of_range", {{"self", s.tensor({4, 6})}, {"dim", 2}});
}

void glu_backward_samples(Sampler& s) {
  const auto call = [&](const Shape& result, int64_t dim) {
    Shape sizes = result;
    sizes[reference::wrap_dim(dim, std::ssize(sizes))] *= 2;
    return Arguments{{"grad_output", s.tensor(result)}, {"self", s.tensor(sizes)}, {"dim", dim}};
  };
  s.add("empty/0x4", call({0, 2}, 1));
  s.add("empty/3x0", call({3, 0}, 1));
  for (const int64_t half : {1, 16, 129, 33001}) s.add(text("size/{}", 2 * half), call({half}, 0));
  s.layouts("6x74", call({6, 37}, -1));
  s.layouts("2x38x2x3,dim=1", call({2, 19, 2, 3}, 1));
  s.values("262", call({131}, 0), {"grad_output", "self"});
  add_dense_and_strided(s, "range/saturation",
                        call({515}, 0).with({{"self", s.tensor({1030}, fill::uniform(-120, 120))}}));
  s.mixes(4, {"grad_output", "self"}, [&](Random& random) {
    const Shape result = {random.between(1, 5), random.between(1, 5), random.between(1, 40)};
    return call(result, random.between(-3, 2));
  });
}

void glu_backward_invalid(Sampler& s) {
  s.add("odd_size", {{"grad_output", s.tensor({4, 2})}, {"self", s.tensor({4, 5})}, {"dim", 1}});
  s.add("dim_out_of_range", {{"grad_output", s.tensor({4, 3})}, {"self", s.tensor({4, 6})}, {"dim", 2}});
}

/// The layout of a pointwise op on one half of `self`.
Layout glu_layout(const LayoutQuestion& question) {
  const Args half = {
      {"self", Array{.sizes = question.sizes, .strides = question.args.tensor("self").strides}}};
  return layout::like_operands({"self"})({half, 0, question.sizes, question.device});
}

Layout log_sigmoid_layout(const LayoutQuestion& question) {
  return question.device == "cpu" ? layout::contiguous(question) : layout::like_operands({"self"})(question);
}

/// An activation that takes only the floating types.
OpInfo activation(const OpNames& names, Formula formula, Generator samples, Accuracy accuracy = {}) {
  return {.name = names.op,
          .dtypes = floating_types(),
          .samples = std::move(samples),
          .invalid = wrong_dtype(DType::int64, {"self"}),
          .reference = std::move(formula),
          .layout = layout::like_operands({"self"}),
          .accuracy = std::move(accuracy),
          .in_place = names.in_place,
          .out = {names.out}};
}

const Generator around_knees = brief_unary({.own = near_points({-3, 3})}, fill::normal(0, 2));
const Generator shrinking =
    all_of({brief_unary({.own = near_points({-0.5, 0.5})}),
            with_each({{"lambd=0", {{"lambd", 0}}}, {"lambd=0.3", {{"lambd", 0.3}}}}), scalar_mixes(lambd)});

const bool relu_registered =
    register_ops(common_unary_forms(), {
                                           {
                                               .name = "aten::relu",
                                               .dtypes = numeric_types(),
                                               .samples = unary(),
                                               .invalid = wrong_dtype(DType::boolean, {"self"}),
                                               .reference = reference::relu,
                                               .layout = layout::like_operands({"self"}),
                                               .accuracy = {.exact = always},
                                               .in_place = "aten::relu_",
                                               .out = {"aten::relu.out"},
                                           },
                                       });

const bool registered = register_ops(
    unary_forms(),
    {
        {
            .name = "aten::gelu",
            .dtypes = floating_types(),
            .samples = all_of(
                {unary({.variants = {{}, {"approximate=tanh", {{"approximate", "tanh"}}}}}), gelu_arguments}),
            .invalid = all_of({wrong_dtype(DType::int64, {"self"}), unknown_approximation}),
            .reference = reference::gelu,
            .layout = layout::like_operands({"self"}),
            .in_place = "aten::gelu_",
            .out = {"aten::gelu.out"},
        },
        {
            .name = "aten::silu",
            .dtypes = with_complex(floating_types()),
            .samples = unary(),
            .invalid = wrong_dtype(DType::int64, {"self"}),
            .reference = reference::silu,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.tolerances = {vanishing_sigmoid()}},
            .in_place = "aten::silu_",
            .out = {"aten::silu.out"},
        },
        activation({"aten::mish", "aten::mish_", "aten::mish.out"}, reference::mish, brief_unary(),
                   {.tolerances = {vanishing_sigmoid()}}),
        activation({"aten::hardsigmoid", "aten::hardsigmoid_", "aten::hardsigmoid.out"},
                   reference::hardsigmoid, around_knees),
        activation({"aten::hardswish", "aten::hardswish_", "aten::hardswish.out"}, reference::hardswish,
                   around_knees),
        activation(
            {"aten::elu", "aten::elu_", "aten::elu.out"}, reference::elu,
            all_of({brief_unary(),
                    with_each({{"selu", {{"alpha", 1.6732632423543772}, {"scale", 1.0507009873554805}}},
                               {"celu", {{"alpha", 3}, {"input_scale", 1.0 / 3}}}}),
                    negative_scales, scalar_mixes(elu_arguments)})),
        activation({"aten::leaky_relu", "aten::leaky_relu_", "aten::leaky_relu.out"}, reference::leaky_relu,
                   all_of({brief_unary(),
                           // Computing max(x, slope * x) is right only for slopes up to 1.
                           with_each({{"slope=3", {{"negative_slope", 3}}},
                                      {"slope=-0.2", {{"negative_slope", -0.2}}}}),
                           scalar_mixes([](const Sampler& s, Random& random) {
                             return Arguments{{"negative_slope", moderate(s, random, -2, 2)}};
                           })})),
        {
            .name = "aten::hardtanh",
            .dtypes = numeric_types(),
            .samples =
                all_of({hardtanh_samples,
                        with_each({{"inexact_bounds", {{"min_val", -0.3}, {"max_val", 0.7}}},
                                   {"infinite_bounds", {{"min_val", -HUGE_VAL}, {"max_val", HUGE_VAL}}}}),
                        scalar_mixes(hardtanh_arguments)}),
            .invalid = hardtanh_invalid,
            .reference = reference::hardtanh,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always},
            .in_place = "aten::hardtanh_",
            .out = {"aten::hardtanh.out"},
        },
        activation({"aten::softplus", "", "aten::softplus.out"}, reference::softplus,
                   all_of({brief_unary({.own = near_points({20})}),
                           with_each({{"beta=2,threshold=1", {{"beta", 2}, {"threshold", 1}}},
                                      {"beta=-1", {{"beta", -1}}}}),
                           high_threshold, scalar_mixes(softplus_arguments)})),
        activation({"aten::hardshrink", "", "aten::hardshrink.out"}, reference::hardshrink, shrinking,
                   {.exact = always}),
        {
            .name = "aten::softshrink",
            .dtypes = floating_types(),
            .samples = shrinking,
            .invalid = [](Sampler& s) { s.add("lambd=-1", {{"self", s.tensor({5})}, {"lambd", -1}}); },
            .reference = reference::softshrink,
            .layout = layout::like_operands({"self"}),
            .out = {"aten::softshrink.out"},
        },
    });

bool every_dtype(DType /*dtype*/) { return true; }

const bool threshold_registered = register_ops(
    idempotent_unary_forms(every_dtype),
    {
        {
            .name = "aten::threshold",
            .dtypes = numeric_types(),
            .samples = all_of({brief_unary({.variants = {{"", {{"threshold", 1}, {"value", 20}}}},
                                            .own = near_points({1})}),
                               with_each({{"threshold=0.3", {{"threshold", 0.3}, {"value", -0.1}}},
                                          {"threshold=inf", {{"threshold", HUGE_VAL}, {"value", 2}}},
                                          {"value=-inf", {{"threshold", 0}, {"value", -HUGE_VAL}}}}),
                               integer_thresholds, scalar_mixes(threshold_arguments)}),
            .invalid = wrong_dtype(DType::boolean, {"self"}, {{"threshold", 0}, {"value", 1}}),
            .reference = reference::threshold,
            .layout = layout::like_operands({"self"}),
            .accuracy = {.exact = always},
            .in_place = "aten::threshold_",
            .out = {"aten::threshold.out"},
        },
    });

const bool others_registered = register_ops({
    {
        .name = "aten::log_sigmoid_forward",
        .dtypes = floating_types(),
        .samples = brief_unary(),
        .invalid = wrong_dtype(DType::int64, {"self"}),
        .reference = reference::log_sigmoid_forward,
        .layout = log_sigmoid_layout,
        .out = {"aten::log_sigmoid_forward.output", {"output", "buffer"}},
    },
    {
        .name = "aten::glu",
        .dtypes = floating_types(),
        .samples = glu_samples,
        .invalid = glu_invalid,
        .reference = reference::glu,
        .layout = glu_layout,
        .out = {"aten::glu.out"},
    },
    {
        .name = "aten::glu_backward",
        .dtypes = floating_types(),
        .samples = glu_backward_samples,
        .invalid = glu_backward_invalid,
        .reference = reference::glu_backward,
        .layout = layout::contiguous,
        .accuracy = {.rounds_intermediate = "the sigmoid may be stored, as an unfused glu stores it"},
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::activation_ops
