// Pointwise functions of `self` and `other`, which are broadcast and promoted to one dtype. Integers wrap.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs add(const Args& args);
Outputs mul(const Args& args);
/// With a `rounding_mode` of None, "trunc" or "floor". The last two round the exact quotient.
Outputs div(const Args& args);
/// Has the sign of `other`, as in Python.
Outputs remainder(const Args& args);
/// Has the sign of `self`, as in C.
Outputs fmod(const Args& args);
Outputs where(const Args& args);

}  // namespace crossref::reference
