#include "sim/device/graphs.h"

#include <unordered_map>
#include <unordered_set>

namespace crossref::sim::device {
namespace {

/// Triton's do_bench repeats a kernel until 100 ms have passed, so at this length it times one run.
constexpr double operation_ms = 100, marker_ms = 1.0 / 1024;

/// Of dependent launches that may all be under way together.
constexpr std::size_t longest_chain = 64;

double elapsed_ms = 0;

/// The nodes in their own order, except that each comes after those that it depends on.
std::vector<const Node*> in_running_order(const Graph& graph) {
  std::vector<const Node*> order;
  std::unordered_set<const Node*> placed;
  while (order.size() < graph.nodes.size()) {
    const std::size_t before = order.size();
    for (const std::shared_ptr<Node>& node : graph.nodes) {
      const bool is_ready =
          std::ranges::all_of(node->dependencies, [&](auto other) { return placed.contains(other); });
      if (is_ready && placed.insert(node.get()).second) order.push_back(node.get());
    }
    require(order.size() > before);
  }
  return order;
}

}  // namespace

void run_operation(const Operation& operation, Lane lane, Clock& clock, int device,
                   const std::string& place) {
  elapsed_ms += operation.type <= NodeType::fill ? operation_ms : marker_ms;
  clock.forget(host_clock());
  const Moment moment = clock.advance(lane);
  std::erase_if(clock.unfinished,
                [&](Moment earlier) { return !operation.is_dependent || host_clock().has(earlier); });
  if (clock.unfinished.size() > longest_chain) clock.unfinished.erase(clock.unfinished.begin());
  if (operation.run)
    operation.run({moment, clock, device, operation.name + " " + place, operation.queued_at});
  if (operation.type == NodeType::kernel) clock.unfinished.push_back(moment);
}

double virtual_time() { return elapsed_ms; }

Node& Graph::add(Operation operation, std::vector<const Node*> dependencies) {
  nodes.push_back(std::make_shared<Node>(Node{std::move(operation), std::move(dependencies)}));
  handles<Node>().add(nodes.back());
  return *nodes.back();
}

Node& Graph::node(const void* handle) const {
  const auto found =
      std::find_if(nodes.rbegin(), nodes.rend(), [&](auto& node) { return node.get() == handle; });
  require(found != nodes.rend());
  return **found;
}

Graph::~Graph() {
  for (const std::shared_ptr<Node>& node : nodes) handles<Node>().remove(node.get());
}

GraphExec::GraphExec(const Graph& graph) : kept_(graph.kept) {
  std::unordered_map<const Node*, std::size_t> places;
  std::unordered_set<std::size_t> continued;
  for (const Node* node : in_running_order(graph)) {
    Step step{node, node->operation};
    for (const Node* other : node->dependencies) {
      const std::size_t place = places.at(other);
      step.after.push_back(place);
      if (step.lane == 0 && continued.insert(place).second) step.lane = steps_[place].lane;
    }
    if (step.lane == 0) step.lane = new_lane();
    places[node] = steps_.size();
    steps_.push_back(std::move(step));
  }
}

void GraphExec::run(const Turn& turn) {
  // Launches of one graph never overlap.
  turn.clock.join(last_launch_);
  std::vector<Clock> clocks(steps_.size(), turn.clock);
  for (std::size_t index = 0; index < steps_.size() && the<Process>().sticky == Error::none; ++index) {
    const Step& step = steps_[index];
    for (const std::size_t earlier : step.after) clocks[index].join(clocks[earlier]);
    if (step.after.size() == 1) clocks[index].unfinished = clocks[step.after[0]].unfinished;
    run_operation(step.operation, step.lane, clocks[index], turn.device, "in " + turn.by);
    turn.clock.join(clocks[index]);
  }
  last_launch_ = turn.clock;
}

Operation& GraphExec::operation_of(const void* node) {
  const auto found = std::ranges::find(steps_, node, &Step::origin);
  require(found != steps_.end());
  return found->operation;
}

bool GraphExec::update(const Graph& graph) {
  GraphExec other(graph);
  const auto is_alike = [](const Step& a, const Step& b) {
    return a.after == b.after && a.operation.type == b.operation.type;
  };
  if (!std::ranges::equal(steps_, other.steps_, is_alike)) return false;
  for (std::size_t index = 0; index < steps_.size(); ++index)
    steps_[index].operation = std::move(other.steps_[index].operation);
  kept_ = std::move(other.kept_);
  return true;
}

}  // namespace crossref::sim::device
