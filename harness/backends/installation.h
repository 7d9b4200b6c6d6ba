// Where the crossref and the LibTorch of this process are installed.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace crossref::harness {

std::string crossref_version();

struct Installation {
  std::filesystem::path prefix;  ///< The folder that holds crossref's bin and lib.
  std::string torch_version;     ///< Three numbers, such as "2.14.1".
  std::vector<std::string> torch_include;
  std::string torch_lib;
  std::string python;  ///< The Python whose torch this LibTorch is. Empty if none is known.
};

/// It describes the libraries that are loaded, which need not be those that crossref was built with.
const Installation& describe_installation();

/// A digest that changes when one of the files changes, but not when they are moved.
std::string stamp_of(const std::set<std::string>& files);

/// A digest that tells this build of crossref from others of the same version.
std::string build_stamp();

}  // namespace crossref::harness
