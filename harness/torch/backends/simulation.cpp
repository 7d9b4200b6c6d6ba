#include "harness/torch/backends/simulation.h"

#include <cstdlib>

#include "base/array.h"
#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/backend.h"

namespace crossref::harness {

std::uint64_t work_budget(std::uint64_t usual) {
  const char* given = std::getenv("CROSSREF_SIM_BUDGET");
  if (given == nullptr) return usual;
  char* end = nullptr;
  const double units = std::strtod(given, &end);
  if (*end != '\0' || !(units >= 1 && units <= 1e18)) {
    throw InputError(
        text("CROSSREF_SIM_BUDGET: expected a positive number such as 1e9, but got '{}'", given));
  }
  return static_cast<std::uint64_t>(units);
}

void judge_simulation(const sim::Outcome& outcome, const std::string& what, Findings& findings) {
  std::vector<std::string> messages;
  for (const sim::Fault& fault : outcome.faults) {
    if (fault.kind == sim::FaultKind::endless_loop) {
      findings.fail(Check::timeout, fault.message);
    } else {
      messages.push_back(fault.message);
    }
  }
  if (!messages.empty()) findings.fail(Check::gpu, join(messages, "\n"));
  if (outcome.stopped) throw Declined("the simulator stopped the kernel at its fault");
  // This is an error and not a skip, or else the op would pass on the cases that never reach the kernel.
  if (outcome.unsupported) {
    throw InputError(
        text("{}: {}. Leave out the cases that reach it with --op or --dtype", what, outcome.declined));
  }
  // Skipping a case as too large discards its findings, so do that only if nothing has failed.
  if (outcome.too_large && findings.failures.empty()) throw TooLarge(outcome.declined);
  if (!outcome.declined.empty()) throw Declined(outcome.declined);
}

void note_no_launch(Findings& findings) {
  findings.skip(Check::gpu, "no kernel was launched", Skip::not_run);
}

}  // namespace crossref::harness
