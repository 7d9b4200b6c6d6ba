// Powers and other functions of two or three operands.
#include <cmath>

#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"
#include "reference/binary.h"

namespace crossref::inline opinfo::binary_functions_ops {
namespace {

void powers(Sampler& s) {
  const auto add = [&](const char* name, const Fill& base, const Fill& exponent) {
    add_dense_and_strided(s, name,
                          {{"self", s.tensor({131}, base)}, {"exponent", s.tensor({131}, exponent)}});
  };
  if (is_whole(s.dtype())) {
    // The results fill the type, and then wrap.
    add("powers/large", fill::integers(-7, 7), fill::integers(0, int64_t{8} * facts(s.dtype()).bytes));
    return;
  }
  add("powers/positive_base", fill::uniform(0, 4), fill::normal(0, 3));
  add("powers/whole_exponent", fill::normal(), fill::integers(-5, 5));
  if (s.complex()) return;
  add("powers/near_one", fill::uniform(0.98, 1.02), fill::integers(-400, 400));
  // Kernels may assume that a large exponent is even, but some beyond the range of int32 are odd.
  add("powers/minus_one", fill::constant(-1.0),
      fill::values({255.0, 256.0, 0x1p24 - 1, 0x1p32 + 1, 0x1p53 - 1}));
}

/// Kernels have a special path for each of these simple exponents.
void exponents(Sampler& s) {
  for (const double exponent : {0.5, -0.5, 1.0, 2.0, -2.0, 3.0, 4.0}) {
    if (is_whole(s.dtype()) && exponent != 0.5 && exponent != 2) continue;
    add_listed(s, text("exponent/{:.1f}", exponent), "self", assorted_values(s.dtype()),
               {{"exponent", exponent}});
    if (!s.floating() || exponent == 1 || exponent == 4) continue;
    const DTypeFacts& type = facts(s.dtype());
    s.add(text("exponent/{:.1f}/binades", exponent),
          {{"self", s.tensor({515}, fill::exponents(type.min_exponent, std::ilogb(type.max) - 1))},
           {"exponent", exponent}});
  }
  for (const int exponent : {1, 2, 13}) {
    add_listed(s, text("exponent/{}", exponent), "self", assorted_values(s.dtype()),
               {{"exponent", exponent}});
  }
}

void bases(Sampler& s) {
  for (const int base : {1, 2, 10})
    add_listed(s, text("base/{}", base), "exponent", assorted_values(s.dtype()), {{"self", base}});
  // The frequencies of a rotary embedding.
  if (s.floating())
    s.add("base/10000", {{"self", 10000.0}, {"exponent", s.tensor({64}, fill::ramp(0, 1.0 / 64))}});
}

void positive_logarithms(Sampler& s) {
  if (!s.floating()) return;
  add_dense_and_strided(s, "near_one",
                        {{"self", s.tensor({131})}, {"other", s.tensor({131}, fill::uniform(0.9, 1.1))}});
}

/// Samples for addcmul and addcdiv, with several values of their scale factor, `value`.
Generator scaled_terms(const reference::OperandNames& names) {
  const auto own = [=](Sampler& s) {
    const auto add = [&](const char* name, const Value& value, const Fill& fill) {
      Arguments args = {{"value", value}};
      for (const std::string& tensor : names) args.set(tensor, s.tensor({131}, fill));
      add_dense_and_strided(s, name, args);
    };
    add("value/3", 3, ordinary(s.dtype()));
    add("value/0", 0, ordinary(s.dtype()));
    if (is_whole(s.dtype())) return;
    add("value/-0.3", -0.3, fill::normal());
    // As in Adam: an intermediate result leaves the range of float16, but the final result does not.
    add("value/small", 0x1p-10, fill::uniform(300, 2000));
    add("value/small,small_operands", 0x1p-10, fill::uniform(1e-4, 1e-3));
  };
  return elementwise({.tensors = names, .own = own, .extremes = false});
}

void weights(Sampler& s) {
  for (const double weight : {0.0, 1.0, 0.5, 0.001, 0.999, -1.5, 2.25}) {
    add_dense_and_strided(s, text("weight/{}", weight),
                          {{"self", s.tensor({131})}, {"end", s.tensor({131})}, {"weight", weight}});
  }
}

/// Interpolating from the far endpoint loses a small weight, so a kernel must choose the endpoint for each
/// element separately.
void mixed_weights(Sampler& s) {
  add_dense_and_strided(s, "weight/small_and_large",
                        {{"self", s.tensor({259}, fill::normal(0, 0x1p-10))},
                         {"end", s.tensor({259})},
                         {"weight", s.tensor({259}, fill::choice({0x1p-12, -0x1p-12, 1.0}))}});
}

const reference::OperandNames base_and_exponent = {"self", "exponent"};
const reference::OperandNames self_and_term = {"self", "tensor1", "tensor2"};
const reference::OperandNames ends_and_weight = {"self", "end", "weight"};

const bool registered = register_ops(
    elementwise_forms(),
    {
        promoting({.name = "aten::pow.Tensor_Tensor",
                   .dtypes = with_complex(numeric_types()),
                   .samples = elementwise({.tensors = base_and_exponent, .own = powers}),
                   .invalid = last_does_not_broadcast(base_and_exponent),
                   .reference = reference::power,
                   .in_place = "aten::pow_.Tensor",
                   .out = {"aten::pow.Tensor_Tensor_out"}},
                  {.operands = base_and_exponent}),
        promoting({.name = "aten::pow.Tensor_Scalar",
                   .dtypes = all_types(),
                   .samples = with_number("self", "exponent", {{}}, exponents),
                   .invalid = wrong_dtype(DType::int64, {"self"}, {{"exponent", -2}}),
                   .reference = reference::power,
                   .in_place = "aten::pow_.Scalar",
                   .out = {"aten::pow.Tensor_Scalar_out"}},
                  {.operands = base_and_exponent}),
        promoting({.name = "aten::pow.Scalar",
                   .dtypes = with_complex(numeric_types()),
                   .samples = with_number("exponent", "self", {{}}, bases),
                   .reference = reference::power,
                   .layout = layout::contiguous,
                   .out = {"aten::pow.Scalar_out"}},
                  {.operands = base_and_exponent}),
        promoting({.name = "aten::atan2",
                   .dtypes = real_types(),
                   .samples = elementwise(),
                   .invalid = sizes_do_not_broadcast(),
                   .reference = reference::arctangent2,
                   .in_place = "aten::atan2_",
                   .out = {"aten::atan2.out"}},
                  {.converts_integers = true}),
        promoting({.name = "aten::hypot",
                   .dtypes = floating_types(),
                   .samples = elementwise(),
                   .invalid = sizes_do_not_broadcast(),
                   .reference = reference::hypotenuse,
                   .in_place = "aten::hypot_",
                   .out = {"aten::hypot.out"}}),
        promoting({.name = "aten::copysign.Tensor",
                   .dtypes = real_types(),
                   .samples = elementwise({.extremes = false}),
                   .invalid = sizes_do_not_broadcast(),
                   .reference = reference::copy_sign,
                   .accuracy = {.exact = always},
                   .in_place = "aten::copysign_.Tensor",
                   .out = {"aten::copysign.out"}},
                  {.converts_integers = true}),
        promoting({.name = "aten::logaddexp",
                   .dtypes = floating_types(),
                   .samples = elementwise(),
                   .invalid = sizes_do_not_broadcast(),
                   .reference = reference::logaddexp,
                   .out = {"aten::logaddexp.out"}}),
        promoting({.name = "aten::logaddexp2",
                   .dtypes = floating_types(),
                   .samples = elementwise(),
                   .invalid = sizes_do_not_broadcast(),
                   .reference = reference::logaddexp2}),
        promoting({.name = "aten::xlogy.Tensor",
                   .dtypes = real_types(),
                   .samples = elementwise({.own = positive_logarithms}),
                   .invalid = sizes_do_not_broadcast(),
                   .reference = reference::xlogy,
                   .in_place = "aten::xlogy_.Tensor",
                   .out = {"aten::xlogy.OutTensor"}},
                  {.converts_integers = true}),
        promoting({.name = "aten::addcmul",
                   .dtypes = with_complex(numeric_types()),
                   .samples = scaled_terms(self_and_term),
                   .invalid = last_does_not_broadcast(self_and_term),
                   .reference = reference::addcmul,
                   .in_place = "aten::addcmul_",
                   .out = {"aten::addcmul.out"}},
                  {.operands = self_and_term}),
        promoting({.name = "aten::addcdiv",
                   .dtypes = with_complex(floating_types()),
                   .samples = scaled_terms(self_and_term),
                   .invalid = all_of(
                       {last_does_not_broadcast(self_and_term), wrong_dtype(DType::int64, self_and_term)}),
                   .reference = reference::addcdiv,
                   .in_place = "aten::addcdiv_",
                   .out = {"aten::addcdiv.out"}},
                  {.operands = self_and_term}),
        promoting({.name = "aten::lerp.Scalar",
                   .dtypes = with_complex(floating_types()),
                   .samples = elementwise({.tensors = {"self", "end"},
                                           .variants = {{"", {{"weight", 0.25}}}},
                                           .own = weights,
                                           .promotes = false}),
                   .invalid = last_does_not_broadcast({"self", "end"}, {{"weight", 0.25}}),
                   .reference = reference::lerp,
                   .in_place = "aten::lerp_.Scalar",
                   .out = {"aten::lerp.Scalar_out"}},
                  {.operands = ends_and_weight}),
        promoting(
            {.name = "aten::lerp.Tensor",
             .dtypes = with_complex(floating_types()),
             .samples = elementwise(
                 {.tensors = ends_and_weight, .own = mixed_weights, .promotes = false, .extremes = false}),
             .invalid = last_does_not_broadcast(ends_and_weight),
             .reference = reference::lerp,
             .in_place = "aten::lerp_.Tensor",
             .out = {"aten::lerp.Tensor_out"}},
            {.operands = ends_and_weight}),
    });

}  // namespace
}  // namespace crossref::inline opinfo::binary_functions_ops
