// The runs of one model, each in a worker of its own, and the verdict on any of them.
#pragma once

#include <functional>

#include "harness/backends/backend.h"
#include "models/candidate.h"
#include "models/choices.h"
#include "models/drift.h"
#include "models/model_verdict.h"
#include "models/torch/graph_executor.h"
#include "models/watched.h"

namespace crossref::models {

/// Runs the machine's graph to its end, and compares its outputs with `reference`.
Trace finish_run(GraphExecutor& executor, const Graph& graph, const Ways& ways,
                 const std::vector<Array>& reference);

class ModelRuns {
 public:
  using Visit = std::function<void(GraphExecutor&, harness::Activity&, const Watched::Send&)>;

  /// Runs the reference and the baseline. Throws InputError, also if the reference cannot run.
  ModelRuns(const ModelJob& job, harness::Backend& backend, Env env);

  /// The candidate, with the nodes that `ways` says put right. `visit` may take a look on the way, and what
  /// it sends is then in `messages`.
  Trace run(const Ways& ways, bool sketches = false, const Visit& visit = {});

  /// The candidate itself, which may be a package.
  Trace run_candidate();

  /// Python's live module under torch.compile.
  Trace run_live();

  [[nodiscard]] OutputsVerdict verdict_on(const Trace& trace) const;

  /// Also, no promise is broken in a way that counts.
  [[nodiscard]] bool passes(const Trace& trace) const;

  /// The first broken promise, as a result of its node with the tables applied. Nothing if none counts.
  [[nodiscard]] std::optional<Result> promise_result(const Trace& trace) const;

  /// Sets the results' statuses, and gives a report that holds them.
  [[nodiscard]] Report report_of(std::vector<Result> results) const;

  /// The node, by its own op and module.
  [[nodiscard]] Culprit describe(std::size_t node) const;

  [[nodiscard]] GraphExecutor::Options candidate_options() const {
    return {.backend = &backend, .refuses = job.job.refuses};
  }

  [[nodiscard]] const std::vector<Array>& reference_outputs() const { return outputs_; }

  const ModelJob& job;
  harness::Backend& backend;
  const Env env;
  const Graphs graphs;
  Trace reference;
  Trace baseline;
  std::optional<StoredRun> stored;  ///< If there is one, its candidate is the baseline.
  std::optional<Drift> drift;       ///< From that run.
  int runs = 0;
  std::vector<std::string> messages;  ///< What the last run's worker sent besides its trace.

 private:
  using Work = std::function<Trace(harness::Activity&, const Watched::Send&)>;

  Trace in_worker(const Settings& settings, const Work& work);

  void run_baseline(const GraphExecutor::Options& options, const Settings& settings);
  void adopt_stored_baseline(const GraphExecutor::Options& options, const Settings& settings);

  /// For code that gives only the model's results. `what` names it.
  Trace run_outside(const std::string& what, const std::function<std::vector<Array>()>& run);

  [[nodiscard]] GraphExecutor::Options with_choices(GraphExecutor::Options options,
                                                    const Trace* yardstick) const;

  void require_support(const Trace& trace) const;

  std::vector<Array> outputs_;
  Choices choices_;
};

}  // namespace crossref::models
