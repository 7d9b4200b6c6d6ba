// The records of an op's in-place and `out=` forms, derived from its own, and the samples of a composite
// op, derived from those of the op that it calls.
#pragma once

#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// A form that shares its arithmetic with a registry op leaves the largest samples to that op.
enum class FormSamples : uint8_t { small, all };

/// The form writes its result into the argument `target`.
OpInfo in_place_form(const OpInfo& op, const std::string& target = "self",
                     FormSamples which = FormSamples::small);

OpInfo out_form(const OpInfo& op, FormSamples which = FormSamples::small);

/// The small samples of `base`, each as `adapt` changes it. Those for which it returns false are left out.
Generator small_samples(Generator base, std::function<bool(Sample&)> adapt = {});

/// The call without these arguments.
Arguments omitting(Arguments args, const std::vector<std::string>& names);

}  // namespace crossref::inline opinfo
