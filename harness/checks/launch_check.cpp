#include "harness/checks/launch_check.h"

#include <algorithm>

#include "harness/checks/value_check.h"

namespace crossref::harness {

namespace {

void check_other_modes(const Trial& trial, const std::vector<std::pair<std::string, Execution>>& modes,
                       Findings& findings) {
  std::string declined;
  for (const auto& [way, execution] : modes) {
    Result result{.findings = execution.findings};
    if (execution.raised && result.findings.failures.empty()) {
      findings.fail(Check::gpu, text("{}, it raises: {}", way, execution.raised->message));
    } else if (!execution.declined.empty()) {
      declined = execution.declined;
    } else if (result.findings.failures.empty()) {
      check_values(trial.of(execution), result);
    }
    for (const Failure& failure : result.findings.failures) fail_in_mode(way, failure, findings);
    if (result.findings.failures.empty() && execution.declined.empty()) findings.pass(Check::gpu);
  }
  // The check has passed in part, and Findings::skip() would then say nothing.
  if (!declined.empty() && !findings.failed(Check::gpu))
    findings.skips.push_back({.check = Check::gpu, .reason = declined, .kind = Skip::declined});
}

}  // namespace

void fail_in_mode(const std::string& way, const Failure& failure, Findings& findings) {
  const std::string check = failure.check == Check::gpu ? "" : text("it fails {}: ", name(failure.check));
  findings.fail({.check = Check::gpu,
                 .message = text("{}, {}{}", way, check, failure.message),
                 .incoming_layout = failure.incoming_layout});
}

Next launch_check(CheckContext& context) {
  const Trial& trial = context.trial;
  Findings& findings = context.result.findings;
  const bool launched_nothing = std::ranges::count(findings.skips, Check::gpu, &SkippedCheck::check) > 0;
  if (!context.result.unchecked.empty() || !findings.failures.empty() || launched_nothing ||
      context.spoiled || trial.call.repeat || trial.subject.info.random.misfit)
    return Next::go_on;
  context.enter(Phase::kernel);
  const auto modes = context.executor.run_in_other_modes(*trial.subject.op, trial.inputs, context.watched);
  context.enter(Phase::reference);
  check_other_modes(trial, modes, findings);
  context.spoiled = !modes.empty() && !context.executor.healthy();
  return Next::go_on;
}

}  // namespace crossref::harness
