// The rules that the records of pointwise ops share: accuracy, layout, and their in-place and `out=` forms.
//
//   register_ops(elementwise_forms(), {promoting({.name = "aten::hypot", .dtypes = floating_types(),
//                                                 .samples = elementwise(), .reference =
//                                                 reference::hypotenuse, .out = {"aten::hypot.out"}})});
#pragma once

#include "opinfo/forms.h"
#include "opinfo/op_info.h"
#include "reference/operands.h"

namespace crossref::inline opinfo {

/// For Accuracy::exact. With mixed dtypes or a number as an operand, the result may be rounded twice.
bool one_real_dtype(const Args& args);

/// Replaces each element of `want` with that of `also_right`, if the latter is nearer to the kernel's.
void prefer_nearer(const Array& also_right, const Array& got, Array& want);

/// The call with its operands converted to a wider dtype than the op would convert them to. It is empty if
/// the op converts no operand in a way that can change the result.
std::optional<Args> with_wider_operands(const Args& args, const reference::OperandNames& names, DType result);

/// Also accepts the result of the call that with_wider_operands() makes.
Tolerance operand_precision(const Formula& formula, const reference::OperandNames& names);

/// For an op whose value at a subnormal number is far from its value at zero.
Tolerance flushed_input(Formula formula);

/// For sigmoid(x), and for functions that behave like x * exp(x) for large negative x.
Tolerance vanishing_sigmoid();

/// As layout::like_operands(), but a kernel may either convert an operand as it loads it or first make a
/// dense copy, as ATen does on the CPU. An operand named `condition` is never converted.
LayoutRule like_converted(reference::OperandNames names, bool converts_integers = false);

struct PromotedOperands {
  reference::OperandNames operands = reference::self_and_other();
  bool converts_integers = false;  ///< Whether integer operands give a float32 result.
};

/// Completes the record of an op that promotes its operands to one dtype. Unless it has its own, it gets the
/// layout rule like_converted() and the choice operand_precision().
OpInfo promoting(OpInfo op, const PromotedOperands& promoted = {});

/// For ops whose samples come from elementwise() or binary(). The forms share the op's arithmetic, so they
/// keep few of the samples that vary values.
FormRules elementwise_forms();

/// For ops whose samples come from unary() or brief_unary(). The forms keep the samples that vary layouts,
/// and a few sizes.
FormRules unary_forms();

/// As unary_forms(), but the in-place form keeps every small sample. This is for the ops that models use
/// most.
FormRules common_unary_forms();

/// As unary_forms(), for an in-place form that changes nothing when it is applied twice, in the dtypes for
/// which `applies` is true. It need not refuse a `self` whose elements share memory.
FormRules idempotent_unary_forms(bool (*applies)(DType));

}  // namespace crossref::inline opinfo
