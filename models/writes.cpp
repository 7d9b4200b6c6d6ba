#include "models/writes.h"

#include <algorithm>
#include <iterator>

#include "harness/torch/catalog.h"

namespace crossref::models {

using namespace harness;

namespace {

std::vector<std::size_t> tensors_in(const Graph& graph, const Operand& operand) {
  std::vector<std::size_t> values;
  walk_operand(operand, [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::value && graph.values[expr.value].type) values.push_back(expr.value);
  });
  return values;
}

/// The schemas of batch and instance norm do not declare that they update their statistics.
bool updates_statistic(const Node& node, const Parameter& parameter) {
  const auto is_on = [&](const char* name) {
    const bool* flag = node.args.get_if<bool>(name);
    return flag != nullptr && *flag;
  };
  return parameter.name.starts_with("running_") && (is_on("training") || is_on("use_input_stats"));
}

std::optional<int64_t> element_count(const Graph& graph, std::size_t value) {
  const std::optional<Shape> sizes = known(graph.values[value].type->sizes);
  return sizes ? std::optional(numel(*sizes)) : std::nullopt;
}

/// Follows the memory of a graph's values through its nodes.
struct Aliases {
  /// With `trusts_schemas` off, a composite op may also return its first argument, as `dropout` does.
  Aliases(const Graph& graph, bool trusts_schemas) : bases(graph.values.size()) {
    for (std::size_t value = 0; value < bases.size(); ++value) bases[value] = {value};
    for (const Node& node : graph.nodes) {
      for (const std::size_t made : node.makes()) bases[made].clear();
    }
    for (const Node& node : graph.nodes) {
      const Operator& op = *find_operator(node.op);
      bool may_return = op.loose_schema && !trusts_schemas;
      for (std::size_t i = 0; i < op.schema.parameters.size(); ++i) {
        const Parameter& parameter = op.schema.parameters[i];
        const std::vector<std::size_t> tensors = tensors_in(graph, node.args.items[i].value);
        for (const std::size_t tensor : tensors) {
          if (parameter.written || updates_statistic(node, parameter)) note_write(tensor, parameter);
          for (const std::size_t made : node.makes()) {
            const std::optional<TensorType>& type = graph.values[made].type;
            if (!type || made == tensor) continue;
            const bool converts =
                node.op.starts_with("aten::to.") && type->dtype != graph.values[tensor].type->dtype;
            const bool is_undeclared_view =
                may_return && (parameter.list || element_count(graph, made) == element_count(graph, tensor));
            if ((parameter.may_alias && !converts) || is_undeclared_view)
              bases[made].insert(bases[tensor].begin(), bases[tensor].end());
          }
        }
        may_return = may_return && tensors.empty();
      }
    }
  }

  void note_write(std::size_t tensor, const Parameter& parameter) {
    const bool is_direct = bases[tensor].contains(tensor) && parameter.written && !parameter.list;
    std::ranges::copy(bases[tensor], std::back_inserter(is_direct ? direct : indirect));
  }

  std::vector<std::set<std::size_t>> bases;  ///< For each value, the inputs whose memory it may share.
  // Stored runs pair outputs by position, and some hold only the direct writes, so those come first.
  std::vector<std::size_t> direct;
  std::vector<std::size_t> indirect;
};

}  // namespace

std::vector<Graph::Output> written_inputs(const Graph& graph) {
  std::vector<Graph::Output> outputs;
  const Aliases aliases(graph, /*trusts_schemas=*/true);
  std::set<std::size_t> listed;
  for (const auto* written : {&aliases.direct, &aliases.indirect}) {
    for (const std::size_t value : *written) {
      if (!listed.insert(value).second) continue;
      outputs.push_back(
          {.value = value, .name = graph.values[value].name, .kind = Graph::Output::Kind::state});
    }
  }
  return outputs;
}

std::set<std::size_t> read_only_values(const Graph& graph) {
  const Aliases maybe(graph, /*trusts_schemas=*/false);
  std::set<std::size_t> written(maybe.direct.begin(), maybe.direct.end());
  written.insert(maybe.indirect.begin(), maybe.indirect.end());
  const Aliases declared(graph, /*trusts_schemas=*/true);
  std::set<std::size_t> values;
  for (std::size_t value = 0; value < graph.values.size(); ++value) {
    const std::set<std::size_t>& bases = declared.bases[value];
    if (!bases.empty() &&
        std::ranges::none_of(bases, [&](std::size_t base) { return written.contains(base); }))
      values.insert(value);
  }
  return values;
}

}  // namespace crossref::models
