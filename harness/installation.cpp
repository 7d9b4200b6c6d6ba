#include "harness/installation.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "harness/build_facts.h"
#include "harness/torch_version.h"

namespace crossref {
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

std::string build_stamp() {
  Dl_info library{};
  std::error_code unknown;
  if (dladdr(reinterpret_cast<void*>(&look), &library) == 0) return "";
  return std::to_string(fs::file_size(library.dli_fname, unknown)) + " bytes";
}

}  // namespace crossref
