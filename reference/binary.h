// Arithmetic on two or three operands, which are broadcast and promoted to one dtype. Integers wrap. Unless a
// comment names others, the operands are `self` and `other`, and either may be a number.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs add(const Args& args);
Outputs sub(const Args& args);
/// other - alpha * self
Outputs rsub(const Args& args);
Outputs mul(const Args& args);
/// `rounding_mode` may be missing, None, "trunc" or "floor". The last two round the exact quotient.
Outputs div(const Args& args);
Outputs floor_divide(const Args& args);
/// Has the sign of `other`, as in Python.
Outputs remainder(const Args& args);
/// Has the sign of `self`, as in C.
Outputs fmod(const Args& args);

/// The operands are `self` and `exponent`. An integer raised to a negative power is truncated towards zero.
Outputs power(const Args& args);
Outputs arctangent2(const Args& args);
Outputs hypotenuse(const Args& args);
Outputs copy_sign(const Args& args);
Outputs logaddexp(const Args& args);
Outputs logaddexp2(const Args& args);
Outputs xlogy(const Args& args);

/// self + value * tensor1 * tensor2
Outputs addcmul(const Args& args);
/// self + value * tensor1 / tensor2
Outputs addcdiv(const Args& args);
/// self + weight * (end - self)
Outputs lerp(const Args& args);

}  // namespace crossref::reference
