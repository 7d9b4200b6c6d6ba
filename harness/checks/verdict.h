// Judges the values of a call's outputs: first by the plain rule, and then, while they fail, with each
// allowance that costs further calls of the reference.
#pragma once

#include <optional>
#include <vector>

#include "harness/checks/checks.h"

namespace crossref::harness {

struct Verdict {
  Findings findings;  ///< On `rmse`, `element` and `nonfinite`.
  std::optional<double> rmse;
  std::optional<double> worst;
  bool swamped = false;
  bool beyond_noise = false;  ///< A floating output that need not be exact is wrong.
  bool hopeless = false;      ///< One is wrong by more than further draws could explain.
  bool out_of_range = false;  ///< The sample is too large for the reference itself in this dtype.
  bool eager_only = false;    ///< As in Result.
  Undecided undecided;

  [[nodiscard]] bool passed() const { return findings.failures.empty(); }
};

/// Whether the kernel may give float32 for this result of a half type, as a loss does.
bool may_be_float32(const Trial& trial, const Output& want);

/// `got` has an entry for each of `trial.want`, which is null if that output cannot be compared.
Verdict judge_values(const Trial& trial, const std::vector<const Array*>& got);

}  // namespace crossref::harness
