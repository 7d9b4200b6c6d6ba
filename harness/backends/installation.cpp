#include "harness/backends/installation.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/file_bytes.h"
#include "base/text.h"
#include "harness/backends/build_facts.h"
#include "harness/backends/torch_version.h"
#include "reports/results/identity.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

Installation look() {
  Installation built{.torch_include = {build::torch_include.begin(), build::torch_include.end()},
                     .torch_lib = build::torch_lib,
                     .python = build::python};
  const fs::path lib = fs::canonical(loaded_torch(dlopen(torch_library, RTLD_LAZY))).parent_path();
  if (lib == built.torch_lib) return built;
  const fs::path include = lib.parent_path() / "include";
  // That of a wheel lies in PREFIX/lib/pythonX.Y/site-packages/torch/lib, and conda's in PREFIX/lib.
  const bool is_wheel = lib.parent_path().filename() == "torch";
  const fs::path python = (lib / (is_wheel ? "../../../../.." : "..") / "bin/python").lexically_normal();
  return {.torch_include = {include, include / "torch/csrc/api/include"},
          .torch_lib = lib,
          .python = fs::exists(python) ? python : ""};
}

/// For a program that links libcrossref. It runs before the initializers that call LibTorch.
[[gnu::constructor(101)]] void require_own_torch() {
  const std::string mismatch = torch_mismatch(dlopen(torch_library, RTLD_LAZY));
  if (mismatch.empty()) return;
  std::fprintf(stderr, "crossref: %s\n", mismatch.c_str());
  std::_Exit(2);
}

}  // namespace

const Installation& describe_installation() {
  static const Installation installation = look();
  return installation;
}

std::string stamp_of(const std::set<std::string>& files) {
  // A vendor's library may have gigabytes.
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
  Dl_info library{};
  return dladdr(reinterpret_cast<void*>(&look), &library) == 0 ? "" : stamp_of({library.dli_fname});
}

}  // namespace crossref::harness
