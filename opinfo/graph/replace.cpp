#include "opinfo/graph/replace.h"

#include <algorithm>
#include <set>

#include "base/input_error.h"

namespace crossref::inline opinfo {
namespace {

std::vector<Fusion>& patterns() {
  static std::vector<Fusion> all;
  return all;
}

bool is_constant(const Operand& operand) {
  bool constant = true;
  walk_operand(operand, [&](const Expr&) { constant = false; });
  return constant;
}

/// Converts a graph operand to a case's argument. A data-dependent number is given a placeholder that differs
/// from every op's defaults.
Value described(const Graph& graph, const Operand& operand) {
  constexpr int64_t unknown = 1000003;
  return map_tensors<TensorSpec>("", operand, [&](const std::string&, const Expr& expr) -> Value {
    if (expr.kind != Expr::Kind::value || !graph.values[expr.value].type) return unknown;
    const TensorType& type = *graph.values[expr.value].type;
    return TensorSpec{.dtype = type.dtype,
                      .sizes = known(type.sizes).value_or(Shape(type.sizes.size(), unknown))};
  });
}

}  // namespace

Node replacement(const Graph& graph, const Node& node, const Schema& op, const Likeness& likeness) {
  Arguments call;
  for (const auto& [name, operand] : node.args.items) {
    // A graph may pass a number for a tensor parameter, but a case may not.
    const Parameter* parameter = likeness.model_schema().find(name);
    const bool is_wrapped = parameter->kind == Parameter::Kind::tensor && !parameter->list &&
                            !operand.is_none() && is_constant(operand);
    call.set(name, is_wrapped ? TensorSpec{} : described(graph, operand));
  }
  Node changed = node;
  changed.op = op.name;
  changed.like = node.like.empty() ? node.op : node.like;
  changed.replaces = {node};
  changed.args = {};
  for (const auto& [name, value] : likeness.call(call).items) changed.args.set(name, constant_operand(value));
  for (const auto& [theirs, mine] : likeness.pairs()) {
    const Operand& operand = *node.args.find(theirs);
    if (!is_constant(operand) || call.optional_tensor(theirs) != nullptr) changed.args.set(mine, operand);
  }
  changed.results.resize(op.returns.size());
  const std::vector<std::size_t> kept = changed.makes();
  const Neighbours neighbours(graph);
  for (const std::size_t value : node.makes()) {
    if (std::ranges::count(kept, value) == 0 && neighbours.readers_of(value) > 0)
      throw InputError(
          text("the model uses the result '{}', which the op does not give", graph.values[value].name));
  }
  return changed;
}

Neighbours::Neighbours(const Graph& graph) : graph_(graph), readers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const std::size_t value : node.uses()) readers_[value].push_back(&node);
  }
  for (const Graph::Output& output : graph.outputs) readers_[output.value].push_back(nullptr);
}

std::optional<TensorSpec> Neighbours::tensor(const Operand& operand) const {
  const auto* expr = operand.as<Expr>();
  if (expr == nullptr || expr->kind != Expr::Kind::value) return std::nullopt;
  const std::optional<TensorType>& type = graph_.values[expr->value].type;
  const std::optional<Shape> sizes = type ? known(type->sizes) : std::nullopt;
  return sizes ? std::optional(TensorSpec{.dtype = type->dtype, .sizes = *sizes}) : std::nullopt;
}

const Node* Neighbours::reader(const Node& node, const std::vector<std::string>& ops, bool only) const {
  const std::vector<const Node*>& readers = readers_[node.makes().at(0)];
  if (readers.empty() || (only && readers.size() > 1) || readers[0] == nullptr) return nullptr;
  return readers[0]->replaces.empty() && std::ranges::count(ops, readers[0]->op) > 0 ? readers[0] : nullptr;
}

bool Neighbours::is_constant_or_input(const Operand& operand) const {
  bool at_hand = true;
  walk_operand(operand, [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::value &&
        std::ranges::count(graph_.inputs, expr.value, &Graph::Input::value) == 0)
      at_hand = false;
  });
  return at_hand;
}

bool register_fusions(const std::vector<Fusion>& fusions) {
  patterns().insert(patterns().end(), fusions.begin(), fusions.end());
  return true;
}

Graph fused(const Graph& graph) {
  const Neighbours neighbours(graph);
  Graph changed = graph;
  changed.nodes.clear();
  std::set<const Node*> taken;
  for (const Node& node : graph.nodes) {
    if (taken.contains(&node)) continue;
    Node& kept = changed.nodes.emplace_back(node);
    for (const Fusion& pattern : patterns()) {
      std::optional<Fused> call =
          kept.replaces.empty() && !node.makes().empty() ? pattern(node, neighbours) : std::nullopt;
      if (!call) continue;
      kept.op = call->op;
      kept.args = std::move(call->args);
      kept.results = std::move(call->results);
      kept.own_layout = true;
      kept.replaces = {node};
      if (call->also != nullptr) kept.replaces.push_back(*call->also);
      taken.insert(call->also);
    }
  }
  return changed;
}

}  // namespace crossref::inline opinfo
