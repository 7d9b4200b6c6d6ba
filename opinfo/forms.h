// The records of an op's in-place and `out=` forms, derived from its own.
#pragma once

#include "opinfo/op_info.h"

namespace crossref {

/// A form that shares its arithmetic with a registry op leaves the largest samples to that op.
enum class FormSamples : uint8_t { small, all };

/// The form writes its result into the argument `target`.
OpInfo in_place_form(const OpInfo& op, const std::string& target = "self",
                     FormSamples which = FormSamples::small);

OpInfo out_form(const OpInfo& op, FormSamples which = FormSamples::small);

}  // namespace crossref
