// Comparisons, logic, bits, and the larger or smaller of operands.
#include "reference/comparison.h"

#include <cmath>

#include "opinfo/forms.h"
#include "opinfo/samples/elementwise.h"

namespace crossref::inline opinfo::comparison_ops {
namespace {

using reference::Connective;
using reference::Relation;

std::vector<DType> integer_types() {
  return {DType::int32, DType::int64, DType::int16, DType::int8, DType::uint8};
}

/// Values that differ in their last place, or for complex numbers in one part.
void neighbours(Sampler& s) {
  if (is_whole(s.dtype())) return;
  const double step = std::ldexp(1.0, 1 - facts(s.dtype()).precision);
  const TensorSpec near_one = s.tensor({131}, fill::choice({1.0, 1 + step}));
  add_dense_and_strided(s, "neighbours", {{"self", near_one}, {"other", near_one}});
}

void any_bits(Sampler& s) {
  // Bits that do not meet are true all the same, and a product of small numbers would vanish.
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

void add_comparisons(std::vector<ElementwiseOp>& records) {
  // Ordinary values lie on both sides of it.
  const Generator with_one = with_number("self", "other", {{"", {{"other", 1}}}});
  for (const auto& [name, relation] : {std::pair{"eq", Relation::eq},
                                       {"ne", Relation::ne},
                                       {"lt", Relation::lt},
                                       {"le", Relation::le},
                                       {"gt", Relation::gt},
                                       {"ge", Relation::ge}}) {
    for (const std::string_view overload : {"Tensor", "Scalar"}) {
      const bool tensors = overload == "Tensor";
      records.push_back({{.name = text("aten::{}.{}", name, overload),
                          .dtypes = relation <= Relation::ne ? all_types() : real_types(),
                          .samples = tensors ? elementwise({.own = neighbours}) : with_one,
                          .invalid = tensors ? sizes_do_not_broadcast() : Generator(),
                          .reference = reference::comparison(relation),
                          .accuracy = {.exact = always},
                          .in_place = tensors ? text("aten::{}_.Tensor", name) : "",
                          .out = {text("aten::{}.{}_out", name, overload)}}});
    }
  }
}

void add_connectives(std::vector<ElementwiseOp>& records) {
  std::vector<DType> whole_types = integer_types();
  whole_types.push_back(DType::boolean);
  for (const auto& [name, connective] :
       {std::pair{"and", Connective::both}, {"or", Connective::either}, {"xor", Connective::one}}) {
    records.push_back({{.name = text("aten::logical_{}", name),
                        .dtypes = all_types(),
                        .samples = elementwise({.own = any_bits, .extremes = false}),
                        .invalid = sizes_do_not_broadcast(),
                        .reference = reference::logical(connective),
                        .accuracy = {.exact = always},
                        .in_place = text("aten::logical_{}_", name),
                        .out = {text("aten::logical_{}.out", name)}}});
    records.push_back({{.name = text("aten::bitwise_{}.Tensor", name),
                        .dtypes = whole_types,
                        .samples = elementwise(),
                        .invalid = sizes_do_not_broadcast(),
                        .reference = reference::bitwise(connective),
                        .in_place = text("aten::bitwise_{}_.Tensor", name),
                        .out = {text("aten::bitwise_{}.Tensor_out", name)}}});
    records.push_back(
        {{.name = text("aten::bitwise_{}.Scalar", name),
          .dtypes = whole_types,
          .samples = with_number(),
          .invalid = [](Sampler& s) { s.add("floating_number", {{"self", s.tensor({5})}, {"other", 2.0}}); },
          .reference = reference::bitwise(connective),
          .in_place = text("aten::bitwise_{}_.Scalar", name)}});
  }
}

void add_shifts(std::vector<ElementwiseOp>& records) {
  for (const auto& [side, formula] :
       {std::pair{"left", &reference::shift_left}, {"right", &reference::shift_right}}) {
    records.push_back({{.name = text("aten::bitwise_{}_shift.Tensor", side),
                        .dtypes = integer_types(),
                        .samples = elementwise({.own = shift_counts}),
                        .invalid = sizes_do_not_broadcast(),
                        .reference = formula,
                        .in_place = text("aten::bitwise_{}_shift_.Tensor", side),
                        .out = {text("aten::bitwise_{}_shift.Tensor_out", side)}}});
    records.push_back({{.name = text("aten::bitwise_{}_shift.Tensor_Scalar", side),
                        .dtypes = integer_types(),
                        .samples = with_number(),
                        .reference = formula}});
  }
}

void add_extrema(std::vector<ElementwiseOp>& records) {
  for (const auto& [name, formula] : {std::pair{"maximum", &reference::maximum},
                                      {"minimum", &reference::minimum},
                                      {"fmax", &reference::maximum_number},
                                      {"fmin", &reference::minimum_number}}) {
    records.push_back({{.name = text("aten::{}", name),
                        .dtypes = real_types(),
                        .samples = elementwise({.own = neighbours, .extremes = false}),
                        .invalid = sizes_do_not_broadcast(),
                        .reference = formula,
                        .accuracy = {.exact = always},
                        .out = {text("aten::{}.out", name)}}});
  }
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

void add_clamps(std::vector<ElementwiseOp>& records) {
  const ElementwiseTraits traits = {.operands = {"self", "min", "max"}};
  records.push_back({{.name = "aten::clamp",
                      .dtypes = numeric_types(),
                      .samples =
                          [](Sampler& s) {
                            const Arguments bounds = s.floating() ? Arguments{{"min", -0.5}, {"max", 0.75}}
                                                                  : Arguments{{"min", 1}, {"max", 6}};
                            elementwise({.tensors = {"self"},
                                         .variants = {{"", bounds}},
                                         .own = number_bounds,
                                         .extremes = false})(s);
                          },
                      .invalid = no_bounds,
                      .reference = reference::clamp,
                      .accuracy = {.exact = always},
                      .in_place = "aten::clamp_",
                      .out = {"aten::clamp.out"}},
                     traits});
  records.push_back({{.name = "aten::clamp.Tensor",
                      .dtypes = numeric_types(),
                      .samples = tensor_bounds,
                      .invalid = all_of({no_bounds, last_does_not_broadcast(traits.operands)}),
                      .reference = reference::clamp,
                      .accuracy = {.exact = always},
                      .in_place = "aten::clamp_.Tensor",
                      .out = {"aten::clamp.Tensor_out"}},
                     traits});
  for (const char* bound : {"min", "max"}) {
    records.push_back({{.name = text("aten::clamp_{}", bound),
                        .dtypes = numeric_types(),
                        .samples = with_number("self", bound),
                        .reference = reference::clamp,
                        .accuracy = {.exact = always},
                        .in_place = text("aten::clamp_{}_", bound)},
                       traits});
  }
}

const bool registered = [] {
  std::vector<ElementwiseOp> records;
  for (const auto add : {add_comparisons, add_connectives, add_shifts, add_extrema, add_clamps}) add(records);
  return register_elementwise(std::move(records));
}();

}  // namespace
}  // namespace crossref::inline opinfo::comparison_ops
