// What the backends sim32, sim64 and simcuda have in common: how a simulated call becomes a verdict.
#pragma once

#include <cstdint>
#include <string>

#include "reports/results/findings.h"
#include "sim/source/simulate.h"

namespace crossref::harness {

/// The work that one call may do: $CROSSREF_SIM_BUDGET, or else `usual`. Throws InputError for a bad value.
std::uint64_t work_budget(std::uint64_t usual);

/// Adds the faults to the findings: `timeout` for an endless loop, and one `gpu` failure for the rest. If the
/// call did not run to its end, it then throws Declined or TooLarge, or InputError for what cannot be
/// simulated. `what` names the op and the backend. It ignores Outcome::error.
void judge_simulation(const sim::Outcome& outcome, const std::string& what, Findings& findings);

/// Marks a call in which no GPU kernel ran. Its case is skipped, unless a check fails.
void note_no_launch(Findings& findings);

}  // namespace crossref::harness
