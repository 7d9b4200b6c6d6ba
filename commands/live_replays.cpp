#include "commands/live_replays.h"

#include <algorithm>

#include "base/files.h"
#include "base/input_error.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace crossref::commands {
namespace {

/// What the command prints when Caller::rehearsal takes the place of its program.
std::string rehearse(const Caller& caller, const std::string& command) {
  return run_process({"sh", "-c", caller.rehearsal + command.substr(caller.program.size())}).output;
}

bool has_failed(const std::string& printed, const std::string& sample) {
  return printed.find(text("\nfails: {}\n", sample)) != std::string::npos;
}

}  // namespace

void save_compile_config(const Options& options, Report& report) {
  if (options.caller.compile_config.empty() || !options.saves_failures || report.model->culprits.empty())
    return;
  try {
    const std::string path = save(options.failures, "compile_config", ".py", options.caller.compile_config);
    report.request.replay_flags.insert(report.request.replay_flags.end(), {"--import", path});
  } catch (const InputError& error) {
    report.model->notes.emplace_back(error.what());
  }
}

void withdraw_passing_replays(const Options& options, Report& report, std::string& replay_all) {
  std::string printed = replay_all.empty() ? "" : rehearse(options.caller, replay_all);
  bool any_case_fails = false;
  for (Result& result : report.results) {
    if (result.replay.empty()) continue;
    if (replay_all.empty()) printed = rehearse(options.caller, result.replay);
    if (!has_failed(printed, result.sample)) result.replay.clear();
    any_case_fails = any_case_fails || !result.replay.empty();
  }
  if (!any_case_fails) replay_all.clear();

  std::vector<std::string> withdrawn;
  for (Culprit& culprit : report.model->culprits) {
    if (culprit.replay.empty()) continue;
    const bool is_region = culprit.sample.empty();
    if (is_region ? rehearse(options.caller, culprit.replay).find("\nfails: ") != std::string::npos
                  : std::ranges::count(report.results, culprit.replay, &Result::replay) > 0)
      continue;
    culprit.replay.clear();
    withdrawn.push_back(culprit.node);
  }
  if (withdrawn.empty()) return;
  report.model->notes.push_back(text(
      "No command replays {}{}: the fault needs something that only this program has set up, such as its own "
      "op or lowering. Move that into a module that the program imports, and give args=[\"--import\", FILE]. "
      "The inputs are in {}.",
      withdrawn[0], withdrawn.size() > 1 ? text(" or {} more", withdrawn.size() - 1) : "", options.failures));
}

}  // namespace crossref::commands
