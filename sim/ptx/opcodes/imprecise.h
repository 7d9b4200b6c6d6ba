// Finds the instructions with which a kernel gives up precision for speed.
#pragma once

#include <vector>

#include "sim/ptx/contents.h"

namespace crossref::sim::ptx {

/// One for each kind that the program has, whether or not a launch reaches it.
std::vector<Kernel::Imprecise> find_imprecise(const Module::Contents& contents, const Program& program);

}  // namespace crossref::sim::ptx
