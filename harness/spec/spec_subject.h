// From a spec's file to the record of its op.
#pragma once

#include <string>

#include "harness/subject.h"

namespace crossref {

/// Throws InputError.
Subject spec_subject(const Operator& op, const std::string& path);

}  // namespace crossref
