// What the records of elementwise ops share, where the operands have any names and may be numbers. With it,
// another such op is one record:
//
//   register_elementwise({{{.name = "aten::hypot", .dtypes = floating_types(), .samples = elementwise(),
//                           .reference = reference::hypotenuse, .out = {"aten::hypot.out"}}}});
#pragma once

#include "opinfo/op_info.h"
#include "opinfo/samples/pointwise.h"
#include "reference/operands.h"

namespace crossref::inline opinfo {

struct ElementwiseOptions {
  reference::OperandNames tensors = reference::self_and_other();
  /// The other arguments. Only the first variant gets every size and layout.
  std::vector<Variant> variants = {{}};
  /// The op's own samples, made for each variant. They may override its arguments.
  Generator own;
  bool promotes = true;  ///< The tensors may have different dtypes.
  bool extremes = true;  ///< All tensors at once span the dtype's range.
};

/// Sizes, layouts, broadcasting, type promotion, values and seeded mixes. There are far fewer than binary()
/// makes, except in float32, bfloat16 and int32.
Generator elementwise(ElementwiseOptions options = {});

/// The same for an overload on one tensor and one number. Every kind of number meets every kind of element.
Generator with_number(const std::string& tensor = "self", const std::string& number = "other",
                      std::vector<Variant> variants = {{}}, Generator own = {});

/// Adds "NAME", in which `tensor` has the values in turn, and for a floating dtype "NAME/strided". The
/// reference decides whether the call is valid.
void add_listed(Sampler& s, const std::string& name, const std::string& tensor, std::vector<Number> values,
                Arguments rest);

/// Ordinary and special values of a dtype.
std::vector<Number> assorted_values(DType dtype);

/// Complex operands whose squared parts overflow or vanish.
void complex_extremes(Sampler& s);

/// For OpInfo::invalid: the last tensor's sizes do not broadcast with those of the others.
Generator last_does_not_broadcast(reference::OperandNames tensors, Arguments rest = {});

/// For Accuracy::exact: a result of mixed dtypes, or of a number, may be rounded twice.
bool one_real_dtype(const Args& args);

/// Takes each element of `also_right` that is nearer to the kernel's than that of `want` is.
void prefer_nearer(const Array& also_right, const Array& got, Array& want);

/// The call with its operands converted to a wider type than the op converts them to, if that can matter.
std::optional<Args> with_wider_operands(const Args& args, const reference::OperandNames& names, DType result);

/// The result may be that of with_wider_operands().
Choice operand_precision(const Formula& formula, const reference::OperandNames& names);

/// As layout::like_operands(), but a kernel may convert an operand as it loads it, or first make a dense
/// copy, as ATen does on the CPU. A `condition` is not converted.
LayoutRule like_converted(reference::OperandNames names, bool converts_integers = false);

/// Which samples the in-place and `out=` forms get.
enum class FormCoverage : uint8_t {
  layouts,  ///< Few of those that vary values, since the forms share the op's arithmetic.
  full,
};

struct ElementwiseTraits {
  reference::OperandNames operands = reference::self_and_other();
  bool converts_integers = false;  ///< To float32.
  FormCoverage forms = FormCoverage::layouts;
  bool tolerates_expanded_self = false;  ///< In place, ATen only warns of it, and promises no values.
};

struct ElementwiseOp {
  OpInfo op;
  ElementwiseTraits traits = {};
};

/// As register_ops(). Unless a record says otherwise, its result is laid out like its operands, which may be
/// converted to the promoted type or kept more precisely.
bool register_elementwise(std::vector<ElementwiseOp> records);

}  // namespace crossref::inline opinfo
