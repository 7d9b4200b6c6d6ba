#include "opinfo/graph/graph.h"

#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

void add_values(const Operand& operand, std::vector<std::size_t>& values) {
  walk_operand(operand, [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::value) values.push_back(expr.value);
  });
}

}  // namespace

std::vector<std::size_t> Node::uses() const {
  std::vector<std::size_t> values;
  for (const auto& item : args.items) add_values(item.value, values);
  return values;
}

std::vector<std::size_t> Node::makes() const {
  std::vector<std::size_t> values;
  for (const Operand& result : results) add_values(result, values);
  return values;
}

std::string Node::label() const { return step == 0 ? name : text("step {}: {}", step, name); }

std::shared_ptr<const TensorBytes> in_memory(std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return std::make_shared<const TensorBytes>(
      TensorBytes{.size = owner->size(),
                  .hold = [owner] { return std::shared_ptr<const std::byte>(owner, owner->data()); }});
}

std::optional<Shape> known(const std::vector<Expr>& exprs) {
  Shape numbers;
  for (const Expr& expr : exprs) {
    const std::optional<Number> number = evaluate(expr);
    if (!number || !std::holds_alternative<int64_t>(*number)) return std::nullopt;
    numbers.push_back(std::get<int64_t>(*number));
  }
  return numbers;
}

std::vector<Expr> constants(const Shape& numbers) {
  std::vector<Expr> exprs;
  for (const int64_t number : numbers) exprs.push_back(Expr::constant(number));
  return exprs;
}

Graph Graph::single(const Schema& schema) {
  Graph graph;
  Node node{.op = schema.name};
  for (const Parameter& parameter : schema.parameters) {
    graph.inputs.push_back({.value = graph.add_value(parameter.name)});
    node.args.items.push_back({parameter.name, Expr::use(graph.inputs.back().value)});
  }
  while (node.results.size() < schema.returns.size()) {
    graph.outputs.push_back({.value = graph.add_value("")});
    node.results.emplace_back(Expr::use(graph.outputs.back().value));
  }
  graph.nodes.push_back(std::move(node));
  return graph;
}

std::size_t Graph::add_value(std::string name, std::optional<TensorType> type) {
  values.push_back({.name = std::move(name), .type = std::move(type)});
  return values.size() - 1;
}

std::vector<std::vector<std::size_t>> Graph::last_uses() const {
  std::vector<bool> needed_later(values.size());
  for (const Output& output : outputs) needed_later[output.value] = true;
  std::vector<std::vector<std::size_t>> dying(nodes.size());
  for (std::size_t index = nodes.size(); index-- > 0;) {
    const auto add = [&](const Node& node) {
      for (const std::vector<std::size_t>& touched : {node.uses(), node.makes()}) {
        for (const std::size_t value : touched) {
          if (!needed_later[value]) dying[index].push_back(value);
          needed_later[value] = true;
        }
      }
    };
    add(nodes[index]);
    for (const Node& original : nodes[index].replaces) add(original);
  }
  return dying;
}

std::optional<DType> Graph::dtype() const {
  const auto floats = [](const Value& value) {
    return value.type && is_floating(value.type->dtype) && facts(value.type->dtype).bytes > 1;
  };
  for (const Input& input : inputs) {
    if (input.is_weight && floats(values[input.value])) return values[input.value].type->dtype;
  }
  for (const Value& value : values) {
    if (floats(value)) return value.type->dtype;
  }
  return std::nullopt;
}

Operand constant_operand(const Value& value) {
  return map_tensors<Expr>("", value, [](const std::string&, const TensorSpec&) { return Operand(); });
}

}  // namespace crossref::inline opinfo
