// The checks that judge a kernel's execution. docs/checks.md says when each fails.
#pragma once

#include <string>
#include <vector>

#include "harness/cases/subject.h"
#include "harness/torch/execution.h"
#include "reports/results/report.h"

namespace crossref::harness {

/// A call that returned, and all that is known of it.
struct Trial {
  const Subject& subject;
  const Inputs& inputs;
  const Case& call;
  std::optional<DType> dtype;  ///< The dtype under test.
  std::string device;
  const Execution& first;
  const Execution& second;  ///< The same call again, with the other poison.
  const Outputs* want;      ///< Null if no reference gives a value.

  /// The same trial of another execution.
  [[nodiscard]] Trial of(const Execution& other) const {
    return {subject, inputs, call, dtype, device, other, other, want};
  }
};

/// What the kernel gave for each of `want`, in that order. Null where it gave nothing.
std::vector<const ObservedTensor*> pair_outputs(const Execution& execution, const Outputs& want);

/// "output 1: ", "'running_mean': ", or nothing for an op's only output.
std::string output_label(const Outputs& want, std::size_t index);

/// For each output, the places of the elements that went uncompared because a tie decides them. It may be
/// shorter than the outputs.
using Undecided = std::vector<std::vector<int64_t>>;

/// `shape`, `dtype`, `rmse`, `element` and `nonfinite`. It clears `result.unchecked` if it has checked
/// values.
Undecided check_values(const Trial& trial, Result& result);

/// `gpu`: the call must give right values in each other way to launch it.
void check_other_modes(const Trial& trial, const std::vector<std::pair<std::string, Execution>>& modes,
                       Findings& findings);

/// `random`, for an op whose two runs had the same seed. It runs the kernel twice more.
void check_randomness(const Trial& trial, Executor& executor, Result& result);

/// `mutation`, `alias`, `determinism`, and unwritten outputs for `memory`.
void check_effects(const Trial& trial, Findings& findings);

/// `stride`, `memory_format` and `meta`. `meta` is the call on meta tensors, if the op has a kernel for them.
void check_layout(const Trial& trial, const std::optional<Execution>& meta, Findings& findings);

}  // namespace crossref::harness
