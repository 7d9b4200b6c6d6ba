// One call of a kernel that has returned, beside what its reference expects.
#pragma once

#include <string>
#include <vector>

#include "harness/cases/execution.h"
#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"
#include "reports/results/report.h"

namespace crossref::harness {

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

}  // namespace crossref::harness
