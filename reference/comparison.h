// Elementwise ops that round nothing: comparisons, logic, and choices between operands. Unless a comment
// names others, the operands are `self` and `other`, and either may be a number.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

enum class Relation : uint8_t { eq, ne, lt, le, gt, ge };
/// Compares the operands after converting them to their promoted dtype.
Formula comparison(Relation relation);

enum class LogicalOp : uint8_t { both, either, one };
/// Treats each nonzero operand as true.
Formula logical(LogicalOp connective);
Formula bitwise(LogicalOp connective);

// A negative count, or one past the width, shifts every bit out.
Outputs shift_left(const Args& args);
Outputs shift_right(const Args& args);

// These two return NaN if either operand is NaN.
Outputs maximum(const Args& args);
Outputs minimum(const Args& args);
// fmax and fmin, which return NaN only if both operands are NaN.
Outputs maximum_number(const Args& args);
Outputs minimum_number(const Args& args);

/// The operands are `self`, and `min`, `max` or both. Where min > max, the result is `max`.
Outputs clamp(const Args& args);

/// `self` where `condition` holds, and else `other`.
Outputs where(const Args& args);
/// `value` where `mask` holds, and else `self`, whose dtype the result has.
Outputs masked_fill(const Args& args);

}  // namespace crossref::reference
