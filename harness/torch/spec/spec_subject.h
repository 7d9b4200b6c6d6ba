// From a spec's file to the record of its op.
#pragma once

#include <string>

#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"

namespace crossref::harness {

/// Throws InputError.
Subject spec_subject(const Operator& op, const std::string& path);

/// Most samples vary the usual one. So this throws InputError if the reference gives a `failure` on that, or
/// does nothing, since a pass would then mean little.
void vet_reference(const Case& call, const Inputs& inputs, const Outputs& outputs,
                   const std::string& failure);

/// A reference that needs much memory skips its case, unless that is one which the user asked for.
void allow_expensive_reference(bool allowed);

}  // namespace crossref::harness
