// Whether a loaded LibTorch is the one that crossref was built for. Its C++ ABI changes with each release.
// This is all inline, so that the launcher can ask before it loads libcrossref.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <string>

#include "harness/backends/build_facts.h"

namespace crossref::harness {

inline constexpr const char* torch_library = "libtorch_cpu.so";

/// The path of the library that `handle` stands for.
inline std::string loaded_torch(void* handle) {
  const link_map* map = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : torch_library;
}

/// Empty if it is.
inline std::string torch_mismatch(void* handle) {
  std::string found = "an older one";
  if (void* function = dlsym(handle, "aoti_torch_abi_version")) {
    const uint64_t bits = reinterpret_cast<uint64_t (*)()>(function)();
    found = std::to_string(bits >> 56) + "." + std::to_string(bits >> 48 & 0xff) + "." +
            std::to_string(bits >> 40 & 0xff);
  }
  if (found == build::torch_version) return "";
  return std::string("this build is for LibTorch ") + build::torch_version + ", but " + loaded_torch(handle) +
         " is " + found + ". Build crossref again with that LibTorch, or give this build its own.";
}

}  // namespace crossref::harness
