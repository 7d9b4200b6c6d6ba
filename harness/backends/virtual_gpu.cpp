#include "harness/backends/virtual_gpu.h"

#include <cstdlib>

#include "base/files.h"
#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/fetched_nvcc.h"
#include "sim/device/architecture_choice.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

std::string inherited(const char* name) { return std::getenv(name) != nullptr ? std::getenv(name) : ""; }

/// The variable's list, with `entries` at its end unless it has them.
std::string extended(const char* name, const std::string& entries, char separator) {
  std::string list = inherited(name);
  if (list.find(entries) != std::string::npos) return list;
  return list.empty() ? entries : list + separator + entries;
}

/// What is built for the virtual GPU must never be found by a run on a real one, or the other way round.
std::string separate_cache(const char* name, const char* usual, const sim::Architecture& architecture) {
  const std::string own = text("crossref-{}", architecture.name);
  const fs::path chosen = inherited(name);
  if (chosen.filename().string().starts_with("crossref-sm_")) return chosen.parent_path() / own;
  return (chosen.empty() ? cache_folder() / usual : fs::absolute(chosen)) / own;
}

/// Those that an outer `crossref simulate` has added give way, since a source may suit only one architecture.
std::string nvcc_flags(const sim::Architecture& chosen) {
  const auto flags_for = [](const sim::Architecture& architecture) {
    return "-lineinfo -Xcompiler=-g1 -cudart=shared -gencode=" + sim::gencode_of(architecture);
  };
  const std::string own = flags_for(chosen);
  std::string flags = inherited("NVCC_APPEND_FLAGS");
  for (const sim::Architecture& other : sim::architectures) {
    if (const std::size_t at = flags.find(flags_for(other)); at != std::string::npos)
      return flags.replace(at, flags_for(other).size(), own);
  }
  return flags.empty() ? own : flags + " " + own;
}

}  // namespace

const sim::Architecture& chosen_architecture(const std::string& given) {
  const std::string name = given.empty() ? inherited(sim::architecture_variable) : given;
  if (const sim::Architecture* found = sim::architecture_named(name)) return *found;
  const int number = sim::architecture_number(name);
  const bool is_blackwell = (number >= 100 && number < 130) || lowercase(name) == "blackwell";
  throw InputError(text("{}{}: {}the virtual GPU can be an sm_80, an sm_89 or an sm_90",
                        given.empty() ? text("{}=", sim::architecture_variable) : "--arch ", name,
                        is_blackwell ? "Blackwell cannot be simulated, and " : ""));
}

Variables virtual_gpu_environment(const fs::path& prefix, const sim::Architecture& architecture) {
  const fs::path folder = prefix / "lib/crossref/device";
  const std::vector<std::string> files{"libcuda.so.1", "libcrossref-cudart13.so", "libcrossref-cudart12.so"};
  if (folder.string().find(':') != std::string::npos)
    throw InputError(text("{}: the virtual GPU cannot be loaded from a path with a colon", folder.string()));
  // A space separates the entries of LD_PRELOAD, but not those of LD_LIBRARY_PATH.
  const bool has_space = folder.string().find(' ') != std::string::npos;
  std::vector<std::string> preloaded;
  for (const std::string& file : files) {
    if (!fs::exists(folder / file))
      throw InputError(text("{}: this part of the virtual GPU is missing", (folder / file).string()));
    preloaded.push_back(has_space ? file : (folder / file).string());
  }

  Variables variables{
      {sim::architecture_variable, architecture.name},
      // A sanitizer's runtime must stay first.
      {"LD_PRELOAD", extended("LD_PRELOAD", join(preloaded, ":"), ':')},
      // PyTorch's cache would hide the ends of tensors inside its own blocks.
      {"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"},
      {"NVCC_APPEND_FLAGS", nvcc_flags(architecture)},
      {"TORCH_CUDA_ARCH_LIST", text("{}.{}{}+PTX", architecture.number / 10, architecture.number % 10,
                                    architecture.number >= 90 ? "a" : "")},
      {"TRITON_LIBCUDA_PATH", folder},
      {"TRITON_PTXAS_PATH", folder / "ptxas"},
      {"TRITON_CACHE_DIR", separate_cache("TRITON_CACHE_DIR", "triton", architecture)},
      {"TORCHINDUCTOR_CACHE_DIR", separate_cache("TORCHINDUCTOR_CACHE_DIR", "inductor", architecture)},
      {"TORCH_EXTENSIONS_DIR", separate_cache("TORCH_EXTENSIONS_DIR", "extensions", architecture)},
  };
  if (const std::string path = inherited("LD_LIBRARY_PATH"); has_space && !path.starts_with(folder.string()))
    variables.emplace_back("LD_LIBRARY_PATH", folder.string() + (path.empty() ? "" : ":" + path));
  if (const fs::path home = installed_nvcc().empty() && may_fetch_nvcc() ? lazy_cuda_home(prefix) : "";
      !home.empty()) {
    const std::string programs = (home / "bin").string() + ":", path = inherited("PATH");
    variables.emplace_back("CUDA_HOME", home);
    variables.emplace_back("PATH", path.starts_with(programs) ? path : programs + path);
  }
  return variables;
}

}  // namespace crossref::harness
