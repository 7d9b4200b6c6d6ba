// The `random` check: an op's draws must fit its distribution, follow the seed, and advance the generator.
#pragma once

#include "harness/checks/case_check.h"

namespace crossref::harness {

/// The first two runs must have had the same seed. It runs the kernel twice more.
Next random_check(CheckContext& context);

}  // namespace crossref::harness
