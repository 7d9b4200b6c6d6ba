// Finds an op's reference and rules: in a spec, in the registry, or in ATen itself.
#pragma once

#include <string>

#include "harness/cases/record_subject.h"

namespace crossref::harness {

/// Builds the subject from the first of these that applies: the file `spec`, the record of `like`, the op's
/// assigned spec, its own record, or running the ATen op or `like` in float64. The op must exist. The result
/// lives until forget_subjects(). Throws InputError if `like` or the spec does not fit the op.
const Subject& find_subject(const std::string& op, const std::string& like, const std::string& spec = "");

void assign_spec(const std::string& op, const std::string& path);
/// The path that assign_spec() gave the op, or "".
std::string assigned_spec(const std::string& op);

/// Clears the cached subjects, the cached operators and the assigned specs.
void forget_subjects();

/// The subject for a call that an ATen op's formula does not cover. Its reference is ATen in float64, if
/// possible.
const Subject& fallback_subject(const std::string& op);

}  // namespace crossref::harness
