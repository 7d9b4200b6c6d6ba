#include "reference/operands.h"

#include <algorithm>
#include <cmath>

namespace crossref::reference {
namespace {

bool is_finite(std::complex<long double> z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

/// An array without data that represents this dtype in result_type().
Array stand_in(DType dtype, const Shape& sizes = {}) { return {.dtype = dtype, .sizes = sizes}; }

void combine_complex(const BroadcastOperands& x, const ElementRules& rules, Output& y) {
  std::array<std::complex<long double>, 3> z = {};
  for (int64_t i = 0; i < std::ssize(y.value.real) / 2; ++i) {
    for (std::size_t k = 0; k < x.each.size(); ++k) z[k] = {x.each[k].real[2 * i], x.each[k].real[2 * i + 1]};
    const std::complex<long double> result = rules.complex(z);
    y.value.real[2 * i] = static_cast<double>(result.real());
    y.value.real[2 * i + 1] = static_cast<double>(result.imag());
    const bool is_held = is_finite(result) && std::abs(result) <= facts(x.dtype).max;
    if (!is_held || !std::ranges::all_of(z, is_finite)) y.allow(i, Leeway::any);
  }
}

}  // namespace

const OperandNames& self_and_other() {
  static const OperandNames names = {"self", "other"};
  return names;
}

Array as_array(const Args& args, std::string_view name) {
  if (const Array* tensor = args.optional_tensor(name)) return *tensor;
  if (const auto* real = args.get_if<double>(name)) return {.dtype = DType::float64, .real = {*real}};
  return {.dtype = args.get_if<bool>(name) != nullptr ? DType::boolean : DType::int64,
          .whole = {args.integer(name)}};
}

DType promoted_type(const Args& args, const OperandNames& names) {
  // The promoted types of the tensors with dimensions, of the 0-d tensors, and of the numbers.
  std::array<std::optional<DType>, 3> types;
  for (const std::string& name : names) {
    if (!args.has(name)) continue;
    const Array* tensor = args.optional_tensor(name);
    const DType dtype = tensor != nullptr                      ? tensor->dtype
                        : args.get_if<double>(name) != nullptr ? DType::float32
                                                               : as_array(args, name).dtype;
    std::optional<DType>& type = types[tensor == nullptr ? 2 : tensor->rank() == 0 ? 1 : 0];
    type = result_type(stand_in(type.value_or(dtype)), stand_in(dtype));
  }
  std::optional<DType> result;
  for (const std::optional<DType>& type : {types[2], types[1], types[0]}) {
    if (type) result = result_type(stand_in(*type, {1}), stand_in(result.value_or(*type)));
  }
  return result.value_or(DType::float32);
}

DType promoted_floating_type(const Args& args, const OperandNames& names) {
  const DType dtype = promoted_type(args, names);
  return is_whole(dtype) ? DType::float32 : dtype;
}

Array promoted(const Array& array, DType dtype) {
  if (array.dtype == dtype) return array;
  const bool widens = facts(array.dtype).category == facts(dtype).category &&
                      facts(dtype).precision >= std::max(facts(array.dtype).precision, 24);
  if (!widens) return cast(array, dtype);
  Array result = array;
  result.dtype = dtype;
  return result;
}

bool number_fits(const Args& args, std::string_view name, DType dtype) {
  const DTypeFacts& type = facts(dtype);
  const double value = args.number(name);
  if (!is_whole(dtype)) return !std::isfinite(value) || std::abs(value) <= type.max;
  if (dtype == DType::boolean) return true;
  const long double exact =
      args.get_if<double>(name) != nullptr ? value : static_cast<long double>(args.integer(name));
  return exact >= type.lowest && exact <= type.highest;
}

BroadcastOperands read_operands(const Args& args, const OperandNames& names, std::optional<DType> dtype) {
  BroadcastOperands x{.dtype = dtype ? *dtype : promoted_type(args, names)};
  for (const std::string& name : names) {
    if (!args.has(name)) continue;
    const Array* tensor = args.optional_tensor(name);
    x.each.push_back(tensor != nullptr ? promoted(*tensor, x.dtype)
                                       : promoted(as_array(args, name), x.dtype));
    x.sizes = broadcast_sizes(x.sizes, x.each.back().sizes);
    x.may_raise = x.may_raise || (tensor == nullptr && !number_fits(args, name, x.dtype));
  }
  for (Array& operand : x.each) {
    if (operand.sizes != x.sizes) operand = broadcast_to(operand, x.sizes);
  }
  return x;
}

Output combine(const BroadcastOperands& x, const ElementRules& rules) {
  const bool has_rule = is_whole(x.dtype)     ? static_cast<bool>(rules.whole)
                        : is_complex(x.dtype) ? static_cast<bool>(rules.complex)
                                              : static_cast<bool>(rules.real);
  require(has_rule, "the operands must not be {}", name(x.dtype));
  Output y{.value = Array::zeros(x.dtype, x.sizes), .may_raise = x.may_raise};
  if (is_complex(x.dtype)) combine_complex(x, rules, y);
  if (is_floating(x.dtype)) y.value.real = each_real(x, rules.real);
  std::array<int64_t, 3> values = {};
  for (std::size_t i = 0; i < y.value.whole.size(); ++i) {
    for (std::size_t k = 0; k < x.each.size(); ++k) values[k] = x.each[k].whole[i];
    y.value.whole[i] = wrap_to(x.dtype, rules.whole(values));
  }
  return y;
}

std::vector<double> each_real(const BroadcastOperands& x, const std::function<double(Reals)>& function) {
  std::vector<double> results(is_floating(x.dtype) ? numel(x.sizes) : 0);
  std::array<double, 3> values = {};
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (std::size_t k = 0; k < x.each.size(); ++k) values[k] = x.each[k].real[i];
    results[i] = function(values);
  }
  return results;
}

std::vector<double> each_modulus(const BroadcastOperands& x, const std::function<double(Reals)>& function) {
  std::vector<double> results(is_whole(x.dtype) ? 0 : numel(x.sizes));
  std::array<double, 3> moduli = {};
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (std::size_t k = 0; k < x.each.size(); ++k) {
      const std::vector<double>& parts = x.each[k].real;
      moduli[k] = is_complex(x.dtype) ? std::hypot(parts[2 * i], parts[2 * i + 1]) : std::abs(parts[i]);
    }
    results[i] = function(moduli);
  }
  return results;
}

void allow_where(Output& y, const BroadcastOperands& x, Leeway leeway,
                 const std::function<bool(Reals)>& condition) {
  const std::vector<double> met = each_real(x, [&](Reals values) { return condition(values) ? 1.0 : 0.0; });
  for (int64_t i = 0; i < std::ssize(met); ++i) {
    if (met[i] != 0) y.allow(i, leeway);
  }
}

double accumulator_max(DType dtype) { return facts(promote(dtype, DType::float32)).max; }

}  // namespace crossref::reference
