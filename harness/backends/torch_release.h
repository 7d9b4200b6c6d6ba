// Which LibTorch the program loads, and which release a LibTorch is. Neither question loads it.
#pragma once

#include <filesystem>
#include <string>

namespace crossref::harness {

struct ChosenTorch {
  std::filesystem::path lib;  ///< The folder of libtorch_cpu.so. Empty if none is chosen.
  std::string python;         ///< The Python whose torch it is. Empty if none is known.
};

/// $CROSSREF_TORCH_LIB and $CROSSREF_PYTHON, or else what CMake found when it built the crossref in `prefix`.
ChosenTorch chosen_torch(const std::filesystem::path& prefix);

/// "2.14.1" for that release, whether it is built for CPUs or GPUs. A nightly, a build from source or a
/// vendor's fork keeps its whole version, such as "2.17.0a0+git1a2b3c4", because its C++ ABI may be its own.
/// Throws InputError if `lib` holds no LibTorch, or one older than 2.10.
std::string torch_release(const std::filesystem::path& lib);

/// The three numbers with which a release's name begins.
std::string release_number(const std::string& release);

}  // namespace crossref::harness
