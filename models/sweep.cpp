#include "models/sweep.h"

#include <algorithm>
#include <list>
#include <set>

#include "base/input_error.h"
#include "harness/backends/backend.h"
#include "harness/cases/captured_case.h"
#include "harness/run/case_runner.h"
#include "harness/run/child.h"
#include "opinfo/case/case_file.h"
#include "reports/results/packed_result.h"

namespace crossref::models {

using namespace harness;

CROSSREF_PACKED_FIELDS(NodeResult, node, result, overflows, side_file)

namespace {

/// Once failures have saved this many bytes of tensors, later ones are saved with similar random values.
constexpr std::size_t most_saved_bytes = std::size_t{1} << 30;

struct Visit {
  std::size_t node = 0;
  Case call;
  Inputs inputs;
  bool overflows = false;
  std::string obstacle;  ///< Why it has no inputs.
};

bool touches_tensors(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.makes(),
                             [&](std::size_t value) { return graph.values[value].type.has_value(); }) ||
         std::ranges::any_of(find_operator(node.op)->schema.parameters, &Parameter::written);
}

void visit_nodes(const Graph& graph, Activity& activity, const std::function<void(Visit)>& visit) {
  GraphExecutor executor(graph, {}, activity);
  const Ways ways(graph.nodes.size(), Way::ideal);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    Visit next{.node = index, .call = {.op = node.op, .sample = node.label()}};
    try {
      if (executor.trace().stopped) throw Declined("an earlier node cannot be run in float64");
      next.inputs = executor.next_call();
      next.call = case_of(graph, node, next.inputs);
    } catch (const InputError&) {
      throw;
    } catch (const std::runtime_error& error) {
      next.obstacle = error.what();
    }
    executor.run_until(index + 1, ways);
    next.overflows = !executor.trace().overflows.empty() && executor.trace().overflows.back() == index;
    activity.enter(Phase::idle);
    if (touches_tensors(graph, node)) visit(std::move(next));
  }
}

/// Runs `work` in a worker, as one run of the model, and returns what it sends.
template <class Reply>
std::vector<Reply> replies_of(ModelRuns& model, const std::function<void(Parent<Reply>&)>& work) {
  ++model.runs;
  Child<Reply> worker({.timeout = model.job.job.timeout}, [&](Parent<Reply>& parent) {
    parent.activity().enter(Phase::inputs);
    work(parent);
  });
  std::vector<Reply> replies = worker.receive_all();
  if (worker.death())
    throw std::runtime_error(text("at the node {}, {}",
                                  model.graphs.candidate.nodes.at(worker.activity().position).label(),
                                  worker.death()->message));
  return replies;
}

/// A backend on the CPU leaves the ops that it lacks to ATen.
std::string backend_for(const ModelRuns& model, const std::string& op) {
  const bool has_it = model.backend.runs(op) || model.backend.device_type() != "cpu";
  return has_it ? model.job.job.backends[0] : "cpu";
}

Result run_case(const ModelRuns& model, const Visit& visit, Activity& activity) {
  const std::string backend = backend_for(model, visit.call.op);
  const std::unique_ptr<Backend> cpu = make_backend("cpu");
  CaseRunner runner(backend == "cpu" ? *cpu : model.backend, backend, model.job.job.refuses,
                    [&](Phase phase) { activity.enter(phase); });
  return runner.run(visit.call, visit.inputs);
}

/// Each check has a forked worker, which shares the inputs, while the model runs on.
class NodeChecks {
 public:
  NodeChecks(const ModelRuns& model, Parent<NodeResult>& parent)
      : model_(model), job_(model.job.job), parent_(parent) {}

  void start(Visit visit) {
    if (std::ssize(running_) == job_.workers) finish_oldest();
    Running& check = running_.emplace_back(std::move(visit));
    Case& call = check.visit.call;
    call.settings = job_.settings;
    for (ExpectedOutput& promise : call.promises) promise.finite = check.visit.overflows;
    check.backend = backend_for(model_, call.op);
    if (!check.visit.obstacle.empty()) return;
    check.worker.emplace(ChildOptions{.timeout = job_.timeout}, [&](Parent<Result>& parent) {
      parent.activity().enter(Phase::inputs);
      parent.send(run_case(model_, check.visit, parent.activity()));
    });
  }

  void finish() {
    while (!running_.empty()) finish_oldest();
  }

 private:
  struct Running {
    Visit visit;
    std::string backend;
    std::optional<Child<Result>> worker;
  };

  void finish_oldest() {
    auto& [visit, backend, worker] = running_.front();
    Result result = empty_result(visit.call, backend);
    result.unchecked = visit.obstacle;
    std::vector<Result> replies = worker ? worker->receive_all() : std::vector<Result>();
    if (const std::optional<Death> death = worker ? worker->death() : std::nullopt) {
      result.unchecked = death->message;
      if (death->check) result.findings.fail(*death->check, death->message);
    } else if (worker) {
      result = std::move(replies.at(0));
    }
    SavedCase saved;
    if (!result.findings.failures.empty()) {
      saved = saved_bytes_ < most_saved_bytes ? with_real_values(visit.call, visit.inputs)
                                              : SavedCase{with_similar_values(visit.call, visit.inputs)};
      saved_bytes_ += saved.side_file.size();
      result.case_json = write_case(saved.call);
    }
    parent_.send({visit.node, std::move(result), visit.overflows, std::move(saved.side_file)});
    running_.pop_front();
  }

  const ModelRuns& model_;
  const Job& job_;
  Parent<NodeResult>& parent_;
  std::list<Running> running_;
  std::size_t saved_bytes_ = 0;
};

}  // namespace

std::vector<NodeResult> check_nodes(ModelRuns& model, const std::vector<bool>& chosen) {
  return replies_of<NodeResult>(model, [&](Parent<NodeResult>& parent) {
    NodeChecks checks(model, parent);
    visit_nodes(model.graphs.candidate, parent.activity(), [&](Visit visit) {
      if (chosen.empty() || chosen[visit.node]) checks.start(std::move(visit));
    });
    checks.finish();
  });
}

std::optional<Fault> check_in_turn(const ModelRuns& model, const Graph& region,
                                   const std::vector<std::string>& names, Activity& activity) {
  std::optional<Fault> fault;
  visit_nodes(region, activity, [&](Visit visit) {
    const Node& node = region.nodes[visit.node];
    if (fault || !visit.obstacle.empty() || visit.overflows || std::ranges::count(names, node.name) == 0)
      return;
    visit.call.settings = model.job.job.settings;
    const std::vector<Failure> failures = run_case(model, visit, activity).findings.failures;
    if (!failures.empty())
      fault = {.check = failures[0].check,
               .message = text("{}, after earlier calls: {}", node.name, failures[0].message)};
  });
  return fault;
}

std::string harvest(ModelRuns& model) {
  const std::vector<std::string> lines = replies_of<std::string>(model, [&](Parent<std::string>& parent) {
    std::set<std::string> seen;
    visit_nodes(model.graphs.candidate, parent.activity(), [&](Visit visit) {
      // The expected strides and dtypes apply to this model's kernels, and a harvested case is for any
      // kernel.
      visit.call.promises.clear();
      Case bare = visit.call;
      bare.sample.clear();
      if (visit.obstacle.empty() && seen.insert(write_case(bare)).second)
        parent.send(write_case(with_similar_values(visit.call, visit.inputs)) + "\n");
    });
  });
  return join(lines, "");
}

}  // namespace crossref::models
