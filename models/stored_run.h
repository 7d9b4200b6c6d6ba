// A run that `--save-run` keeps, so that another build, or other code of the model, can be compared with it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/trace.h"
#include "opinfo/graph/graph.h"
#include "reports/results/report.h"

namespace crossref::models {

inline constexpr int run_format = 1;

struct StoredRun {
  struct Value {
    std::string key;
    std::string module;
    Sketch reference;
    std::optional<Sketch> candidate;
  };

  struct Output {
    Deviation candidate;
    // The first release stored neither.
    std::optional<Shape> sizes;
    std::string value;  ///< Its key.
  };

  std::string description;  ///< Names its LibTorch release and its candidate.
  bool passed = true;
  bool same_graph = false;      ///< It is known to be of the very calls of the graph that it was read for.
  std::vector<Value> values;    ///< A view has none, unless it is an output.
  std::vector<Output> outputs;  ///< Those that are no probes, in the graph's order.
  std::vector<Deviation> probes;
  std::map<std::size_t, int64_t> flips;
};

struct RunToStore {
  std::string description;
  bool passed = true;
  const Trace& reference;
  const std::vector<Array>& reference_outputs;
  const Trace& candidate;
};

/// The values' names, with a number after those that repeat.
std::vector<std::string> keys_of(const Graph& graph);

void write_run(const std::string& path, const Graph& graph, const Env& env, const RunToStore& run);

/// Throws InputError, also if the run is of other weights, inputs or dtype.
StoredRun read_run(const std::string& path, const Graph& graph);

}  // namespace crossref::models
