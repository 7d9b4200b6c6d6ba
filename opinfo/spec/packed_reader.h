// Reads the key "packed" of a spec.
#pragma once

#include "base/json_input.h"
#include "opinfo/spec/spec.h"

namespace crossref::inline opinfo {

/// Sets `rule.packed`, and the default dtype. `rank` is that of an argument, and nothing for a returned
/// value. Throws InputError.
void read_packed(const Field& field, ResultRule& rule, std::optional<int64_t> rank);

}  // namespace crossref::inline opinfo
