// The records of an op's in-place and `out=` forms, derived from its own.
#pragma once

#include "opinfo/op_info.h"

namespace crossref {

/// The form writes its result into the argument `self`.
OpInfo in_place_form(const OpInfo& op);

OpInfo out_form(const OpInfo& op);

}  // namespace crossref
