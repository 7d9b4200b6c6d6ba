// Extra calls that are not among an op's samples. If a mutant fails on one of them but on no sample, the
// samples have missed a real fault.
#pragma once

#include <vector>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// Variants of a few samples, with other layouts, values, scalars and sizes, all of which the reference
/// accepts. They may go beyond what the kernel supports, so a correct kernel need not pass them.
std::vector<Case> probes_beyond(const Subject& subject, const std::vector<Case>& samples);

}  // namespace crossref::harness
