#include "harness/checks/launch_check.h"

#include "harness/checks/value_check.h"

namespace crossref::harness {

namespace {

void check_other_modes(const Trial& trial, const std::vector<std::pair<std::string, Execution>>& modes,
                       Findings& findings) {
  bool all_ran = !modes.empty();
  for (const auto& [way, execution] : modes) {
    if (!execution.declined.empty()) {
      findings.skip(Check::gpu, execution.declined);
      all_ran = false;
    } else if (execution.raised) {
      findings.fail(Check::gpu, text("{}, it raises: {}", way, execution.raised->message));
    } else {
      Result result{.findings = execution.findings};
      check_values(trial.of(execution), result);
      for (const Failure& failure : result.findings.failures) {
        findings.fail(Check::gpu, text("{}, it fails {}: {}", way, name(failure.check), failure.message));
      }
    }
  }
  if (all_ran) findings.pass(Check::gpu);
}

}  // namespace

Next launch_check(CheckContext& context) {
  const Trial& trial = context.trial;
  Findings& findings = context.result.findings;
  if (!context.result.unchecked.empty() || !findings.failures.empty() || trial.call.repeat ||
      trial.subject.info.random.misfit)
    return Next::go_on;
  context.enter(Phase::kernel);
  const auto modes = context.executor.run_in_other_modes(*trial.subject.op, trial.inputs, context.watched);
  context.enter(Phase::reference);
  check_other_modes(trial, modes, findings);
  context.spoiled = findings.failed(Check::gpu) || (!modes.empty() && !findings.passed(Check::gpu));
  return Next::go_on;
}

}  // namespace crossref::harness
