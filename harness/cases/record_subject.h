// The subject of an op that has no spec. Its reference comes from the registry, or else from ATen in float64.
#pragma once

#include <string>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// Uses the op's own record, or that of `like` if one is given. Throws InputError if `like` does not fit.
Subject record_subject(const Operator& op, const std::string& like);

/// Uses the op itself in float64 as the reference. That is done only for ATen ops, or with `as_model` for an
/// op that another op is said to be like.
Subject float64_subject(const Operator& op, bool as_model = false);

/// Throws InputError unless `like` names a registry op, which it must for its samples to be reused.
void require_record(const std::string& like);

}  // namespace crossref::harness
