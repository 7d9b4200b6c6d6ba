// Activations and other pointwise functions of one tensor.
#include "reference/unary.h"

#include <cmath>

#include "opinfo/op_info.h"
#include "opinfo/pointwise.h"

namespace crossref {
namespace {

void gelu_arguments(Sampler& s) {
  s.add("approximate=none", {{"self", s.tensor({131})}, {"approximate", "none"}});
}

void unknown_approximation(Sampler& s) {
  s.add("approximate=erf", {{"self", s.tensor({5})}, {"approximate", "erf"}});
}

void near_minus_one(Sampler& s) {
  if (!s.floating()) return;
  const double spacing = std::ldexp(1.0, -facts(s.dtype()).precision);
  add_dense_and_strided(s, "near_minus_one",
                        {{"self", s.tensor({131}, fill::ramp(-1 - 4 * spacing, spacing))}});
}

void near_ties(Sampler& s) {
  if (!s.floating()) return;
  const double spacing = std::ldexp(1.0, -facts(s.dtype()).precision);
  // Adding 0.5 to any of these rounds the sum, so floor(x + 0.5) is wrong.
  const double below_half = 0.5 - spacing / 2;
  const double odd = 0.5 / spacing + 1;
  const Fill near = fill::values(
      {below_half, -below_half, odd, -odd, 0.5 + spacing, 1.5 - 2 * spacing, 2.5 + 4 * spacing, -0.5, 0.5});
  add_dense_and_strided(s, "near_ties", {{"self", s.tensor({131}, near)}});
  add_dense_and_strided(s, "last_ties", {{"self", s.tensor({131}, fill::ramp(0.5 / spacing - 60, 0.5))}});
}

/// For sigmoid(x) and x * sigmoid(x).
Choice vanishing_sigmoid() {
  return {.reason = "a sigmoid below the accumulator's normal range may be flushed, or lose its digits",
          .settle = [](const Args& args, const std::vector<Array>& got, Outputs& want) {
            Array& y = want[0].value;
            const double edge = facts(promote(y.dtype, DType::float32)).min_exponent * std::log(2.0);
            for (int64_t i = 0; i < std::ssize(y.real); ++i) {
              const double ratio = got[0].real[i] / y.real[i];
              if (args.tensor("self").at(i) < edge && ratio >= 0 && ratio <= 2) y.real[i] = got[0].real[i];
            }
          }};
}

const LayoutRule like_self = layout::like_operands({"self"});

const bool registered = register_ops({
    {
        .name = "aten::relu",
        .dtypes = numeric_types(),
        .samples = unary(),
        .invalid = wrong_dtype(DType::boolean, {"self"}),
        .reference = reference::relu,
        .layout = like_self,
        .accuracy = {.exact = always},
        .in_place = "aten::relu_",
    },
    {
        .name = "aten::gelu",
        .dtypes = floating_types(),
        .samples = all_of(
            {unary({.variants = {{}, {"approximate=tanh", {{"approximate", "tanh"}}}}}), gelu_arguments}),
        .invalid = all_of({wrong_dtype(DType::int64, {"self"}), unknown_approximation}),
        .reference = reference::gelu,
        .layout = like_self,
    },
    {
        .name = "aten::silu",
        .dtypes = floating_types(),
        .samples = unary(),
        .invalid = wrong_dtype(DType::int64, {"self"}),
        .reference = reference::silu,
        .layout = like_self,
        .accuracy = {.choice = vanishing_sigmoid()},
    },
    {
        .name = "aten::sigmoid",
        .dtypes = real_types(),
        .samples = unary({.converts_integers = true}),
        .reference = reference::sigmoid,
        .layout = like_self,
        .accuracy = {.choice = vanishing_sigmoid()},
        .in_place = "aten::sigmoid_",
    },
    {
        .name = "aten::tanh",
        .dtypes = real_types(),
        .samples = unary({.converts_integers = true}),
        .reference = reference::tanh,
        .layout = like_self,
        .in_place = "aten::tanh_",
    },
    {
        .name = "aten::exp",
        .dtypes = real_types(),
        .samples = unary({.converts_integers = true}),
        .reference = reference::exp,
        .layout = like_self,
        .in_place = "aten::exp_",
    },
    {
        .name = "aten::log1p",
        .dtypes = real_types(),
        .samples = unary({.own = near_minus_one, .converts_integers = true}),
        .reference = reference::log1p,
        .layout = like_self,
        .in_place = "aten::log1p_",
    },
    {
        .name = "aten::round",
        .dtypes = numeric_types(),
        .samples = unary({.own = near_ties}),
        .invalid = wrong_dtype(DType::boolean, {"self"}),
        .reference = reference::round,
        .layout = like_self,
        .accuracy = {.exact = always},
    },
});

}  // namespace
}  // namespace crossref
