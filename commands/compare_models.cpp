// The command `compare`. Python makes the comparison, and this reports it.
#include "base/file_bytes.h"
#include "base/input_error.h"
#include "commands/commands.h"
#include "harness/torch/environment.h"
#include "reports/render/report_reader.h"

namespace crossref::commands {

int compare_models(const Options& options) {
  if (!options.model.live) throw InputError("compare: this build compares only live modules");
  require_outputs_writable(options);
  // Its files hold no cases.
  Options without_files = options;
  without_files.files.clear();
  const harness::Job job = to_job(without_files);

  const std::string& name = options.files.at(0);
  harness::JobResult outcome{.report = parse_comparison(FileBytes(name, max_report_bytes).view(), name)};
  outcome.report.env = harness::describe_environment(job.settings);
  outcome.report.request = job.request;
  outcome.report.model->layers = options.model.layers;
  return report_outcome(options, outcome);
}

}  // namespace crossref::commands
