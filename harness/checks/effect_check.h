// The checks on what a kernel does besides computing its result.
#pragma once

#include "harness/checks/case_check.h"

namespace crossref::harness {

/// `mutation`: it writes only the arguments that it may.
Next mutation_check(CheckContext& context);

/// `alias`: an output shares memory with an input only where the schema says so.
Next alias_check(CheckContext& context);

/// `determinism`: two runs agree. An element that both runs left unwritten fails `memory`.
Next determinism_check(CheckContext& context);

}  // namespace crossref::harness
