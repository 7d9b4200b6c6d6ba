// The subject of an op that has no spec. Its reference comes from the registry, or else from ATen in float64.
#pragma once

#include <string>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// From the op's own record, or from that of `like` if that is not empty. Throws InputError if `like` does
/// not fit.
Subject record_subject(const Operator& op, const std::string& like);

/// The op is its own reference, in float64. That holds only for ATen's ops, and with `as_model` for any op
/// that another is said to be like.
Subject float64_subject(const Operator& op, bool as_model = false);

/// Throws InputError unless the op is in the registry, as one must be to lend its samples.
void require_record(const std::string& like);

}  // namespace crossref::harness
