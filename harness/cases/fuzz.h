// The cases of one round of fuzzing.
#pragma once

#include <vector>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// Keeps an op's crossed samples, under names that no other round gives. Half get a size that no generator
/// has chosen, and one in eight gets three threads.
void keep_crossed(const Subject& subject, std::vector<Case>& cases);

}  // namespace crossref::harness
