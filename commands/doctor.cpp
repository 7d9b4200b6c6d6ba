// The command `doctor`. It gives each backend a sound and a faulty kernel from lib/crossref/doctor, through
// the installed program, so that it meets whatever a user's first run would.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <thread>

#include "base/file_bytes.h"
#include "base/input_error.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "commands/commands.h"
#include "harness/backends/backend.h"
#include "harness/backends/build_tools.h"
#include "harness/backends/installation.h"
#include "harness/backends/plugins.h"
#include "harness/backends/vendor_build.h"
#include "reports/analysis/causes.h"
#include "reports/render/report_reader.h"

namespace crossref::commands {

using namespace harness;

namespace {

namespace fs = std::filesystem;

enum class Health : uint8_t { works, absent, broken };
constexpr std::array<std::string_view, 3> health_names = {"works", "absent", "broken"};

struct Checkup {
  Health health = Health::broken;
  std::string detail;
};

/// Two kernels, and the flags that replay a case of each. The cases are named "sound" and "faulty".
struct Specimens {
  std::string what;
  Words flags;
};

bool is_gpu_backend(const std::string& backend) {
  return backend == "cuda" || backend == "rocm" || backend == "simcuda";
}

bool has_triton() {
  const std::string& python = describe_installation().python;
  return !python.empty() &&
         run_process(
             {python, "-c", "import importlib.util as u; raise SystemExit(not u.find_spec('triton'))"})
             .ok;
}

/// The kind of kernel that a user of the backend is likeliest to write, of those that this machine can build.
std::optional<Specimens> specimens_for(const std::string& backend) {
  Specimens source{"GPU source", {"kernels.jsonl", "--load", "kernels.cu"}};
  if (backend == "sim32" || backend == "sim64") return source;
  if (is_gpu_backend(backend)) {
    if (has_triton()) return Specimens{"Triton", {"kernels.jsonl", "--import", "kernels.py"}};
    if (!find_gpu_compiler(backend == "rocm" ? GpuCompiler::hipcc : GpuCompiler::nvcc).empty()) return source;
    // ATen's own kernels do not run on the virtual GPU.
    if (backend == "simcuda") return std::nullopt;
  }
  return Specimens{"ATen", {"aten.jsonl"}};
}

Checkup absent_because(const std::string& backend, const std::string& reason) {
  const std::map<std::string, std::string> needs = {
      {"cuda", "an NVIDIA GPU, its driver, and a CUDA build of PyTorch"},
      {"rocm", "an AMD GPU, its driver, and a ROCm build of PyTorch"},
      {"simcuda", "a CUDA 13 build of PyTorch, with Triton or nvcc, but no GPU"},
      {"inductor", "a Python that has this PyTorch, and a C++ compiler"}};
  const auto found = needs.find(backend);
  return {Health::absent, found == needs.end() ? reason : text("{}. It needs {}", reason, found->second)};
}

Checkup broken_by(const Finished& run) {
  constexpr std::size_t most_shown = 2000;
  const std::string output =
      run.output.substr(0, std::min(run.output.find_last_not_of('\n') + 1, most_shown));
  return {Health::broken, output.empty() ? "the program ended without a word" : output};
}

Checkup judge_specimens(const Report& report, const std::string& what) {
  std::string caught;
  for (const std::string kind : {"sound", "faulty"}) {
    const auto result = std::ranges::find(report.results, kind, &Result::sample);
    const auto broken = [&](const std::string& how) {
      return Checkup{Health::broken, text("the {} kernel ({}) {}", kind, what, how)};
    };
    if (result == report.results.end()) return broken("did not run");
    if (result->status == Status::skip) return broken("was not checked: " + result->note);
    if (result->status == Status::pass && kind == "faulty") return broken("passed");
    if (result->status == Status::pass) continue;
    const Failure& failure = main_failure(*result);
    const bool did_not_finish =
        failure.check == Check::error || failure.check == Check::crash || failure.check == Check::timeout;
    if (kind == "sound" || did_not_finish)
      return broken(text("fails {}: {}", name(failure.check), failure.message));
    caught = name(failure.check);
  }
  return {Health::works, text("{}: the sound kernel passes, and the faulty one fails `{}`", what, caught)};
}

Checkup examine_backend(const std::string& backend, const fs::path& scratch) {
  const std::string program = describe_installation().prefix / "bin/crossref";
  const fs::path json = scratch / (backend + ".json");
  std::string device;
  if (is_gpu_backend(backend)) {
    const Finished asked = run_process({program, "env", "--backend", backend, "--json", json});
    if (!asked.ok) return broken_by(asked);
    const Json facts = Json::parse(FileBytes(json).view()).at("backends").at(backend);
    if (facts.contains("reason")) return absent_because(backend, facts["reason"].get<std::string>());
    if (backend != "simcuda" && facts.contains("gpu"))
      device = text(", on {}", facts["gpu"].get<std::string>());
    fs::remove(json);
  }
  const std::optional<Specimens> specimens = specimens_for(backend);
  if (!specimens) return absent_because(backend, "there is no compiler for it");
  const Finished run =
      run_process(Words{program, "replay", "--backend", backend, "--skip-absent", "--no-expect", "-j", "1",
                        "--json", json, "--failures", scratch / backend} +
                  specimens->flags);
  if (!fs::exists(json)) return broken_by(run);
  const Report report = read_report(json);
  if (report.absent.contains(backend)) return absent_because(backend, report.absent.at(backend));
  return judge_specimens(report, specimens->what + device);
}

/// While it lives, the programs that this process starts use this LibTorch, and run in the specimens' folder.
/// Their failures are then not remembered as the user's.
class DoctorsSetting {
 public:
  DoctorsSetting() {
    const Installation& installation = describe_installation();
    setenv("CROSSREF_TORCH_LIB", installation.torch_lib.c_str(), 1);
    if (!installation.python.empty()) setenv("CROSSREF_PYTHON", installation.python.c_str(), 1);
    // Compiling the fused kernels would take longer than all the rest.
    setenv("CROSSREF_GPU_KERNELS", "OFF", 1);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
    std::string pattern = fs::absolute(fs::temp_directory_path() / "crossref-doctor-XXXXXX");
    if (mkdtemp(pattern.data()) == nullptr) throw InputError(pattern + ": cannot make the folder");
    scratch = pattern;
    fs::current_path(support_folder() / "doctor");
  }

  ~DoctorsSetting() {
    std::error_code ignored;
    fs::current_path(home_, ignored);
    fs::remove_all(scratch, ignored);
  }

  DoctorsSetting(const DoctorsSetting&) = delete;
  DoctorsSetting& operator=(const DoctorsSetting&) = delete;

  fs::path scratch;

 private:
  fs::path home_ = fs::current_path();
};

/// Examines several backends at a time, and reports them in order.
void examine_all(const Words& backends,
                 const std::function<void(const std::string&, const Checkup&)>& report) {
  const DoctorsSetting setting;
  std::vector<std::promise<Checkup>> checkups(backends.size());
  std::vector<std::future<Checkup>> futures;
  futures.reserve(backends.size());
  for (std::promise<Checkup>& checkup : checkups) futures.push_back(checkup.get_future());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < backends.size(); i = next++) {
      try {
        checkups[i].set_value(examine_backend(backends[i], setting.scratch));
      } catch (const std::exception& error) {
        checkups[i].set_value({Health::broken, error.what()});
      }
    }
  };
  // Each may run a compiler, which takes a gigabyte.
  std::vector<std::jthread> threads(std::clamp(std::thread::hardware_concurrency(), 1U, 6U));
  for (std::jthread& thread : threads) thread = std::jthread(work);
  for (std::size_t i = 0; i < backends.size(); ++i) report(backends[i], futures[i].get());
}

}  // namespace

int check_machine(const Options& options) {
  require_outputs_writable(options);
  Words backends;
  for (const std::string& given : options.backends.empty() ? backend_names() : options.backends) {
    const std::string backend = lowercase(given);
    if (std::ranges::count(backend_names(), backend) == 0)
      throw InputError("--backend: " + unknown_name("backend", given, backend_names()));
    // Each of these is two backends that are examined anyway.
    if (options.backends.empty() && backend.starts_with("inductor-")) continue;
    if (std::ranges::count(backends, backend) == 0) backends.push_back(backend);
  }
  const Installation& installation = describe_installation();
  std::ostream& out = terminal_of(options);
  out << text("crossref {} with PyTorch {} in {}\n", crossref_version(), installation.torch_version,
              installation.torch_lib)
      << std::flush;
  Json json = Json::object();
  bool is_broken = false;
  bool is_missed = false;
  examine_all(backends, [&](const std::string& backend, const Checkup& checkup) {
    const std::string_view health = health_names.at(static_cast<std::size_t>(checkup.health));
    out << text("{:9} {:7} {}\n", backend, health, checkup.detail) << std::flush;
    json[backend] = {{"status", health}, {"detail", checkup.detail}};
    is_broken = is_broken || checkup.health == Health::broken;
    is_missed = is_missed || (checkup.health == Health::absent && !options.backends.empty());
  });
  write_json_output(options, [&](std::ostream& file) { file << dump(Json{{"backends", json}}) << '\n'; });
  return is_broken ? 1 : is_missed ? 2 : 0;
}

}  // namespace crossref::commands
