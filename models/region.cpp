#include "models/region.h"

#include <algorithm>

#include "models/pt2/pt2.h"
#include "models/sweep.h"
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

/// The model's own nodes, so that the same flags make the same candidate of it.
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
  RegionTrial trial{
      .trace = model.run(ways, /*sketches=*/false,
                         [&](GraphExecutor& executor, Activity& activity, const Watched::Send& send) {
                           executor.run_until(range.begin, ways);
                           if (executor.trace().stopped) return;
                           Graph region;
                           try {
                             region = executor.region(range.end);
                             send(write_model(with_own_nodes(region)));
                           } catch (const std::runtime_error&) {
                             // It reads a number that the data decides, which a model of its
                             // own cannot.
                             return;
                           }
                           Trace found;
                           if (const std::optional<Fault> fault = fault_of(model, region, alone, activity))
                             found.faults = {*fault};
                           send(pack(found));
                         })};
  if (model.messages.empty()) return trial;
  trial.file = model.messages[0];
  const bool crashed = model.messages.size() == 1;
  const std::vector<Fault> faults = crashed ? trial.trace.faults : unpack_trace(model.messages[1]).faults;
  if (!faults.empty()) trial.fault = faults[0];
  if (crashed) trial.trace = model.run(ways);
  return trial;
}

}  // namespace crossref::models
