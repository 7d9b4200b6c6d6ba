#include "harness/backends/virtual_gpu.h"

#include <cstdlib>

#include "base/files.h"
#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/fetched_nvcc.h"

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
std::string separate_cache(const char* name, const char* usual) {
  constexpr const char* own = "crossref-sm_80";
  const fs::path chosen = inherited(name);
  if (chosen.filename() == own) return chosen;
  return (chosen.empty() ? cache_folder() / usual : fs::absolute(chosen)) / own;
}

}  // namespace

Variables virtual_gpu_environment(const fs::path& prefix) {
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
      // A sanitizer's runtime must stay first.
      {"LD_PRELOAD", extended("LD_PRELOAD", join(preloaded, ":"), ':')},
      // PyTorch's cache would hide the ends of tensors inside its own blocks.
      {"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"},
      {"NVCC_APPEND_FLAGS",
       extended("NVCC_APPEND_FLAGS",
                "-lineinfo -Xcompiler=-g1 -cudart=shared -gencode=arch=compute_80,code=compute_80", ' ')},
      {"TORCH_CUDA_ARCH_LIST", "8.0+PTX"},
      {"TRITON_LIBCUDA_PATH", folder},
      {"TRITON_PTXAS_PATH", folder / "ptxas"},
      {"TRITON_CACHE_DIR", separate_cache("TRITON_CACHE_DIR", "triton")},
      {"TORCHINDUCTOR_CACHE_DIR", separate_cache("TORCHINDUCTOR_CACHE_DIR", "inductor")},
      {"TORCH_EXTENSIONS_DIR", separate_cache("TORCH_EXTENSIONS_DIR", "extensions")},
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
