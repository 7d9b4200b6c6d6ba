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

/// The names of at most three arguments. An argument that is None is left out.
using OperandNames = std::vector<std::string>;
const OperandNames& self_and_other();

/// A tensor argument, or a number as a bool, int64 or float64 tensor without dimensions.
Array as_array(const Args& args, std::string_view name);

/// PyTorch's type promotion. A 0-d tensor counts only if its category is higher than that of all tensors with
/// dimensions, and a number only if its category is higher than that of all tensors.
DType promoted_type(const Args& args, const OperandNames& names = self_and_other());

/// Like promoted_type(), but bool and integer types become float32.
DType promoted_floating_type(const Args& args, const OperandNames& names = self_and_other());

/// Like cast(), but widening to float32 or beyond does not round. That keeps the small perturbations that
/// measure sensitivity to an operand.
Array promoted(const Array& array, DType dtype);

/// Whether the Scalar argument is within the dtype's range. NaN and infinities fit any dtype but an integer
/// one.
bool number_fits(const Args& args, std::string_view name, DType dtype);

struct BroadcastOperands {
  DType dtype;
  Shape sizes;
  std::vector<Array> each;  ///< Converted to `dtype` and broadcast to `sizes`.
  bool may_raise = false;   ///< A kernel may refuse the call, as when a number does not fit `dtype`.
};

/// Broadcasts the operands, and converts them to `dtype`, which defaults to their promoted type.
BroadcastOperands read_operands(const Args& args, const OperandNames& names = self_and_other(),
                                std::optional<DType> dtype = std::nullopt);

// One element of each operand.
using Reals = const std::array<double, 3>&;
using IntegerOperands = const std::array<int64_t, 3>&;
using Complexes = const std::array<std::complex<long double>, 3>&;

/// How to compute one element, for each category of dtype. A call is invalid if its category has no rule.
struct ElementRules {
  std::function<double(Reals)> real;
  std::function<int64_t(IntegerOperands)> whole;  ///< The result is wrapped into the dtype.
  std::function<std::complex<long double>(Complexes)> complex;
};

/// Applies the rules to each element. A complex element may have any value unless it and its operands are
/// finite, because correct kernels differ on which part an infinity or a NaN reaches.
Output combine(const BroadcastOperands& x, const ElementRules& rules);

/// Applies `function` to each element of floating operands, for example to fill Output::cancels. The result
/// is empty for other dtypes.
std::vector<double> each_real(const BroadcastOperands& x, const std::function<double(Reals)>& function);

/// Like each_real(), but on the absolute values of floating or complex operands.
std::vector<double> each_modulus(const BroadcastOperands& x, const std::function<double(Reals)>& function);

/// Grants leeway to the elements of a real result whose operands meet `condition`.
void allow_where(Output& y, const BroadcastOperands& x, Leeway leeway,
                 const std::function<bool(Reals)>& condition);

/// The largest finite number of the type that kernels compute in.
double accumulator_max(DType dtype);

}  // namespace crossref::reference
