// Operations, and graphs of them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sim/device/hazards.h"

namespace crossref::sim::device {

/// The numbers are CUDA's.
enum class NodeType : std::uint8_t {
  kernel,
  copy,
  fill,
  host,
  graph,
  empty,
  wait,
  record,
  allocate = 10,
  free
};

/// What a stream or a graph's node does.
struct Operation {
  NodeType type = NodeType::empty;
  std::string name;                      ///< Such as "kernel scale" or "a copy".
  std::function<void(const Turn&)> run;  ///< It may be empty, and may throw Failure.
  SourceLine queued_at = this_thread().line;
  bool is_dependent{};  ///< It is a kernel that may start before the one ahead of it has finished.
};

/// Runs an operation as the next of a lane, whose clock it advances. `place` is such as "on stream 2".
void run_operation(const Operation& operation, Lane lane, Clock& clock, int device, const std::string& place);

/// The device's time, in milliseconds.
double virtual_time();

struct Node {
  Operation operation;
  std::vector<const Node*> dependencies;
};

struct Graph {
  std::vector<std::shared_ptr<Node>> nodes;
  std::vector<std::shared_ptr<void>> kept;  ///< What must live as long as it can be launched.

  Node& add(Operation operation, std::vector<const Node*> dependencies);
  /// Throws unless the handle is one of its nodes.
  [[nodiscard]] Node& node(const void* handle) const;
  ~Graph();
};

/// A copy of a graph that can be launched.
class GraphExec {
 public:
  /// Throws if the graph has a cycle.
  explicit GraphExec(const Graph& graph);

  /// Runs every node after what the turn's clock holds, and adds them to it.
  void run(const Turn& turn);

  /// The operation that was copied from a node.
  Operation& operation_of(const void* node);

  /// Takes the operations of a graph that has the same shape. Returns false if it has another.
  bool update(const Graph& graph);

 private:
  struct Step {
    const Node* origin{};
    Operation operation;
    std::vector<std::size_t> after;
    Lane lane{};
  };

  std::vector<Step> steps_;  ///< Each comes after those that it depends on.
  std::vector<std::shared_ptr<void>> kept_;
  Clock last_launch_;
};

}  // namespace crossref::sim::device
