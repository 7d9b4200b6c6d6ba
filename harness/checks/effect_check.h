// The checks on what a kernel does besides computing its result.
#pragma once

#include "harness/checks/case_check.h"

namespace crossref::harness {

/// The `mutation` check: the kernel writes only the arguments that it is allowed to write.
Next mutation_check(CheckContext& context);

/// The `alias` check: an output shares memory with an input only where the schema says so.
Next alias_check(CheckContext& context);

/// The `determinism` check: two runs agree. An element that both runs leave unwritten fails `memory` instead.
Next determinism_check(CheckContext& context);

}  // namespace crossref::harness
