// Replaces ops in a graph, either one for one, or with a fused op in place of a pattern of several.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "opinfo/graph/graph.h"
#include "opinfo/like.h"

namespace crossref::inline opinfo {

/// Rewrites the node as a call of `op`, whose arguments `likeness` maps to those of the node's op. Throws
/// InputError if `op` cannot express the call, or returns fewer results than the graph uses.
Node replacement(const Graph& graph, const Node& node, const Schema& op, const Likeness& likeness);

/// The queries that a fusion pattern can make about a graph.
class Neighbours {
 public:
  explicit Neighbours(const Graph& graph);

  /// Returns nullopt if the operand is not a tensor, or if its sizes are data-dependent.
  [[nodiscard]] std::optional<TensorSpec> tensor(const Operand& operand) const;

  /// Returns the first node that reads `node`'s first result if it calls one of `ops`, and otherwise null.
  /// With `only`, it must be the only reader of that result.
  [[nodiscard]] const Node* reader(const Node& node, const std::vector<std::string>& ops,
                                   bool only = true) const;

  /// Whether the operand is a constant or a graph input, and so is available to every node.
  [[nodiscard]] bool is_constant_or_input(const Operand& operand) const;

  /// The number of times that nodes and graph outputs use the value.
  [[nodiscard]] std::size_t readers_of(std::size_t value) const { return readers_[value].size(); }

 private:
  const Graph& graph_;
  std::vector<std::vector<const Node*>> readers_;  ///< A null reader stands for a graph output.
};

struct Fused {
  std::string op;
  Operands args;  ///< One for each parameter, in order.
  /// The results of the replaced nodes. Any further results of `op` are dropped.
  std::vector<Operand> results;
  const Node* also = nullptr;  ///< A later node that it replaces too.
};

/// The fused call that starts at this node, if there is one.
using Fusion = std::function<std::optional<Fused>(const Node&, const Neighbours&)>;

/// Adds patterns for `--fused`. Call it from a static initializer. Returns true.
bool register_fusions(const std::vector<Fusion>& fusions);

/// Replaces each registered pattern with its fused op. Nodes that are already replacements are left alone.
Graph fused(const Graph& graph);

}  // namespace crossref::inline opinfo
