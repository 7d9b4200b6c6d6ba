// A run that `--save-run` keeps, so that another build can be compared with it.
#pragma once

#include <string>

#include "harness/model/trace.h"
#include "opinfo/graph.h"
#include "reports/report.h"

namespace crossref {

inline constexpr int run_format = 1;

struct StoredRun {
  std::string description;  ///< Its LibTorch, and its candidate.
  bool passed = true;
  Trace reference;  ///< Only the sketches.
  Trace candidate;  ///< The sketches, the flips and the outputs.
};

void write_run(const std::string& path, const Graph& graph, const Env& env, const StoredRun& run);

/// Throws InputError, also if the run is of other weights, inputs or dtype.
StoredRun read_run(const std::string& path, const Graph& graph);

}  // namespace crossref
