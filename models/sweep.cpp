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
  int64_t elements = 0;  ///< Of all its inputs.
  bool overflows = false;
  std::string obstacle;  ///< Why it has no inputs.
  Skip obstacle_kind = Skip::declined;
};

bool touches_tensors(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.makes(),
                             [&](std::size_t value) { return graph.values[value].type.has_value(); }) ||
         std::ranges::any_of(find_operator(node.op)->schema.parameters, &Parameter::written);
}

/// If `chosen` is not empty, it says for each node whether to visit it.
void visit_nodes(const Graph& graph, const std::vector<bool>& chosen, Activity& activity,
                 const std::function<void(Visit)>& visit) {
  GraphExecutor executor(graph, {}, activity);
  const Ways ways(graph.nodes.size(), Way::ideal);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if ((!chosen.empty() && !chosen[index]) || !touches_tensors(graph, node)) continue;
    activity.enter(Phase::reference);
    executor.run_until(index, ways);
    Visit next{.node = index, .call = {.op = node.op, .sample = node.label()}};
    try {
      if (executor.trace().stopped) throw Declined("an earlier node cannot be run in float64");
      next.inputs = executor.next_call();
      next.call = case_of(graph, node, next.inputs);
      next.inputs.values.for_each_tensor(
          [&](const std::string&, const Array& input) { next.elements += input.numel(); });
    } catch (const InputError&) {
      throw;
    } catch (const std::runtime_error& error) {
      next.obstacle = error.what();
      if (executor.trace().stopped) next.obstacle_kind = Skip::not_run;
      if (dynamic_cast<const TooLarge*>(&error) != nullptr) next.obstacle_kind = Skip::too_large;
    }
    executor.run_until(index + 1, ways);
    next.overflows = !executor.trace().overflows.empty() && executor.trace().overflows.back() == index;
    activity.enter(Phase::idle);
    visit(std::move(next));
  }
}

/// One run of the model, whose worker must not die.
template <class Reply>
std::vector<Reply> sweep(ModelRuns& model, std::string_view what,
                         const std::function<void(Parent<Reply>&)>& work) {
  std::optional<Fault> death;
  std::vector<Reply> replies = model.replies_of<Reply>(what, work, death);
  if (death)
    throw std::runtime_error(
        text("at the node {}, {}", model.graphs.candidate.nodes.at(death->node).label(), death->message));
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

/// Checks nodes in forked workers, which share their inputs, while the model runs on.
///
/// A fork costs more than most checks, so ATen's own kernels on the CPU share a worker with their neighbours.
/// Any other kernel has a worker to itself. A failure counts only if it is the first call of its worker, so
/// no node is blamed for what an earlier one did to the process.
class NodeChecks {
 public:
  NodeChecks(const ModelRuns& model, Parent<NodeResult>& parent)
      : model_(model), job_(model.job.job), parent_(parent) {}

  void add(Visit visit) {
    Case& call = visit.call;
    call.settings = job_.settings;
    for (ExpectedOutput& promise : call.promises) promise.finite = visit.overflows;
    if (!visit.obstacle.empty()) return send(visit, unchecked(visit, visit.obstacle_kind, visit.obstacle));
    const bool shares = find_operator(call.op)->is_aten && backend_for(model_, call.op) == "cpu";
    Visits alone;
    Visits& batch = shares ? waiting_ : alone;
    batch.push_back(std::move(visit));
    if (!shares || batch.size() == most_shared_nodes || elements_of(batch) >= most_shared_elements)
      start(std::exchange(batch, {}));
  }

  void finish() {
    if (!waiting_.empty()) start(std::exchange(waiting_, {}));
    while (!running_.empty()) finish_oldest();
  }

 private:
  using Visits = std::vector<Visit>;

  struct Running {
    Visits visits;
    std::optional<Child<Result>> worker;
  };

  static constexpr std::size_t most_shared_nodes = 128;
  static constexpr int64_t most_shared_elements = 1 << 22;
  /// Large nodes take turns, so that memory does not grow with the number of processors.
  static constexpr int64_t most_running_elements = 1 << 26;

  static int64_t elements_of(const Visits& visits) {
    int64_t elements = 0;
    for (const Visit& visit : visits) elements += visit.elements;
    return elements;
  }

  [[nodiscard]] bool is_full() const {
    int64_t elements = 0;
    for (const Running& each : running_) elements += elements_of(each.visits);
    return std::ssize(running_) > job_.workers || elements > most_running_elements;
  }

  void start(Visits visits) {
    Running& batch = running_.emplace_back(std::move(visits));
    while (running_.size() > 1 && is_full()) finish_oldest();
    fork_for(batch);
    if (is_full()) finish_oldest();
  }

  /// The worker stops after a failure.
  void fork_for(Running& batch) const {
    batch.worker.emplace(ChildOptions{.timeout = job_.timeout}, [&](Parent<Result>& parent) {
      for (const Visit& visit : batch.visits) {
        parent.activity().enter(Phase::inputs);
        const Result result = run_case(model_, visit, parent.activity());
        parent.send(result);
        if (has_failed(result)) break;
      }
    });
  }

  static bool has_failed(const Result& result) { return !result.findings.failures.empty(); }

  void finish_oldest() {
    Running& batch = running_.front();
    Visits& visits = batch.visits;
    while (true) {
      std::vector<Result> results = batch.worker->receive_all();
      const std::optional<Death> death = batch.worker->death();
      if (death) {
        // If it died after its last call, that call is to blame.
        if (results.size() == visits.size() || (!results.empty() && has_failed(results.back())))
          results.pop_back();
        if (results.empty()) {
          results.push_back(unchecked(visits[0], Skip::died, death->message));
          if (death->check) results[0].findings.fail(*death->check, death->message);
        }
      }
      if (results.size() > 1 && has_failed(results.back())) results.pop_back();
      for (std::size_t i = 0; i < results.size(); ++i) send(visits[i], std::move(results[i]));
      visits.erase(visits.begin(), visits.begin() + std::ssize(results));
      if (visits.empty()) break;
      fork_for(batch);
    }
    running_.pop_front();
  }

  [[nodiscard]] Result unchecked(const Visit& visit, Skip kind, const std::string& why) const {
    Result result = empty_result(visit.call, backend_for(model_, visit.call.op));
    result.leave_unchecked(kind, why);
    return result;
  }

  void send(const Visit& visit, Result result) {
    SavedCase saved;
    if (has_failed(result)) {
      saved = saved_bytes_ < most_saved_bytes ? with_real_values(visit.call, visit.inputs)
                                              : SavedCase{with_similar_values(visit.call, visit.inputs)};
      saved_bytes_ += saved.side_file.size();
      result.case_json = write_case(saved.call);
    }
    parent_.send({visit.node, std::move(result), visit.overflows, std::move(saved.side_file)});
  }

  const ModelRuns& model_;
  const Job& job_;
  Parent<NodeResult>& parent_;
  Visits waiting_;
  std::list<Running> running_;
  std::size_t saved_bytes_ = 0;
};

}  // namespace

std::vector<NodeResult> check_nodes(ModelRuns& model, const std::vector<bool>& chosen) {
  std::vector<NodeResult> results =
      sweep<NodeResult>(model, "each node alone", [&](Parent<NodeResult>& parent) {
        NodeChecks checks(model, parent);
        visit_nodes(model.graphs.candidate, chosen, parent.activity(),
                    [&](Visit visit) { checks.add(std::move(visit)); });
        checks.finish();
      });
  std::ranges::sort(results, {}, &NodeResult::node);
  return results;
}

std::optional<Fault> check_in_turn(const ModelRuns& model, const Graph& region,
                                   const std::vector<std::string>& names, Activity& activity) {
  std::optional<Fault> fault;
  visit_nodes(region, {}, activity, [&](Visit visit) {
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
  const std::vector<std::string> lines =
      sweep<std::string>(model, "harvest", [&](Parent<std::string>& parent) {
        std::set<std::string> seen;
        visit_nodes(model.graphs.candidate, {}, parent.activity(), [&](Visit visit) {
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
