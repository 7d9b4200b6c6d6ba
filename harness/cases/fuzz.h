// The cases of one round of fuzzing.
#pragma once

#include <vector>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// Keeps only the crossed samples, and adds the seed to their names. About half get one random size, and one
/// in eight runs on three threads.
void keep_crossed(const Subject& subject, std::vector<Case>& cases);

}  // namespace crossref::harness
