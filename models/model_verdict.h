// The verdict on a model's outputs. docs/models.md gives the rule and its reasons.
#pragma once

#include <vector>

#include "models/trace.h"
#include "opinfo/graph/graph.h"
#include "reports/results/report.h"

namespace crossref::models {

struct OutputsVerdict {
  std::vector<OutputError> errors;  ///< One for each name of an output, the worst first.
  std::vector<Result> results;      ///< One for each output's name, and one for a fault of the run.
  std::vector<double> limits;       ///< For each of the graph's outputs.

  [[nodiscard]] bool passed() const;
};

/// The limit on the RMSE of an ordinary floating-point result of `dtype`. `baseline` is the baseline's RMSE,
/// and `signal` the RMS of the float64 result.
double output_limit(double baseline, double signal, DType dtype, bool training, bool tf32);

/// `baseline` has a deviation for each of the graph's outputs.
OutputsVerdict judge(const Graph& graph, const Trace& candidate, const std::vector<Deviation>& baseline,
                     const Settings& settings);

}  // namespace crossref::models
