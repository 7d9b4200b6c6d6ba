#include "harness/backends/gpu_plugins.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/adapters.h"
#include "harness/backends/build_steps.h"
#include "harness/backends/installation.h"
#include "harness/backends/plugins.h"
#include "harness/backends/vendor_build.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

/// What decides the devices that CMake builds for. For AMD it asks this machine, and for NVIDIA it has a
/// list.
std::string target_devices(GpuCompiler which) {
  if (which == GpuCompiler::nvcc) return std::getenv("CUDAARCHS") != nullptr ? std::getenv("CUDAARCHS") : "";
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

/// The folder with a subfolder for the backend.
fs::path built_gpu_plugins(const std::string& backend) {
  const Installation& installation = describe_installation();
  const char* wanted = std::getenv("CROSSREF_GPU_KERNELS");
  const GpuCompiler which = backend == "rocm" ? GpuCompiler::hipcc : GpuCompiler::nvcc;
  const std::string compiler = find_gpu_compiler(which);
  if (fs::exists(plugin_folder() / backend) || !has_shipped_sources(installation.prefix) ||
      compiler.empty() || (wanted != nullptr && lowercase(wanted) == "off")) {
    return plugin_folder();
  }
  ShippedBuild build{.what = "the fused kernels and graph capture for " + backend,
                     .options = {"-DCROSSREF_ADAPTER=" + plugin_folder().parent_path().string()},
                     .recipe = compiler_recipe(compiler) + Words{target_devices(which)}};
  // For AMD, CMake wants the clang behind hipcc, and finds that itself.
  if (which == GpuCompiler::nvcc) build.options.push_back("-DCMAKE_CUDA_COMPILER=" + compiler);
  try {
    return build_shipped_sources(installation.prefix, {installation.torch_lib, installation.python}, build) /
           "plugins";
  } catch (const InputError& error) {
    std::fputs(
        text("crossref: {}\nThe backend {} goes on without them. CROSSREF_GPU_KERNELS=OFF skips this step.\n",
             error.what(), backend)
            .c_str(),
        stderr);
    return plugin_folder();
  }
}

}  // namespace

void load_gpu_plugins(const std::string& backend) { load_folder(built_gpu_plugins(backend) / backend); }

}  // namespace crossref::harness
