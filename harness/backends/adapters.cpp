#include "harness/backends/adapters.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <future>
#include <set>
#include <thread>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/build_tools.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

fs::path shipped_sources(const fs::path& prefix) { return prefix / "share/crossref/source"; }

Words releases_served_by(const fs::path& adapter) {
  Words releases;
  std::ifstream file(adapter / "releases");
  for (std::string line; std::getline(file, line);) releases.push_back(line);
  return releases;
}

/// The contents of all that a build is made from, so that another build of crossref gets its own adapter.
std::string sources_and_core(const fs::path& prefix) {
  std::set<fs::path> files = {prefix / "lib/libcrossref-core.so"};
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(shipped_sources(prefix))) {
    if (entry.is_regular_file()) files.insert(entry.path());
  }
  std::string contents;
  for (const fs::path& file : files) contents += read_whole(file);
  return contents;
}

struct BuildTools {
  std::string cmake;
  Words options;  ///< They name the compiler and the generator to CMake.
};

BuildTools find_build_tools(const std::string& python, const std::string& what) {
  // pip puts its cmake and ninja beside Python, in a folder that need not be on PATH.
  const auto find = [&](const char* name) {
    const std::string beside = python.empty() ? "" : find_program(fs::path(python).parent_path() / name);
    return beside.empty() ? find_program(name) : beside;
  };
  const auto missing = [&](const std::string& tool, const char* remedy) {
    return InputError(text("{} must be compiled, but there is no {}. {}", what, tool, remedy));
  };
  const std::string compiler = find_program(wanted_compiler());
  if (compiler.empty())
    throw missing(wanted_compiler(), "Install g++ 12 or newer, or set CROSSREF_CXX to a C++20 compiler");
  const std::string cmake = find("cmake");
  if (cmake.empty()) throw missing("cmake", "Install CMake 3.25 or newer, as with `pip install cmake`");
  const std::string ninja = find("ninja");
  const std::string builder = ninja.empty() ? find("make") : ninja;
  if (builder.empty()) throw missing("ninja or make", "Install one, as with `pip install ninja`");
  return {cmake,
          {ninja.empty() ? "-GUnix Makefiles" : "-GNinja", "-DCMAKE_MAKE_PROGRAM=" + builder,
           "-DCMAKE_CXX_COMPILER=" + compiler}};
}

int count_planned_objects(const fs::path& build_folder) {
  int count = 0;
  std::ifstream commands(build_folder / "compile_commands.json");
  for (std::string line; std::getline(commands, line);) count += line.starts_with("  \"file\":") ? 1 : 0;
  return count;
}

int count_finished_objects(const fs::path& build_folder) {
  int count = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(build_folder, error), end; !error && entry != end;
       entry.increment(error)) {
    count += entry->path().extension() == ".o" ? 1 : 0;
  }
  return count;
}

/// Runs the build, and keeps one line of standard error up to date with how far it is.
Finished run_with_progress(const Words& command, const fs::path& build_folder, const std::string& what) {
  const int planned = count_planned_objects(build_folder);
  const int before = count_finished_objects(build_folder);
  int shown = -1;
  const auto show = [&] {
    const int finished = count_finished_objects(build_folder) - before;
    if (finished <= shown) return;
    std::fputs(text("{}crossref: compiling {}, once, which takes a few minutes: {} of {} files",
                    shown < 0 ? "" : "\r", what, finished, planned)
                   .c_str(),
               stderr);
    shown = finished;
  };
  show();
  std::future<Finished> build = std::async(std::launch::async, [&] { return run_process(command); });
  while (build.wait_for(std::chrono::seconds(1)) != std::future_status::ready) show();
  show();
  std::fputc('\n', stderr);
  return build.get();
}

/// Builds the CMake project that is installed with crossref, unless the user's cache has the result. Of
/// several processes, one builds and the others wait. Returns the result's lib/crossref/torch-RELEASE.
fs::path build_shipped_sources(const fs::path& prefix, const ChosenTorch& torch) {
  const std::string release = torch_release(torch.lib);
  const std::string what = "the adapter for PyTorch " + release;
  const Words options = {"-S", shipped_sources(prefix), "-DCMAKE_BUILD_TYPE=Release",
                         "-DTorch_DIR=" + torch.lib.parent_path().string(),
                         "-DCMAKE_INSTALL_RPATH=" + (prefix / "lib").string()};
  const auto compile = [&](const fs::path& product) {
    const BuildTools tools = find_build_tools(torch.python, what);
    const fs::path folder = product.parent_path() / "build";
    const std::string failure = "cannot compile " + what;
    // Each compiler may take over a gigabyte.
    const std::string jobs = std::to_string(std::clamp(std::thread::hardware_concurrency(), 1U, 4U));
    require_success(run_process(Words{tools.cmake, "-B", folder} + tools.options + options), failure);
    require_success(run_with_progress({tools.cmake, "--build", folder, "-j", jobs}, folder, what), failure);
    require_success(run_process({tools.cmake, "--install", folder, "--prefix", product}), failure);
    return Words{};
  };
  const Words recipe = options + Words{release, identity(torch.lib / "libtorch_cpu.so")};
  const fs::path installed = cached(recipe, "prefix", [&] { return sources_and_core(prefix); }, compile);
  return installed / "lib/crossref" / ("torch-" + release);
}

}  // namespace

fs::path find_adapter(const fs::path& prefix, const ChosenTorch& torch) {
  const std::string release = torch_release(torch.lib);
  for (const fs::directory_entry& entry : fs::directory_iterator(prefix / "lib/crossref")) {
    if (std::ranges::count(releases_served_by(entry.path()), release) > 0) return entry.path();
  }
  if (!fs::exists(shipped_sources(prefix))) {
    throw InputError(text("{} has no adapter for PyTorch {} in {}. Build crossref with that PyTorch",
                          prefix.string(), release, torch.lib.string()));
  }
  return build_shipped_sources(prefix, torch);
}

void require_adapter_for(const fs::path& adapter, const fs::path& torch_lib) {
  const std::string release = torch_release(torch_lib);
  const Words served = releases_served_by(adapter);
  if (std::ranges::count(served, release) > 0) return;
  throw InputError(
      text("this program is linked to the adapter for PyTorch {}, but {} has {}. Run CMake and "
           "build the program again",
           join(served, " and "), torch_lib.string(), release));
}

}  // namespace crossref::harness
