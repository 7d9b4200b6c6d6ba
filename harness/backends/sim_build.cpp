// Each file is preprocessed, translated and compiled, as cmake/Simulator.cmake does it.
#include "harness/backends/sim_build.h"

#include <cstdio>
#include <fstream>
#include <sstream>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/build_steps.h"
#include "harness/backends/installation.h"
#include "harness/backends/toolchain.h"
#include "sim/source/host_pass.h"
#include "sim/source/translate.h"

namespace crossref::harness {

using namespace sim;

namespace {

namespace fs = std::filesystem;

std::string find_compiler() {
  const std::string wanted = wanted_compiler();
  std::string found = find_program(wanted);
  if (found.empty())
    throw InputError(text("the simulator needs g++, but there is no {}: set CROSSREF_CXX", wanted));
  return found;
}

constexpr const char* host_pass = "-DCROSSREF_SIM_HOST_PASS";

/// The declarations by which crossref_sim/half.h and bfloat16.h say what the user's macros have removed.
std::string half_type_rules(const std::string& preprocessed) {
  std::string rules;
  std::istringstream lines(preprocessed);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("inline constexpr bool crossref::sim::lacks_"))
      rules += "template <> " + line + "\n";
  }
  return rules;
}

class Builder {
 public:
  Builder(const Sources& sources, int warp_size, const fs::path& shipped)
      : sources_(checked(sources)),
        backend_(text("sim{}", warp_size)),
        headers_(shipped / "sim-include"),
        runtime_(shipped.parent_path() / "libcrossref-sim.so"),
        compile_(Words{find_compiler()} + Words(std::begin(toolchain::flags), std::end(toolchain::flags)) +
                 Words(std::begin(toolchain::device_flags), std::end(toolchain::device_flags))),
        includes_(Words{"-isystem", headers_} + torch_include_flags(headers_)),
        target_(half_type_flags(warp_size == 64) + user_flags(sources_) +
                Words{"-DUSE_CUDA", text("-DCROSSREF_SIM_WARP={}", warp_size)}) {}

  [[nodiscard]] fs::path library() const {
    const Words link_flags(std::begin(toolchain::link_flags), std::end(toolchain::link_flags));
    const Words recipe =
        toolchain_recipe() + link_flags + target_ + sources_.files + Words{toolchain::translator_digest};
    return cached(
        recipe, "lib" + backend_ + ".so", [&] { return view(); },
        [&](const fs::path& product) {
          const Words link{compile_.front(), "-fPIC", headers_ / "crossref_sim/stable_abi.cpp", runtime_};
          const auto compile = [&](const std::string& file, const std::string& stem) {
            compile_file(file, stem);
          };
          return compile_and_link(sources_, backend_, product, compile,
                                  link + link_flags + torch_link_flags({}));
        });
  }

 private:
  [[nodiscard]] Words toolchain_recipe() const {
    return compile_ + includes_ + compiler_recipe(compile_.front()) +
           Words{identity(fs::path(describe_installation().torch_lib) / "libtorch_cpu.so"),
                 toolchain::headers_digest};
  }

  /// The command that prints the preprocessed file.
  [[nodiscard]] Words showing(const std::string& file, const Words& flags) const {
    return compile_ + includes_ + flags + Words{"-fno-working-directory", "-E", "-x", "c++", file};
  }

  [[nodiscard]] std::string view() const {
    std::vector<Words> commands;
    for (const std::string& file : sources_.files) {
      commands.push_back(showing(file, target_ + prelude(file)));
      if (is_gpu_source(file)) commands.push_back(showing(file, target_ + prelude(file) + Words{host_pass}));
    }
    return digest_of_outputs(commands);
  }

  static Words prelude(const std::string& file) {
    const Words target{"-include", "crossref_sim/target.h"};
    return is_gpu_source(file) ? target + Words{"-DCROSSREF_SIM_DEVICE_CODE"} : target;
  }

  /// The path to pass to -include. The plain header is linked beside the .gch file, in case g++ rejects that.
  [[nodiscard]] fs::path precompiled_header() const {
    const fs::path source = headers_ / "crossref_sim/precompiled.h";
    const auto view = [&] { return digest_of_outputs({showing(source, {"-dD"})}); };
    fs::path header = cached(toolchain_recipe(), "precompiled.h.gch", view, [&](const fs::path& product) {
                        std::fputs("crossref: precompiling LibTorch's headers, once\n", stderr);
                        require_success(run_process(compile_ + includes_ +
                                                    Words{"-x", "c++-header", source, "-o", product}),
                                        "cannot compile LibTorch's headers for the simulator");
                        return Words{};
                      }).replace_extension();
    std::error_code already_there;
    fs::create_symlink(source, header, already_there);
    return header;
  }

  [[nodiscard]] std::string run_preprocessor(const std::string& file, const std::string& stem,
                                             const Words& more) const {
    // On the command line, a macro such as NDEBUG would make g++ reject the precompiled header.
    std::ofstream macros(stem + "-macros.h");
    Words command = compile_ + more + includes_;
    for (std::string flag : target_) {
      if (flag.starts_with("-D")) {
        const std::size_t equals = flag.find('=');
        macros << "#define "
               << (equals == std::string::npos ? flag + " 1" : flag.replace(equals, 1, " ")).substr(2)
               << '\n';
      } else {
        command.push_back(flag);
      }
    }
    macros.close();
    command = command + Words{"-include", stem + "-macros.h"} + prelude(file) +
              Words{"-E", "-x", "c++", file, "-o", stem + ".ii", "-MMD", "-MF", stem + ".d", "-MT", "object"};
    require_success(run_process(command), text("cannot build {} for {}", file, backend_));
    return read_whole(stem + ".ii");
  }

  [[nodiscard]] std::string preprocess(const std::string& file, const std::string& stem,
                                       const Words& more) const {
    std::string source = run_preprocessor(file, stem, more);
    if (!is_gpu_source(file)) return source;
    return with_host_bodies(source, run_preprocessor(file, stem + "-host", more + Words{host_pass}));
  }

  [[nodiscard]] std::string translated(const std::string& preprocessed) const {
    try {
      return translate(preprocessed);
    } catch (const Untranslatable& error) {
      throw InputError(text("{} (backend {})", error.what(), backend_));
    }
  }

  [[nodiscard]] Finished compile_text(const std::string& preprocessed, const std::string& stem) const {
    std::ofstream(stem + ".ii") << translated(preprocessed);
    return run_process(compile_ + Words{"-fmax-errors=10", "-c", stem + ".ii", "-o", stem + ".o"});
  }

  void compile_file(const std::string& file, const std::string& stem) const {
    std::string source = preprocess(file, stem, {});
    const bool light_torch = source.find("/extension/torch/all.h\"") != std::string::npos;
    if (source.find("/ATen/ATen.h\"") != std::string::npos) {
      // Translate first, so that unsupported code is reported before the slow precompilation of the headers.
      std::ofstream(stem + "-half.h") << half_type_rules(translated(source));
      source = preprocess(
          file, stem, {"-fpch-preprocess", "-include", precompiled_header(), "-include", stem + "-half.h"});
    }
    Finished compiler = compile_text(source, stem);
    if (light_torch && misses_part_of_torch(compiler)) {
      compiler = compile_text(preprocess(file, stem, {"-DCROSSREF_WHOLE_TORCH"}), stem);
    }
    require_success(compiler, text("cannot build {} for {}", file, backend_));
  }

  Sources sources_;
  std::string backend_;
  fs::path headers_, runtime_;
  Words compile_, includes_, target_;
};

}  // namespace

fs::path build_for_simulator(const Sources& sources, int warp_size, const fs::path& shipped) {
  return Builder(sources, warp_size, shipped).library();
}

}  // namespace crossref::harness
