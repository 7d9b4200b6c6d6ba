#include "harness/backends/torch_release.h"

#include <regex.h>

#include <cstdlib>
#include <fstream>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/build_cache.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

/// The first match of a POSIX pattern, or an empty string. <regex> would take seconds to compile.
std::string first_match(const char* pattern, const std::string& subject) {
  regex_t compiled;
  regcomp(&compiled, pattern, REG_EXTENDED);
  regmatch_t match{};
  const bool found = regexec(&compiled, subject.c_str(), 1, &match, 0) == 0;
  regfree(&compiled);
  return found ? subject.substr(match.rm_so, match.rm_eo - match.rm_so) : "";
}

/// A wheel, a LibTorch archive and a conda package each state it in another file. cmake/LibTorch.cmake reads
/// the same files in the same way.
std::string stated_version(const fs::path& root) {
  for (const char* file : {"version.py", "build-version", "include/torch/headeronly/version.h"}) {
    if (fs::exists(root / file))
      return first_match("[0-9]+[.][0-9]+[.][0-9]+[-+._[:alnum:]]*", read_whole(root / file));
  }
  return "";
}

}  // namespace

ChosenTorch chosen_torch(const fs::path& prefix) {
  std::string lib;
  std::string python;
  if (const char* named = std::getenv("CROSSREF_TORCH_LIB"); named != nullptr && *named != '\0') {
    lib = named;
    if (const char* interpreter = std::getenv("CROSSREF_PYTHON")) python = interpreter;
  } else {
    std::ifstream file(prefix / "lib/crossref/libtorch.txt");
    std::getline(file, lib);
    std::getline(file, python);
  }
  if (lib.empty()) return {};
  // In conda's torch/lib, the libraries are links to those of the environment, which lie beside their
  // headers.
  return {fs::weakly_canonical(fs::absolute(lib) / "libtorch_cpu.so").parent_path(), python};
}

std::string torch_release(const fs::path& lib) {
  if (!fs::exists(lib / "libtorch_cpu.so")) {
    throw InputError(
        text("{}: there is no libtorch_cpu.so here. Set CROSSREF_TORCH_LIB to the folder that has it",
             lib.string()));
  }
  const std::string version = stated_version(lib.parent_path());
  if (version.empty()) {
    throw InputError(
        text("{}: cannot tell which release this LibTorch is. crossref needs 2.10 or newer, with "
             "its headers",
             lib.string()));
  }
  if (strverscmp(release_number(version).c_str(), "2.10.0") < 0)
    throw InputError(text("{}: this is PyTorch {}, and crossref needs 2.10 or newer", lib.string(), version));
  const std::string device = first_match("[+](cpu|xpu|cu[0-9]+|rocm[0-9.]+)$", version);
  return version.substr(0, version.size() - device.size());
}

std::string release_number(const std::string& release) {
  return first_match("^[0-9]+[.][0-9]+[.][0-9]+", release);
}

}  // namespace crossref::harness
