// Where the LibTorch of this process lies, for building plug-ins against it.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace crossref::harness {

struct Installation {
  std::vector<std::string> torch_include;
  std::string torch_lib;
  std::string python;  ///< The Python whose torch it is. Empty if there is none.
};

/// A wheel meets another copy of the LibTorch that it was built with, so this looks at the one that is
/// loaded.
const Installation& describe_installation();

/// It changes when one of the files does, wherever they lie.
std::string stamp_of(const std::set<std::string>& files);

/// Tells this build of libcrossref from others of the same version.
std::string build_stamp();

}  // namespace crossref::harness
