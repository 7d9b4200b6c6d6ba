#include "models/region.h"

#include <algorithm>

#include "models/pt2/pt2.h"
#include "models/sweep.h"
#include "models/writes.h"
#include "opinfo/graph/rewrite.h"

namespace crossref::models {

using namespace harness;

namespace {

std::optional<Fault> fault_of(const ModelRuns& model, const Graph& region, const Alone& alone,
                              Activity& activity) {
  const std::size_t nodes = region.nodes.size();
  const Graph wide = in_float64(region);
  GraphExecutor exact(wide, {}, activity);
  exact.run_until(nodes, Ways(nodes, Way::ideal));
  std::vector<Array> reference;
  while (reference.size() < region.outputs.size()) reference.push_back(exact.output(reference.size()));
  const auto run = [&](const GraphExecutor::Options& options, Way way) {
    GraphExecutor executor(region, options, activity);
    return finish_run(executor, region, Ways(nodes, way), reference);
  };
  std::vector<Deviation> allowed = run({}, Way::baseline).outputs;
  if (exact.trace().stopped || allowed.size() != reference.size()) return std::nullopt;
  GraphExecutor::Options one_at_a_time = model.candidate_options();
  one_at_a_time.isolates = true;
  const std::vector<Deviation> apart =
      alone.trusted ? run(one_at_a_time, Way::candidate).outputs : std::vector<Deviation>();
  for (std::size_t i = 0; i < apart.size(); ++i) allowed[i].rmse = std::max(allowed[i].rmse, apart[i].rmse);

  const Trace together = run(model.candidate_options(), Way::candidate);
  for (const Result& result : judge(region, together, allowed, model.job.job.settings).results) {
    for (const Failure& failure : result.findings.failures)
      return Fault{.check = failure.check, .message = text("{}: {}", result.sample, failure.message)};
  }
  if (!together.broken_promise.empty()) return together.broken_promise[0];
  // A kernel that keeps state is as wrong one at a time as it is together.
  return check_in_turn(model, region, alone.passed, activity);
}

/// Restores the model's original nodes, so that the same flags turn the saved region into the same candidate.
Graph with_own_nodes(Graph region) {
  std::vector<Node> own;
  for (const Node& node : region.nodes) {
    if (node.replaces.empty()) own.push_back(node);
    own.insert(own.end(), node.replaces.begin(), node.replaces.end());
  }
  region.nodes = std::move(own);
  return region;
}

}  // namespace

RegionTrial try_region(ModelRuns& model, const Ways& ways, Range range, const Alone& alone) {
  RegionTrial trial{.trace =
                        model.run(ways, /*sketches=*/false, [&](GraphExecutor& executor, RunParent& parent) {
                          executor.run_until(range.begin, ways);
                          if (executor.trace().stopped) return;
                          Graph region;
                          try {
                            region = executor.region(range.end);
                            std::ranges::move(written_inputs(region), std::back_inserter(region.outputs));
                            parent.send(RegionFile{write_model(with_own_nodes(region))});
                          } catch (const std::runtime_error&) {
                            // The region reads a data-dependent number, so it cannot be a model of its own.
                            return;
                          }
                          parent.send(RegionVerdict{fault_of(model, region, alone, parent.activity())});
                        })};
  if (model.messages.empty()) return trial;
  trial.file = std::get<RegionFile>(model.messages[0]).content;
  if (model.messages.size() > 1) {
    trial.fault = std::get<RegionVerdict>(model.messages[1]).fault;
    return trial;
  }
  // The region killed the worker, so the run that it interrupted is repeated without it.
  if (!trial.trace.faults.empty()) trial.fault = trial.trace.faults[0];
  trial.trace = model.run(ways);
  return trial;
}

}  // namespace crossref::models
