// Finds an op's reference and rules: in a spec, in the registry, or in ATen itself.
#pragma once

#include <string>

#include "harness/cases/record_subject.h"

namespace crossref::harness {

/// What the file `spec` describes, or the record of `like`, or the op's assigned spec, or its own record, or
/// else ATen or `like` itself in float64. The op must exist. The result lives until forget_subjects(). Throws
/// InputError if `like` or the spec does not fit.
const Subject& find_subject(const std::string& op, const std::string& like, const std::string& spec = "");

void assign_spec(const std::string& op, const std::string& path);
/// Empty if it has none.
std::string assigned_spec(const std::string& op);

/// Also forgets the operators and the assigned specs.
void forget_subjects();

/// For a call that an ATen op's own formula does not cover: ATen in float64, where that can judge it.
const Subject& fallback_subject(const std::string& op);

}  // namespace crossref::harness
