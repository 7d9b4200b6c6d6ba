#include "harness/backends/fused_kernels.h"

#include <cstdio>
#include <cstdlib>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/plugins.h"

namespace crossref::harness {

void load_fused_kernels(GpuTarget target) {
  namespace fs = std::filesystem;
  const char* wanted = std::getenv("CROSSREF_GPU_KERNELS");
  if ((wanted != nullptr && lowercase(wanted) == "off") || find_gpu_compiler(compiler_for(target)).empty())
    return;
  const fs::path root = support_folder() / "gpu-source";
  const Sources sources{.files = {root / "fused.cu"}, .includes = {root}};
  try {
    load_library(build_bare_kernels(sources, target, plugin_folder() / "gpu/libcrossref-fused-gpu.so"));
  } catch (const InputError& error) {
    std::fputs(text("crossref: {}\nThe backend {} goes on without the fused kernels. "
                    "CROSSREF_GPU_KERNELS=OFF skips this step.\n",
                    error.what(), backend_of(target))
                   .c_str(),
               stderr);
  }
}

}  // namespace crossref::harness
