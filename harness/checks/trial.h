// A finished call of a kernel, together with what its reference expects.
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
  const Execution& second;  ///< A second run of the same call, with a different poison value.
  const Outputs* want;      ///< Null if no reference gives a value.

  /// Whether the kernel ran on a GPU, real or virtual. The source simulator's arithmetic is the CPU's.
  [[nodiscard]] bool is_on_gpu() const { return device == "cuda"; }

  /// Why two runs of the kernel may differ, or "".
  [[nodiscard]] const std::string& nondeterminism() const {
    const OpInfo& info = subject.info;
    return info.nondeterministic.empty() && is_on_gpu() ? info.on_gpu.nondeterministic
                                                        : info.nondeterministic;
  }

  /// Whether the setting that has this allowance's name is on.
  [[nodiscard]] bool allows(Allowance allowance) const;

  /// A copy of this trial that is judged by the settings of another case.
  [[nodiscard]] Trial as(const Case& other) const {
    return {subject, inputs, other, dtype, device, first, second, want};
  }

  /// A copy of this trial that judges another execution.
  [[nodiscard]] Trial of(const Execution& other) const {
    return {subject, inputs, call, dtype, device, other, other, want};
  }
};

/// The kernel's tensor for each entry of `want`, in that order, or null where it produced none.
std::vector<const ObservedTensor*> pair_outputs(const Execution& execution, const Outputs& want);

/// The prefix for messages about an output: "output 1: ", "'running_mean': ", or "" for an op's only output.
std::string output_label(const Outputs& want, std::size_t index);

/// For each output, the indices of the elements that were not compared because they depend on how a tie is
/// broken. It may have fewer entries than there are outputs.
using Undecided = std::vector<std::vector<int64_t>>;

}  // namespace crossref::harness
