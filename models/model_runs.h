// The runs of one model, each in a worker of its own, and the verdict on any of them.
#pragma once

#include <functional>

#include "harness/backends/backend.h"
#include "harness/run/child.h"
#include "models/candidate.h"
#include "models/choices.h"
#include "models/drift.h"
#include "models/model_verdict.h"
#include "models/torch/graph_executor.h"

namespace crossref::models {

/// Runs the executor's graph to its end, and compares its outputs with `reference`.
Trace finish_run(GraphExecutor& executor, const Graph& graph, const Ways& ways,
                 const std::vector<Array>& reference);

/// A region of the model, as the content of a model file of its own.
struct RegionFile {
  std::string content;
};
CROSSREF_PACKED_FIELDS(RegionFile, content)

/// What a region does wrong when it runs alone, if anything.
struct RegionVerdict {
  std::optional<Fault> fault;
};
CROSSREF_PACKED_FIELDS(RegionVerdict, fault)

/// What the worker of one run sends. Its trace comes last.
using RunReply = std::variant<Trace, Array, Choices, RegionFile, RegionVerdict>;
using RunParent = harness::Parent<RunReply>;

class ModelRuns {
 public:
  using Visit = std::function<void(GraphExecutor&, RunParent&)>;

  /// Runs the reference and the baseline. Throws InputError, also if the reference cannot run.
  ModelRuns(const ModelJob& job, harness::Backend& backend, Env env);

  /// Runs the candidate, with each node run as `ways` says. `visit` is called in the worker before the run,
  /// and what it sends is in `messages` afterwards.
  Trace run(const Ways& ways, bool sketches = false, const Visit& visit = {});

  /// Runs `work` in a worker, as one run of the model, and returns what it sends. `what` names the run in the
  /// progress line. If the worker dies, `death` gets the cause and the node.
  template <class Reply>
  std::vector<Reply> replies_of(std::string_view what,
                                const std::function<void(harness::Parent<Reply>&)>& work,
                                std::optional<Fault>& death) {
    constexpr int between_checks_ms = 50;
    ++runs;
    harness::Child<Reply> worker({.timeout = job.job.timeout}, [&](harness::Parent<Reply>& parent) {
      parent.activity().enter(harness::Phase::inputs);
      work(parent);
    });
    std::vector<Reply> replies;
    while (!worker.has_ended()) {
      show_progress(what, worker.activity().position);
      if (std::optional<Reply> reply = worker.receive(between_checks_ms))
        replies.push_back(*std::move(reply));
    }
    if (worker.death())
      death = {worker.activity().position, worker.death()->check.value_or(Check::timeout),
               worker.death()->message};
    return replies;
  }

  /// The candidate itself, which may be a package.
  Trace run_candidate();

  /// Python's live module under torch.compile up to that stage, or without it for "eager".
  Trace run_live(const std::string& stage);

  [[nodiscard]] OutputsVerdict verdict_on(const Trace& trace) const;

  /// Whether the outputs pass, and every node's result has the dtype, sizes and strides that the model
  /// expects.
  [[nodiscard]] bool passes(const Trace& trace) const;

  /// The first node whose result is not as the model expects, as a result with the tables applied. It is
  /// empty if there is none, or if the op's own meta kernel declares the difference.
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
  const std::vector<bool> searched;  ///< For each node, whether the job's layers hold it.
  Trace reference;
  Trace baseline;
  std::optional<StoredRun> stored;  ///< If there is one, its candidate is the baseline.
  std::optional<Drift> drift;       ///< The change from the stored run.
  int runs = 0;
  std::vector<RunReply> messages;  ///< What the last run's worker sent besides its trace.

 private:
  using Work = std::function<Trace(RunParent&)>;

  Trace in_worker(std::string_view what, const Settings& settings, const Work& work);
  void show_progress(std::string_view what, std::size_t node) const;

  void run_baseline(const GraphExecutor::Options& options, const Settings& settings);
  void adopt_stored_baseline(const GraphExecutor::Options& options, const Settings& settings);

  /// Runs code that gives only the model's final results, such as a package. `what` names it in messages.
  Trace run_outside(const std::string& what, const std::function<std::vector<Array>(Findings&)>& run);

  [[nodiscard]] GraphExecutor::Options with_choices(GraphExecutor::Options options,
                                                    const Trace* yardstick) const;

  void require_support(const Trace& trace) const;

  std::vector<Array> outputs_;
  Choices choices_;
};

}  // namespace crossref::models
