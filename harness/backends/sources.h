// The user's GPU source files, which each backend builds in its own way.
#pragma once

#include <string>
#include <vector>

namespace crossref::harness {

struct Sources {
  /// Every --load that is not a shared library. All are built into one library.
  std::vector<std::string> files;
  std::vector<std::string> includes;   ///< -I
  std::vector<std::string> defines;    ///< -D, as NAME or NAME=VALUE
  std::vector<std::string> gpu_flags;  ///< For nvcc or hipcc, after crossref's own.
};

}  // namespace crossref::harness
