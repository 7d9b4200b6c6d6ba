// The command `compare`. Python makes the comparison, and this reports it.
#include "base/file_bytes.h"
#include "base/input_error.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/text.h"
#include "commands/commands.h"
#include "harness/backends/plugins.h"
#include "harness/torch/environment.h"
#include "harness/torch/python_calls.h"
#include "reports/render/report_reader.h"

namespace crossref::commands {

using namespace harness;

namespace {

/// The command that searches only this module again. --layer takes the old model's paths, which a mapping
/// hides.
std::string replay_of(const Options& options, const Job& job, const Culprit& culprit) {
  const ModelOptions& model = options.model;
  if (culprit.module.empty() || !model.mapping.empty()) return "";
  std::vector<std::string> words = {"compare", options.files[0], options.files[1], "--layer", culprit.module};
  if (!model.inputs.empty()) words.insert(words.end(), {"--inputs", model.inputs});
  if (model.backward) words.emplace_back("--backward");
  for (const std::string& setting : options.settings) words.insert(words.end(), {"--set", setting});
  for (std::string& word : words) word = shell_quote(word);
  return replay_command(options, job.request).line(join(words, " "), {});
}

Report compare_files(const Options& options, const Job& job) {
  const ModelOptions& model = options.model;
  const Json request = {{"files", options.files},      {"inputs", model.inputs},
                        {"mapping", model.mapping},    {"layers", model.layers},
                        {"backward", model.backward},  {"settings", options.settings},
                        {"failures", options.failures}};
  if (!job.sources.files.empty())
    throw InputError(
        text("{}: `compare` loads a library, and does not build one", std::string(job.sources.files[0])));
  for (const auto& library : job.libraries) load_library(library);
  for (const std::string& module : job.imports) import_python(module);
  Report report = parse_comparison(compare_exported(dump(request)), "the comparison");
  for (Culprit& culprit : report.model->culprits) culprit.replay = replay_of(options, job, culprit);
  return report;
}

Report read_attached(const std::string& name) {
  return parse_comparison(FileBytes(name, max_report_bytes).view(), name);
}

}  // namespace

int compare_models(const Options& options) {
  require_outputs_writable(options);
  // Its files hold no cases.
  Options without_files = options;
  without_files.files.clear();
  const Job job = to_job(without_files);

  JobResult outcome{.report = options.model.live ? read_attached(options.files.at(0))
                                                 : compare_files(options, job)};
  outcome.report.env = describe_environment(job.settings);
  outcome.report.request = job.request;
  outcome.report.model->layers = options.model.layers;
  return report_outcome(options, outcome);
}

}  // namespace crossref::commands
