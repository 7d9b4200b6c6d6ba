// What the formulas of elementwise ops on several operands share. An operand is a tensor or a number, so one
// formula serves an op's Tensor and Scalar overloads:
//
//   Outputs hypot(const Args& args) {
//     return outputs(combine(read_operands(args), {.real = [](Reals x) { return std::hypot(x[0], x[1]); }}));
//   }
#pragma once

#include <array>
#include <complex>

#include "reference/formula.h"

namespace crossref::reference {

/// At most three. One that is None is left out.
using OperandNames = std::vector<std::string>;
const OperandNames& self_and_other();

/// A tensor argument, or a number as a bool, int64 or float64 tensor without dimensions.
Array as_array(const Args& args, std::string_view name);

/// PyTorch's type promotion. A tensor without dimensions counts only if it is of a higher category than those
/// with some, and a number only if it is of a higher category than all tensors.
DType promoted_type(const Args& args, const OperandNames& names = self_and_other());

/// The same, but float32 in place of bool or an integer type.
DType promoted_floating_type(const Args& args, const OperandNames& names = self_and_other());

/// As cast(), but a conversion that loses nothing rounds nothing, so the sensitivity to an operand shows.
Array promoted(const Array& array, DType dtype);

/// Whether the number lies within the dtype's range, or is not finite and the dtype not an integer type.
bool number_fits(const Args& args, std::string_view name, DType dtype);

struct BroadcastOperands {
  DType dtype;
  Shape sizes;
  std::vector<Array> each;  ///< Converted to `dtype` and broadcast to `sizes`.
  bool may_raise = false;   ///< A kernel may refuse the call, as when a number does not fit `dtype`.
};

/// Converts to `dtype`, or else to the promoted type.
BroadcastOperands read_operands(const Args& args, const OperandNames& names = self_and_other(),
                                std::optional<DType> dtype = std::nullopt);

// One element of each operand.
using Reals = const std::array<double, 3>&;
using Wholes = const std::array<int64_t, 3>&;
using Complexes = const std::array<std::complex<long double>, 3>&;

/// An op's result for one element. It is invalid for a category that has no rule.
struct ElementRules {
  std::function<double(Reals)> real;
  std::function<int64_t(Wholes)> whole;  ///< The result is wrapped into the dtype.
  std::function<std::complex<long double>(Complexes)> complex;
};

/// A complex element is left open unless it and its operands are finite: sound kernels differ on which part
/// an infinity or a NaN reaches.
Output combine(const BroadcastOperands& x, const ElementRules& rules);

/// `function` of each element of real operands, as for Output::cancels. Empty for integers.
std::vector<double> each_real(const BroadcastOperands& x, const std::function<double(Reals)>& function);

/// The same for the moduli of real or complex operands.
std::vector<double> each_modulus(const BroadcastOperands& x, const std::function<double(Reals)>& function);

/// Grants leeway to the elements of a real result whose operands meet `condition`.
void allow_where(Output& y, const BroadcastOperands& x, Leeway leeway,
                 const std::function<bool(Reals)>& condition);

/// The largest finite number of the type that kernels compute in.
double accumulator_max(DType dtype);

}  // namespace crossref::reference
