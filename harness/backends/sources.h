// The user's GPU source files, which each backend builds in its own way.
#pragma once

#include <string>
#include <vector>

namespace crossref::harness {

struct Sources {
  std::vector<std::string> files;     ///< Every --load that is not a shared library. They make one library.
  std::vector<std::string> includes;  ///< -I
  std::vector<std::string> defines;   ///< -D, as NAME or NAME=VALUE
};

}  // namespace crossref::harness
