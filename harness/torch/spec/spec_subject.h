// Builds the Subject of an op from its spec file.
#pragma once

#include <string>

#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"

namespace crossref::harness {

/// Throws InputError.
Subject spec_subject(const Operator& op, const std::string& path);

/// Throws InputError if `call` is the spec's sample at the usual sizes, and the reference has a `failure` on
/// it or does nothing. Most other samples are variations of that one, so a pass would mean little.
void require_usable_reference(const Case& call, const Inputs& inputs, const Outputs& outputs,
                              const std::string& failure);

/// By default a case is skipped if its reference needs much memory. Allow that for cases the user asked for.
void allow_expensive_reference(bool allowed);

}  // namespace crossref::harness
