#include "harness/backends/vendor_build.h"

#include <unistd.h>

#include <array>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/build_steps.h"
#include "harness/backends/installation.h"
#include "harness/backends/toolchain.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) { return std::getenv(name) != nullptr ? std::getenv(name) : ""; }

struct Toolkit {
  std::string compiler;
  const char* home_variable;
  std::string usual_home;
};

Toolkit toolkit_of(GpuCompiler which) {
  if (which == GpuCompiler::nvcc) return {"nvcc", "CUDA_HOME", "/usr/local/cuda"};
  return {"hipcc", "ROCM_PATH", "/opt/rocm"};
}

std::string require_gpu_compiler(GpuCompiler which) {
  if (std::string found = find_gpu_compiler(which); !found.empty()) return found;
  const Toolkit toolkit = toolkit_of(which);
  throw InputError(text("there is no {} to build the source with: put it on PATH, or set {}",
                        toolkit.compiler, toolkit.home_variable));
}

/// nvcc and hipcc pass their arguments on through a shell.
Words safe_for_shell(const Words& command) {
  for (const std::string& word : command) {
    if (word.find_first_of("$`;&|<>\n") != std::string::npos) {
      throw InputError(text("{}: {} would hand this to a shell, so it may not hold any of $`;&|<>", word,
                            fs::path(command.front()).filename().string()));
    }
  }
  return command;
}

struct Commands {
  Words compile;
  Words link;
  Words host_compiler;  ///< Identifies the host compiler, if one is used, for the cache key.
  /// For each compiler pass, the flags that make -E show its view of the source.
  std::vector<Words> passes = {{}};
};

// The flags for half types match torch.utils.cpp_extension, which is what extensions are written for.
Commands for_nvidia(const std::string& architecture) {
  const std::string nvcc = require_gpu_compiler(GpuCompiler::nvcc);
  const std::string gcc = find_program("gcc");
  const std::string target = "-arch=" + (architecture.empty() ? "native" : architecture);
  return {
      .compile = {nvcc, target, "-std=c++20", "-O3", "-w", "-lineinfo", "--expt-relaxed-constexpr",
                  "--extended-lambda", "-Xcompiler=-fPIC", "-DUSE_CUDA", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
                  "-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__",
                  "-D__CUDA_NO_BFLOAT16_CONVERSIONS__", "-D__CUDA_NO_HALF2_OPERATORS__"},
      .link = Words{nvcc, target, "-cudart=shared"} + torch_link_flags({"torch_cuda", "c10_cuda"}),
      .host_compiler = gcc.empty() ? Words{} : compiler_recipe(gcc),
      .passes = {{}, {"-Xcompiler=-U__CUDA_ARCH__"}}};
}

Commands for_amd(const std::string& architecture, const fs::path& headers) {
  Words hipcc{require_gpu_compiler(GpuCompiler::hipcc)};
  if (!architecture.empty()) hipcc.push_back("--offload-arch=" + architecture);
  return {.compile = hipcc + Words{"-std=c++20", "-O3", "-w", "-fPIC", "-DUSE_CUDA", "-DUSE_ROCM=1",
                                   "-D__HIP_PLATFORM_AMD__=1", "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1",
                                   "-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1",
                                   "-isystem", headers / "hipify", "-include", "cuda_runtime.h", "-x", "hip"},
          .link = hipcc + torch_link_flags({"torch_hip", "c10_hip"})};
}

}  // namespace

std::string find_gpu_compiler(GpuCompiler which) {
  const auto [name, home_variable, usual_home] = toolkit_of(which);
  const std::string home = variable(home_variable);
  const Words candidates{home.empty() ? name : home + "/bin/" + name, name, usual_home + "/bin/" + name};
  for (const std::string& candidate : candidates) {
    if (std::string found = find_program(candidate); !found.empty()) return found;
  }
  return "";
}

fs::path build_for_device(const Sources& given, GpuCompiler which, const fs::path& shipped) {
  const Sources sources = checked(given);
  const std::string backend = which == GpuCompiler::nvcc ? "cuda" : "rocm",
                    architecture = variable("CROSSREF_GPU_ARCH");
  const fs::path headers = shipped / "sim-include";
  Commands commands = which == GpuCompiler::nvcc ? for_nvidia(architecture) : for_amd(architecture, headers);
  commands.compile = commands.compile + user_flags(sources) + torch_include_flags(headers);

  // Machines that share a home folder may have different GPUs.
  std::array<char, 256> host{};
  if (architecture.empty()) gethostname(host.data(), host.size() - 1);
  const Words recipe = commands.compile + commands.link + sources.files +
                       compiler_recipe(commands.compile.front()) + commands.host_compiler +
                       Words{host.data(), toolchain::headers_digest,
                             identity(fs::path(describe_installation().torch_lib) / "libtorch_cpu.so")};

  const auto compile = [&](const std::string& file, const std::string& stem) {
    const Words command =
        commands.compile + Words{"-c", file, "-o", stem + ".o", "-MMD", "-MF", stem + ".d", "-MT", "object"};
    Finished compiler = run_process(safe_for_shell(command));
    if (misses_part_of_torch(compiler)) compiler = run_process(command + Words{"-DCROSSREF_WHOLE_TORCH"});
    require_success(compiler, text("cannot build {} for {}", file, backend));
  };
  std::vector<Words> showing;
  for (const std::string& file : sources.files) {
    for (const Words& pass : commands.passes)
      showing.push_back(safe_for_shell(commands.compile + pass + Words{"-E", file}));
  }
  const auto view = [&] { return digest_of_outputs(showing); };
  return cached(recipe, "lib" + backend + ".so", view, [&](const fs::path& product) {
    return compile_and_link(sources, backend, product, compile, commands.link);
  });
}

}  // namespace crossref::harness
