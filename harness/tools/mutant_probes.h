// Calls beyond an op's samples. A mutant that fails on one can change the result, so the samples have missed
// it.
#pragma once

#include <vector>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// A few of `samples` with other layouts, values, scalars and sizes. The reference takes each. They run along
/// axes that the samples may have left out, so a sound kernel need not pass them.
std::vector<Case> probes_beyond(const Subject& subject, const std::vector<Case>& samples);

}  // namespace crossref::harness
