#include "harness/backends/installation.h"

#include <cstdio>
#include <cstdlib>

#include "base/file_bytes.h"
#include "base/hash.h"
#include "base/python_interpreter.h"
#include "base/text.h"
#include "harness/backends/adapters.h"
#include "harness/backends/build_facts.h"
#include "harness/backends/plugins.h"
#include "harness/backends/torch_release.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

fs::path loaded_torch_lib() { return fs::canonical(loaded_library("libtorch_cpu.so")).parent_path(); }

Installation find_installation() {
  const fs::path prefix = support_folder().parent_path().parent_path();
  const fs::path lib = loaded_torch_lib();
  const fs::path include = lib.parent_path() / "include";
  const std::string release = torch_release(lib);
  const ChosenTorch chosen = chosen_torch(prefix);
  const std::string python = chosen.lib == lib ? chosen.python : "";
  return {.prefix = prefix,
          .torch_version = release_number(release),
          .torch_include = {include, include / "torch/csrc/api/include"},
          .torch_lib = lib,
          .python = has_python() ? python_executable() : python};
}

/// A program that links the adapter may later meet another LibTorch, in which the adapter's static
/// initializers would crash. This runs before them.
[[gnu::constructor(101)]] void require_matching_torch() {
  try {
    require_adapter_for(loaded_library("libcrossref.so").parent_path(), loaded_torch_lib());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "crossref: %s\n", error.what());
    std::_Exit(2);
  }
}

}  // namespace

std::string crossref_version() { return build::version; }

const Installation& describe_installation() {
  static const Installation installation = find_installation();
  return installation;
}

std::string stamp_of(const std::set<std::string>& files) {
  // A vendor's library may have gigabytes, so a large file is known by its size and time instead.
  constexpr std::size_t most_read = std::size_t{64} << 20;
  std::multiset<std::string> stamps;
  for (const std::string& file : files) {
    std::error_code unknown;
    const std::size_t size = fs::file_size(file, unknown);
    if (unknown) continue;
    stamps.insert(size <= most_read
                      ? hex_digest(FileBytes(file).view())
                      : text("{} {}", size, fs::last_write_time(file, unknown).time_since_epoch().count()));
  }
  return hex_digest(join({stamps.begin(), stamps.end()}, " "));
}

std::string build_stamp() {
  return stamp_of({loaded_library("libcrossref-core.so"), loaded_library("libcrossref.so")});
}

}  // namespace crossref::harness
