// Puts other ops in the place of a graph's own: one for one, or a fused op for a pattern of several.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "opinfo/graph/graph.h"
#include "opinfo/like.h"

namespace crossref::inline opinfo {

/// The node as a call of the op that `likeness` pairs with the node's own. Throws InputError if that op
/// cannot express the call, or gives fewer results than the graph uses.
Node replacement(const Graph& graph, const Node& node, const Schema& op, const Likeness& likeness);

/// What a pattern sees of a graph.
class Neighbours {
 public:
  explicit Neighbours(const Graph& graph);

  /// Nothing for an operand that is no tensor, or whose sizes the data decides.
  [[nodiscard]] std::optional<TensorSpec> tensor(const Operand& operand) const;

  /// The first node that reads the node's first result, if it calls one of `ops`. With `only`, nothing else
  /// may read that result.
  [[nodiscard]] const Node* reader(const Node& node, const std::vector<std::string>& ops,
                                   bool only = true) const;

  /// Whether it is a constant or one of the graph's inputs, which any node can read.
  [[nodiscard]] bool is_at_hand(const Operand& operand) const;

  /// How often nodes and outputs need the value.
  [[nodiscard]] std::size_t readers_of(std::size_t value) const { return readers_[value].size(); }

 private:
  const Graph& graph_;
  std::vector<std::vector<const Node*>> readers_;  ///< Null stands for an output.
};

struct Fused {
  std::string op;
  Operands args;                 ///< One for each parameter, in order.
  std::vector<Operand> results;  ///< Those of the nodes that it replaces. Further ones are dropped.
  const Node* also = nullptr;    ///< A later node that it replaces too.
};

/// The fused call that starts at this node, if there is one.
using Fusion = std::function<std::optional<Fused>(const Node&, const Neighbours&)>;

/// Adds patterns for `--fused`. Call it from a static initializer. Returns true.
bool register_fusions(const std::vector<Fusion>& fusions);

/// The graph with each pattern that it holds replaced, but for nodes that are replacements already.
Graph fused(const Graph& graph);

}  // namespace crossref::inline opinfo
