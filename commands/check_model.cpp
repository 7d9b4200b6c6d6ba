// The commands `model` and `bisect`.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/files.h"
#include "base/input_error.h"
#include "base/shell.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/live_replays.h"
#include "models/run_model_job.h"
#include "opinfo/case/schema.h"

namespace crossref::commands {

using namespace harness;
using namespace models;

namespace {

/// The memory in which a worker records Python's module for the process that reads it as a model.
class Recording {
 public:
  Recording() : descriptor_(memfd_create("module.pt2", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "cannot record the module");
  }
  ~Recording() { close(descriptor_); }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// It is valid in this process and in those forked from it.
  [[nodiscard]] std::string path() const { return text("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

/// Splits "LEFT=RIGHT". Without an `=`, the left is empty.
OpPair split(const std::string& pair) {
  const std::size_t equals = pair.find('=');
  return {equals == std::string::npos ? "" : pair.substr(0, equals), pair.substr(equals + 1)};
}

std::string memory_format(const std::string& spelling) {
  const Parameter parameter{.kind = Parameter::Kind::memory_format};
  std::string plain = spelling;
  std::ranges::replace(plain, '-', '_');
  plain = *bind_value(parameter, plain, "--memory-format").as<std::string>();
  return plain == "preserve" ? "" : plain;
}

ModelJob to_model_job(const Options& options) {
  const ModelOptions& given = options.model;
  ModelJob model{.job = to_job_on_one_backend(options),
                 .path = given.path,
                 .inputs = given.inputs,
                 .fused = given.fused,
                 .package = given.package,
                 .live = given.live,
                 .bisect = options.command == Command::bisect,
                 .layers = given.layers,
                 .baseline = given.baseline,
                 .save_run = given.save_run,
                 .harvest = given.harvest,
                 .failures = options.saves_failures ? options.failures : ""};
  Job& job = model.job;
  if (job.dtypes.size() > 1) throw InputError("--dtype: a model has one candidate, so give one dtype");
  if (!job.dtypes.empty()) model.dtype = job.dtypes[0];
  if (model.dtype && (!is_floating(*model.dtype) || facts(*model.dtype).bytes == 1))
    throw InputError(text("--dtype: a model is cast to float32, float64, float16 or bfloat16, not {}",
                          name(*model.dtype)));
  if (!given.memory_format.empty()) model.memory_format = memory_format(given.memory_format);
  for (const std::string& like : given.likes) model.likes.push_back(split(like));
  for (const std::string& pair : given.replacements) {
    const auto& [own, other] = model.replacements.emplace_back(split(pair));
    if (own.empty() || other.empty())
      throw InputError(
          text("--replace: expected OP=OTHER_OP, MODULE:OP=OTHER_OP or @NODE=OTHER_OP, got '{}'", pair));
  }
  const bool changes_graph =
      model.fused || !model.replacements.empty() || !model.memory_format.empty() || job.backends[0] != "cpu";
  if (!model.package.empty() && changes_graph)
    throw InputError(
        "--package: it is the whole candidate, so --backend, --replace, --fused and --memory-format do not "
        "go with it");
  for (const std::string& path : {model.save_run, model.harvest}) {
    if (!path.empty()) require_writable(path);
  }
  return model;
}

}  // namespace

int check_model(const Options& options) {
  ModelJob job = to_model_job(options);
  std::optional<Recording> recording;
  if (job.live) job.path = recording.emplace().path();
  const auto& show = options.caller.on_progress;
  if (show) job.on_progress = [&](const Progress& progress) { show(&progress); };
  JobResult outcome = run_model_job(job);
  if (show) show(nullptr);
  if (!outcome.report.model) return report_outcome(options, outcome);
  outcome.report.model->layers = options.model.layers;
  save_compile_config(options, outcome.report);
  const ReplayCommand command = replay_command(options, outcome.report.request);
  for (Culprit& culprit : outcome.report.model->culprits) {
    if (!culprit.replay.empty())
      culprit.replay = command.line("model " + culprit.replay, {job.job.backends[0]});
  }
  return report_outcome(options, outcome);
}

}  // namespace crossref::commands
