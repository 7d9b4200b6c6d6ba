#include "harness/backends/vendor_build.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/build_steps.h"
#include "harness/backends/fetched_nvcc.h"
#include "harness/backends/installation.h"
#include "harness/backends/toolchain.h"
#include "harness/backends/virtual_gpu.h"
#include "sim/device/architecture_choice.h"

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

std::string find_nvcc() {
  std::string installed = installed_nvcc();
  // What the fetched nvcc builds needs CUDA 13's runtime, which the virtual GPU serves too.
  if (!installed.empty() || !may_fetch_nvcc() ||
      dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD) == nullptr)
    return installed;
  try {
    return fetch_nvcc(describe_installation().torch_include);
  } catch (const InputError& error) {
    std::fputs(text("crossref: {}\n", error.what()).c_str(), stderr);
    return "";
  }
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
  Words extension_flags;  ///< Those of torch.utils.cpp_extension, which is what extensions are written for.
  Words identity;         ///< What else the product depends on, for the cache key.
  /// For each compiler pass, the flags that make -E show its view of the source.
  std::vector<Words> passes = {{}};
};

Commands for_nvidia(const Words& target) {
  const Words nvcc = Words{require_gpu_compiler(GpuCompiler::nvcc)} + target;
  const std::string gcc = find_program("gcc");
  return {.compile = nvcc + Words{"-O3", "-w", "-lineinfo", "-Xcompiler=-fPIC"},
          .link = nvcc + torch_link_flags({"torch_cuda", "c10_cuda"}),
          .extension_flags =
              half_type_flags(/*for_hip=*/false) + Words{"--expt-relaxed-constexpr", "--extended-lambda",
                                                         "-DUSE_CUDA", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"},
          .identity = gcc.empty() ? Words{} : compiler_recipe(gcc),
          // With -g, the preprocessor would print the working folder, which is no reason to build again.
          .passes = {{"-Xcompiler=-fno-working-directory"},
                     {"-Xcompiler=-fno-working-directory,-U__CUDA_ARCH__"}}};
}

Commands for_amd(const std::string& architecture, const fs::path& headers) {
  // Without the variable, hipcc takes a machine that has nvcc for one with an NVIDIA GPU.
  setenv("HIP_PLATFORM", "amd", /*replace=*/0);
  Words hipcc{require_gpu_compiler(GpuCompiler::hipcc)};
  if (!architecture.empty()) hipcc.push_back("--offload-arch=" + architecture);
  // PyTorch's wheel brings its own HIP runtime, and a process must not have two.
  return {.compile = hipcc + Words{"-O3", "-w", "-fPIC", "-x", "hip"},
          .link = hipcc + torch_link_flags({"torch_hip", "c10_hip", "amdhip64"}),
          .extension_flags = half_type_flags(/*for_hip=*/true) +
                             Words{"-DUSE_CUDA", "-DUSE_ROCM=1", "-D__HIP_PLATFORM_AMD__=1",
                                   "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1", "-isystem", headers / "hipify",
                                   "-include", "cuda_runtime.h"}};
}

Commands commands_for(GpuTarget target, const fs::path& headers) {
  if (target == GpuTarget::simcuda)
    return for_nvidia({"-gencode=" + sim::gencode_of(chosen_architecture()), "--no-compress"});
  const std::string architecture = variable("CROSSREF_GPU_ARCH");
  Commands commands = target == GpuTarget::rocm
                          ? for_amd(architecture, headers)
                          : for_nvidia({"-arch=" + (architecture.empty() ? "native" : architecture)});
  // Machines that share a home folder may have different GPUs.
  std::array<char, 256> host{};
  if (architecture.empty()) gethostname(host.data(), host.size() - 1);
  commands.identity.emplace_back(host.data());
  return commands;
}

fs::path build_cached(const Sources& sources, GpuTarget target, const Commands& commands,
                      const SourceView& view) {
  const std::string backend = backend_of(target);
  const Words recipe = commands.compile + commands.link + sources.files +
                       compiler_recipe(commands.compile.front()) + commands.identity;
  const auto compile = [&](const std::string& file, const std::string& stem) {
    const Words command =
        commands.compile + Words{"-c", file, "-o", stem + ".o", "-MMD", "-MF", stem + ".d", "-MT", "object"};
    Finished compiler = run_process(safe_for_shell(command));
    if (misses_part_of_torch(compiler)) compiler = run_process(command + Words{"-DCROSSREF_WHOLE_TORCH"});
    require_success(compiler, text("cannot build {} for {}", file, backend));
  };
  return cached(recipe, "lib" + backend + ".so", view, [&](const fs::path& product) {
    return compile_and_link(sources, backend, product, compile, safe_for_shell(commands.link));
  });
}

}  // namespace

std::string backend_of(GpuTarget target) {
  return target == GpuTarget::cuda ? "cuda" : target == GpuTarget::rocm ? "rocm" : "simcuda";
}

std::string find_gpu_compiler(GpuCompiler which) {
  if (which == GpuCompiler::nvcc) return find_nvcc();
  const auto [name, home_variable, usual_home] = toolkit_of(which);
  const std::string home = variable(home_variable);
  const Words candidates{home.empty() ? name : home + "/bin/" + name, name, usual_home + "/bin/" + name};
  for (const std::string& candidate : candidates) {
    if (std::string found = find_program(candidate); !found.empty()) return found;
  }
  return "";
}

fs::path build_for_device(const Sources& given, GpuTarget target, const fs::path& shipped) {
  const Sources sources = checked(given);
  const fs::path headers = shipped / "sim-include";
  Commands commands = commands_for(target, headers);
  commands.compile = commands.compile + Words{"-std=c++20"} + commands.extension_flags + user_flags(sources) +
                     torch_include_flags(headers) + sources.gpu_flags;
  // The source shares LibTorch's runtime, and with it the error of the last launch.
  if (target != GpuTarget::rocm) commands.link.emplace_back("-cudart=shared");
  commands.identity =
      commands.identity + Words{toolchain::headers_digest,
                                identity(fs::path(describe_installation().torch_lib) / "libtorch_cpu.so")};
  std::vector<Words> showing;
  for (const std::string& file : sources.files) {
    for (const Words& pass : commands.passes)
      showing.push_back(safe_for_shell(commands.compile + pass + Words{"-E", file}));
  }
  return build_cached(sources, target, commands, [&] { return digest_of_outputs(showing); });
}

fs::path build_bare_kernels(const Sources& sources, GpuTarget target, const fs::path& bindings) {
  Commands commands = commands_for(target, {});
  commands.compile = commands.compile + Words{"-std=c++17"} + user_flags(sources);
  // On a real GPU, nvcc's runtime is linked statically and hidden, so its version may differ from LibTorch's.
  const Words runtime =
      target == GpuTarget::simcuda ? Words{"-cudart=shared"} : Words{"-Xlinker", "--exclude-libs=ALL"};
  const std::string folder = bindings.parent_path();
  commands.link = Words{commands.link.front(),
                        "-Xlinker",
                        "--no-as-needed",
                        "-L" + folder,
                        "-Xlinker",
                        "-rpath=" + folder,
                        "-l:" + bindings.filename().string()} +
                  Words(commands.link.begin() + 1, commands.link.end()) + runtime;
  return build_cached(sources, target, commands, [] { return std::string(); });
}

}  // namespace crossref::harness
