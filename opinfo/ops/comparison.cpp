// Comparisons, logical and bitwise ops, maximum, minimum and clamp.
#include "reference/comparison.h"

#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/pointwise_rules.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::comparison_ops {
namespace {

using reference::LogicalOp;
using reference::Relation;

std::vector<DType> integer_types() {
  return {DType::int32, DType::int64, DType::int16, DType::int8, DType::uint8};
}

/// Values that differ by one unit in the last place. Complex values may differ in only one part.
void neighbours(Sampler& s) {
  if (is_whole(s.dtype())) return;
  const double step = std::ldexp(1.0, 1 - facts(s.dtype()).precision);
  const TensorSpec near_one = s.tensor({131}, fill::choice({1.0, 1 + step}));
  add_dense_and_strided(s, "neighbours", {{"self", near_one}, {"other", near_one}});
}

void any_bits(Sampler& s) {
  // These values are true even though they have no bits in common, or their product underflows.
  const Fill fill = is_whole(s.dtype())
                        ? fill::choice({0.0, 1.0, 2.0, 64.0, 256.0, 0x1p32})
                        : fill::choice({0.0, 0.25, std::ldexp(1.0, facts(s.dtype()).min_exponent)});
  s.add("truths", {{"self", s.tensor({131}, fill)}, {"other", s.tensor({131}, fill)}});
}

void shift_counts(Sampler& s) {
  const int64_t width = int64_t{8} * facts(s.dtype()).bytes;
  const TensorSpec any = s.tensor({259}, fill::integers(facts(s.dtype()).lowest, facts(s.dtype()).highest));
  add_dense_and_strided(s, "counts/within",
                        {{"self", any}, {"other", s.tensor({259}, fill::integers(0, width - 1))}});
  add_dense_and_strided(s, "counts/past",
                        {{"self", any}, {"other", s.tensor({259}, fill::integers(width - 1, width + 2))}});
}

OpInfo comparison(const OpNames& names, Relation relation, Generator samples, Generator invalid) {
  return promoting({.name = names.op,
                    .dtypes = relation <= Relation::ne ? all_types() : real_types(),
                    .samples = std::move(samples),
                    .invalid = std::move(invalid),
                    .reference = reference::comparison(relation),
                    .accuracy = {.exact = always},
                    .in_place = names.in_place,
                    .out = {names.out}});
}

OpInfo with_tensor(const OpNames& names, Relation relation) {
  return comparison(names, relation, elementwise({.own = neighbours}), sizes_do_not_broadcast());
}

OpInfo with_scalar(const OpNames& names, Relation relation) {
  // Ordinary values lie on both sides of 1.
  return comparison(names, relation, with_number("self", "other", {{"", {{"other", 1}}}}), {});
}

std::vector<DType> integer_and_bool_types() {
  std::vector<DType> types = integer_types();
  types.push_back(DType::boolean);
  return types;
}

void floating_number(Sampler& s) { s.add("floating_number", {{"self", s.tensor({5})}, {"other", 2.0}}); }

OpInfo logical(const OpNames& names, LogicalOp connective) {
  return promoting({.name = names.op,
                    .dtypes = all_types(),
                    .samples = elementwise({.own = any_bits, .extremes = false}),
                    .invalid = sizes_do_not_broadcast(),
                    .reference = reference::logical(connective),
                    .accuracy = {.exact = always},
                    .in_place = names.in_place,
                    .out = {names.out}});
}

OpInfo bitwise(const OpNames& names, LogicalOp connective) {
  return promoting({.name = names.op,
                    .dtypes = integer_and_bool_types(),
                    .samples = elementwise(),
                    .invalid = sizes_do_not_broadcast(),
                    .reference = reference::bitwise(connective),
                    .in_place = names.in_place,
                    .out = {names.out}});
}

OpInfo bitwise_scalar(const OpNames& names, LogicalOp connective) {
  return promoting({.name = names.op,
                    .dtypes = integer_and_bool_types(),
                    .samples = with_number(),
                    .invalid = floating_number,
                    .reference = reference::bitwise(connective),
                    .in_place = names.in_place,
                    .out = {names.out}});
}

OpInfo shift(const OpNames& names, const Formula& formula) {
  return promoting({.name = names.op,
                    .dtypes = integer_types(),
                    .samples = elementwise({.own = shift_counts}),
                    .invalid = sizes_do_not_broadcast(),
                    .reference = formula,
                    .in_place = names.in_place,
                    .out = {names.out}});
}

OpInfo shift_by_scalar(const std::string& name, const Formula& formula) {
  return promoting({.name = name, .dtypes = integer_types(), .samples = with_number(), .reference = formula});
}

OpInfo extremum(const OpNames& names, const Formula& formula) {
  return promoting({.name = names.op,
                    .dtypes = real_types(),
                    .samples = elementwise({.own = neighbours, .extremes = false}),
                    .invalid = sizes_do_not_broadcast(),
                    .reference = formula,
                    .accuracy = {.exact = always},
                    .in_place = names.in_place,
                    .out = {names.out}});
}

void number_bounds(Sampler& s) {
  const auto add = [&](std::string_view name, const Value& min, const Value& max) {
    add_listed(s, text("bounds/{}", name), "self", assorted_values(s.dtype()), {{"min", min}, {"max", max}});
  };
  add("min", 1, none);
  add("max", none, 1);
  add("equal", 2, 2);
  add("crossed", 3, 1);
  add("fractions", -0.7, 2.1);
  add("whole_and_fraction", 0, 2.5);
  add("infinite", -HUGE_VAL, HUGE_VAL);
  add("nan_min", std::nan(""), 1);
  add("nan_max", 0, std::nan(""));
  add("only_nan_min", std::nan(""), none);
  add("only_nan_max", none, std::nan(""));
  if (s.floating()) return;
  const DTypeFacts& type = facts(s.dtype());
  add("extremes", type.lowest + 1, type.highest - 1);
  if (s.dtype() == DType::int64) return;
  add("below_range", type.lowest - 2, 5);
  add("above_range", 1, type.highest + 2);
}

void tensor_bounds(Sampler& s) {
  elementwise({.tensors = {"self", "min", "max"}, .extremes = false})(s);
  for (const char* bound : {"min", "max"}) {
    small_samples(elementwise({.tensors = {"self", bound}, .variants = {{text("only_{}", bound), {}}}}),
                  [](const Sample& sample) {
                    return sample.name.starts_with("special_values/all") ||
                           sample.name.starts_with("broadcast/") ||
                           sample.name.find(":sliced") != std::string::npos;
                  })(s);
  }
}

void no_bounds(Sampler& s) { s.add("no_bounds", {{"self", s.tensor({5})}}); }

void clamp_samples(Sampler& s) {
  const Arguments bounds =
      s.floating() ? Arguments{{"min", -0.5}, {"max", 0.75}} : Arguments{{"min", 1}, {"max", 6}};
  elementwise({.tensors = {"self"}, .variants = {{"", bounds}}, .own = number_bounds, .extremes = false})(s);
}

const reference::OperandNames self_and_bounds = {"self", "min", "max"};

OpInfo clamp(const OpNames& names, Generator samples, Generator invalid = {}) {
  return promoting({.name = names.op,
                    .dtypes = numeric_types(),
                    .samples = std::move(samples),
                    .invalid = std::move(invalid),
                    .reference = reference::clamp,
                    .accuracy = {.exact = always},
                    .in_place = names.in_place,
                    .out = {names.out}},
                   {.operands = self_and_bounds});
}

const bool registered = register_ops(
    elementwise_forms(),
    {
        with_tensor({"aten::eq.Tensor", "aten::eq_.Tensor", "aten::eq.Tensor_out"}, Relation::eq),
        with_scalar({"aten::eq.Scalar", "", "aten::eq.Scalar_out"}, Relation::eq),
        with_tensor({"aten::ne.Tensor", "aten::ne_.Tensor", "aten::ne.Tensor_out"}, Relation::ne),
        with_scalar({"aten::ne.Scalar", "", "aten::ne.Scalar_out"}, Relation::ne),
        with_tensor({"aten::lt.Tensor", "aten::lt_.Tensor", "aten::lt.Tensor_out"}, Relation::lt),
        with_scalar({"aten::lt.Scalar", "", "aten::lt.Scalar_out"}, Relation::lt),
        with_tensor({"aten::le.Tensor", "aten::le_.Tensor", "aten::le.Tensor_out"}, Relation::le),
        with_scalar({"aten::le.Scalar", "", "aten::le.Scalar_out"}, Relation::le),
        with_tensor({"aten::gt.Tensor", "aten::gt_.Tensor", "aten::gt.Tensor_out"}, Relation::gt),
        with_scalar({"aten::gt.Scalar", "", "aten::gt.Scalar_out"}, Relation::gt),
        with_tensor({"aten::ge.Tensor", "aten::ge_.Tensor", "aten::ge.Tensor_out"}, Relation::ge),
        with_scalar({"aten::ge.Scalar", "", "aten::ge.Scalar_out"}, Relation::ge),
        logical({"aten::logical_and", "aten::logical_and_", "aten::logical_and.out"}, LogicalOp::both),
        bitwise({"aten::bitwise_and.Tensor", "aten::bitwise_and_.Tensor", "aten::bitwise_and.Tensor_out"},
                LogicalOp::both),
        bitwise_scalar({"aten::bitwise_and.Scalar", "aten::bitwise_and_.Scalar"}, LogicalOp::both),
        logical({"aten::logical_or", "aten::logical_or_", "aten::logical_or.out"}, LogicalOp::either),
        bitwise({"aten::bitwise_or.Tensor", "aten::bitwise_or_.Tensor", "aten::bitwise_or.Tensor_out"},
                LogicalOp::either),
        bitwise_scalar({"aten::bitwise_or.Scalar", "aten::bitwise_or_.Scalar"}, LogicalOp::either),
        logical({"aten::logical_xor", "aten::logical_xor_", "aten::logical_xor.out"}, LogicalOp::one),
        bitwise({"aten::bitwise_xor.Tensor", "aten::bitwise_xor_.Tensor", "aten::bitwise_xor.Tensor_out"},
                LogicalOp::one),
        bitwise_scalar({"aten::bitwise_xor.Scalar", "aten::bitwise_xor_.Scalar"}, LogicalOp::one),
        shift({"aten::bitwise_left_shift.Tensor", "aten::bitwise_left_shift_.Tensor",
               "aten::bitwise_left_shift.Tensor_out"},
              reference::shift_left),
        shift_by_scalar("aten::bitwise_left_shift.Tensor_Scalar", reference::shift_left),
        shift({"aten::bitwise_right_shift.Tensor", "aten::bitwise_right_shift_.Tensor",
               "aten::bitwise_right_shift.Tensor_out"},
              reference::shift_right),
        shift_by_scalar("aten::bitwise_right_shift.Tensor_Scalar", reference::shift_right),
        extremum({"aten::maximum", "", "aten::maximum.out"}, reference::maximum),
        extremum({"aten::minimum", "", "aten::minimum.out"}, reference::minimum),
        extremum({"aten::fmax", "", "aten::fmax.out"}, reference::maximum_number),
        extremum({"aten::fmin", "", "aten::fmin.out"}, reference::minimum_number),
        clamp({"aten::clamp", "aten::clamp_", "aten::clamp.out"}, clamp_samples, no_bounds),
        clamp({"aten::clamp.Tensor", "aten::clamp_.Tensor", "aten::clamp.Tensor_out"}, tensor_bounds,
              all_of({no_bounds, last_does_not_broadcast(self_and_bounds)})),
        clamp({"aten::clamp_min", "aten::clamp_min_"}, with_number("self", "min")),
        clamp({"aten::clamp_max", "aten::clamp_max_"}, with_number("self", "max")),
    });

}  // namespace
}  // namespace crossref::inline opinfo::comparison_ops
