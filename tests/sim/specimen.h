// Small kernels, faulty and sound, each built for both warp sizes.
#pragma once

#include <optional>
#include <vector>

#include "sim/source/simulate.h"

namespace crossref::sim::test {

struct Specimen {
  const char* name;
  const char* file;
  /// The fault that it has, on the line with the comment "// NAME". None if it is sound.
  std::optional<FaultKind> fault;
  int warp_size;
  /// Launches it, and returns whether its results were right.
  bool (*run)();
};

__attribute__((visibility("default"))) std::vector<Specimen>& specimens();

}  // namespace crossref::sim::test
