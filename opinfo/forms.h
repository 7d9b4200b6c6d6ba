// The records of an op's in-place and `out=` forms, derived from its own.
#pragma once

#include "opinfo/op_info.h"

namespace crossref {

/// The form writes its result into the argument `target`.
OpInfo in_place_form(const OpInfo& op, const std::string& target = "self");

OpInfo out_form(const OpInfo& op);

}  // namespace crossref
