#include "harness/backends/build_steps.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/installation.h"
#include "harness/backends/toolchain.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

/// Calls `task` with each number below `count`, and then throws what the first that failed threw.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& task) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        task(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  {
    // Each compiler may take gigabytes.
    const std::size_t jobs = std::min<std::size_t>({count, std::thread::hardware_concurrency(), 4});
    std::vector<std::jthread> others;
    while (others.size() + 1 < jobs) others.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace

bool is_gpu_source(const fs::path& file) { return file.extension() == ".cu" || file.extension() == ".hip"; }

Sources checked(const Sources& sources) {
  Sources absolute{.defines = sources.defines, .gpu_flags = sources.gpu_flags};
  for (const std::string& file : sources.files) {
    if (!fs::is_regular_file(file)) throw InputError(text("--load {}: no such file", file));
    const fs::path extension = fs::path(file).extension();
    if (!is_gpu_source(file) && extension != ".cpp" && extension != ".cc" && extension != ".cxx") {
      throw InputError(
          text("--load {}: expected a library (.so) or source (.cu, .hip, .cpp, .cc, .cxx)", file));
    }
    const std::string path = fs::absolute(file).lexically_normal();
    if (std::ranges::count(absolute.files, path) == 0) absolute.files.push_back(path);
  }
  for (const std::string& folder : sources.includes) {
    if (!fs::is_directory(folder)) throw InputError(text("-I {}: no such folder", folder));
    absolute.includes.push_back(fs::absolute(folder));
  }
  for (const std::string& define : sources.defines) {
    if (define.empty() || define[0] == '=')
      throw InputError(text("-D '{}': expected NAME or NAME=VALUE", define));
  }
  return absolute;
}

Words user_flags(const Sources& sources) {
  Words flags;
  const auto names_extension = [](const std::string& define) {
    return define.starts_with("TORCH_EXTENSION_NAME=");
  };
  if (std::ranges::none_of(sources.defines, names_extension)) flags.emplace_back("-DTORCH_EXTENSION_NAME=_C");
  for (const std::string& folder : sources.includes) flags.push_back("-I" + folder);
  for (const std::string& define : sources.defines) flags.push_back("-D" + define);
  return flags;
}

Words half_type_flags(bool for_hip) {
  if (for_hip) return {"-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1"};
  return {"-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__",
          "-D__CUDA_NO_BFLOAT16_CONVERSIONS__", "-D__CUDA_NO_HALF2_OPERATORS__"};
}

Words torch_include_flags(const fs::path& headers) {
  Words flags{"-isystem", headers / "extension"};
  for (const std::string& folder : describe_installation().torch_include)
    flags = flags + Words{"-isystem", folder};
  return flags;
}

Words torch_link_flags(const Words& libraries) {
  Words flags{text("-L{}", describe_installation().torch_lib), "-Xlinker",
              text("-rpath={}", describe_installation().torch_lib)};
  for (const std::string& name : Words{"torch_cpu", "c10"} + libraries) {
    if (fs::exists(fs::path(describe_installation().torch_lib) / ("lib" + name + ".so")))
      flags.push_back("-l" + name);
  }
  return flags;
}

Words compiler_recipe(const std::string& compiler) {
  Words recipe{identity(compiler), hex_digest(read_whole(compiler)),
               run_process({compiler, "--version"}).output};
  // Variables that only change the header search, such as CPATH, show in the preprocessor's output and are
  // not listed here.
  for (const char* name : {"GCC_EXEC_PREFIX", "COMPILER_PATH", "LIBRARY_PATH", "NVCC_PREPEND_FLAGS",
                           "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "HIPCC_COMPILE_FLAGS_APPEND",
                           "HIPCC_LINK_FLAGS_APPEND", "HIP_CLANG_PATH", "HCC_AMDGPU_TARGET"}) {
    if (const char* value = std::getenv(name)) recipe.push_back(text("{}={}", name, value));
  }
  return recipe;
}

std::string digest_of_outputs(const std::vector<Words>& commands) {
  Words digests(commands.size());
  in_parallel(commands.size(),
              [&](std::size_t i) { digests[i] = hex_digest(run_process(commands[i]).output); });
  return join(digests, " ");
}

Words compile_and_link(const Sources& sources, const std::string& backend, const fs::path& product,
                       const std::function<void(const std::string&, const std::string&)>& compile,
                       const Words& link) {
  Words names, stems;
  for (const std::string& file : sources.files) {
    names.push_back(fs::path(file).filename());
    stems.push_back(product.parent_path() / std::to_string(stems.size()));
  }
  std::fputs(text("crossref: building {} for {}\n", join(names, ", "), backend).c_str(), stderr);

  in_parallel(names.size(), [&](std::size_t i) { compile(sources.files[i], stems[i]); });

  Words command{link.front()}, read;
  for (std::size_t i = 0; i < names.size(); ++i) {
    command.push_back(stems[i] + ".o");
    read = read + read_dependencies(stems[i] + ".d");
  }
  require_success(
      run_process(command + Words(link.begin() + 1, link.end()) + Words{"-shared", "-o", product}),
      text("cannot link {} for {}; is a source file missing from --load?", join(names, ", "), backend));
  return read;
}

}  // namespace crossref::harness
