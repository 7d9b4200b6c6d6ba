#include "opinfo/graph/rewrite.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/input_error.h"
#include "base/text.h"
#include "opinfo/case/strides.h"
#include "opinfo/graph/mixed_precision.h"

namespace crossref::inline opinfo {
namespace {

using Bindings = std::map<const Symbol*, int64_t>;

/// Visits each node, and also the original nodes that it replaces.
void for_each_node(std::vector<Node>& nodes, const std::function<void(Node&)>& change) {
  for (Node& node : nodes) {
    change(node);
    for_each_node(node.replaces, change);
  }
}

Leaves leaves_of(const Bindings& bindings) {
  return [&bindings](const Expr& leaf) {
    const auto found = bindings.find(leaf.symbol.get());
    return found == bindings.end() ? std::nullopt : std::optional<Number>(found->second);
  };
}

/// Solves `size == actual` by bisection, if `size` has exactly one unbound symbol. The size must increase
/// with that symbol, as `2 * s + 1` does.
void solve(const Expr& size, int64_t actual, Bindings& bindings) {
  std::set<const Symbol*> open;
  walk(size, [&](const Expr& expr) {
    if (expr.symbol && !bindings.contains(expr.symbol.get())) open.insert(expr.symbol.get());
  });
  if (open.size() != 1) return;
  int64_t low = 0;
  for (int64_t high = int64_t{1} << 40; low < high;) {
    const int64_t middle = bindings[*open.begin()] = (low + high) / 2;
    const std::optional<Number> result = evaluate(size, leaves_of(bindings));
    if (result && as_double(*result) < static_cast<double>(actual)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  bindings[*open.begin()] = low;
}

void check_input(const Graph::Value& value, const TensorData& data, const Bindings& bindings,
                 const std::string& origin) {
  for (std::size_t dim = 0; dim < data.sizes.size(); ++dim) {
    const Expr& size = value.type->sizes[dim];
    const auto fail = [&](const std::string& cause) {
      throw InputError(text("{}: '{}' has sizes {}, but in dimension {} the model takes {}", origin,
                            value.name, bracketed(data.sizes), dim, cause));
    };
    const std::optional<Number> wanted = evaluate(size, leaves_of(bindings));
    if (wanted && *wanted != Number(data.sizes[dim])) fail(text("{}", as_double(*wanted)));
    walk(size, [&](const Expr& expr) {
      const auto bound = bindings.find(expr.symbol.get());
      if (bound == bindings.end()) return;
      // torch.export records a minimum of 2 for a size that may also be 0 or 1.
      if (expr.symbol->least > 2 && bound->second < expr.symbol->least)
        fail(text("{} of at least {}", expr.symbol->name, expr.symbol->least));
      if (bound->second > expr.symbol->most)
        fail(text("{} of at most {}", expr.symbol->name, expr.symbol->most));
    });
  }
}

Bindings bind_symbols(const Graph& graph, const std::string& origin) {
  Bindings bindings;
  for (const bool plain_symbols : {true, false}) {
    for (const Graph::Input& input : graph.inputs) {
      const Graph::Value& value = graph.values[input.value];
      if (!input.data) continue;
      if (input.data->sizes.size() != value.type->sizes.size()) {
        throw InputError(text("{}: '{}' has sizes {}, but the model takes {} dimensions", origin, value.name,
                              bracketed(input.data->sizes), value.type->sizes.size()));
      }
      for (std::size_t dim = 0; dim < input.data->sizes.size(); ++dim) {
        const Expr& size = value.type->sizes[dim];
        if (!plain_symbols || size.kind == Expr::Kind::symbol) solve(size, input.data->sizes[dim], bindings);
      }
    }
  }
  for (const Graph::Input& input : graph.inputs) {
    if (input.data) check_input(graph.values[input.value], *input.data, bindings, origin);
  }
  return bindings;
}

void fold(Expr& expr, const Bindings& bindings) {
  for (Expr& operand : expr.operands) fold(operand, bindings);
  std::optional<Number> number = evaluate(expr, leaves_of(bindings));
  if (!number && expr.symbol && expr.symbol->hint) number = *expr.symbol->hint;
  if (number) expr = Expr::constant(*number);
}

void fold(Operand& operand, const Bindings& bindings) {
  if (auto* list = operand.as<Operand::List>()) {
    for (Operand& item : *list) fold(item, bindings);
  } else if (auto* expr = operand.as<Expr>()) {
    fold(*expr, bindings);
    if (expr->kind == Expr::Kind::number)
      operand = std::visit([](auto number) { return Operand(number); }, expr->number);
  }
}

bool is_floating_value(const Graph& graph, std::size_t value) {
  return graph.values[value].type && is_floating(graph.values[value].type->dtype);
}

/// The 8-bit floating types are part of a model's quantisation, so they are not widened.
DType widened(DType dtype) {
  if (is_complex(dtype)) return DType::complex128;
  return is_floating(dtype) && facts(dtype).bytes > 1 ? DType::float64 : dtype;
}

/// The values in `kept` keep their dtype, and so do the arguments that ask for it.
Graph with_dtypes(Graph graph, const std::function<DType(DType)>& convert,
                  const std::set<std::size_t>& kept = {}) {
  for (std::size_t value = 0; value < graph.values.size(); ++value) {
    std::optional<TensorType>& type = graph.values[value].type;
    if (type && !kept.contains(value)) type->dtype = convert(type->dtype);
  }
  for_each_node(graph.nodes, [&](Node& node) {
    const std::vector<std::size_t> made = node.makes();
    const bool makes_floats =
        !made.empty() && is_floating_value(graph, made[0]) &&
        std::ranges::none_of(node.uses(), [&](std::size_t value) { return is_floating_value(graph, value); });
    for (auto& [name, operand] : node.args.items) {
      if (!name.ends_with("dtype")) continue;
      const std::optional<DType> dtype =
          operand.as<std::string>() != nullptr ? parse_dtype(*operand.as<std::string>()) : std::nullopt;
      if (dtype && node.op == "aten::view.dtype" && convert(*dtype) != *dtype)
        throw InputError(
            text("the node {} ({}) reads the bits of a tensor, so it cannot be run in another dtype, not "
                 "even for the reference",
                 node.label(), node.op));
      if (dtype && (made.empty() || !kept.contains(made[0])))
        operand = std::string(crossref::name(convert(*dtype)));
      if (operand.is_none() && makes_floats)
        operand = std::string(crossref::name(graph.values[made[0]].type->dtype));
    }
    // The cast can turn a conversion into a no-op or the reverse. A no-op keeps its input's strides, while a
    // copy is dense.
    if (node.op.starts_with("aten::to.") || node.op == "aten::type_as") node.own_layout = true;
  });
  graph.is_cast = true;
  return graph;
}

bool is_large_and_floating(const Graph& graph, std::size_t value, int64_t least_elements) {
  if (!is_floating_value(graph, value)) return false;
  const std::optional<Shape> sizes = known(graph.values[value].type->sizes);
  return !sizes || numel(*sizes) >= least_elements;
}

}  // namespace

Graph specialised(Graph graph, const std::string& origin) {
  const Bindings bindings = bind_symbols(graph, origin);
  for (Graph::Value& value : graph.values) {
    if (!value.type) continue;
    for (Expr& size : value.type->sizes) fold(size, bindings);
    if (!value.type->strides) continue;
    for (Expr& stride : *value.type->strides) fold(stride, bindings);
  }
  for_each_node(graph.nodes, [&](Node& node) {
    for (auto& item : node.args.items) fold(item.value, bindings);
  });
  return graph;
}

Graph cast(Graph graph, DType dtype) {
  const DType own = graph.dtype().value_or(dtype);
  if (own == dtype) return graph;
  if (dtype == DType::float64) return with_dtypes(std::move(graph), widened);
  const std::set<std::size_t> kept =
      own == DType::float32 ? separate_float32_parts(graph) : std::set<std::size_t>();
  for_each_node(graph.nodes, [&](Node& node) {
    for (auto& item : node.args.items) {
      auto* number = item.value.as<double>();
      if (number != nullptr && std::abs(*number) == facts(own).max)
        *number = std::copysign(std::min(facts(own).max, facts(dtype).max), *number);
    }
  });
  return with_dtypes(std::move(graph), [&](DType other) { return other == own ? dtype : other; }, kept);
}

Graph in_float64(Graph graph) {
  for (Graph::Input& input : graph.inputs) {
    if (graph.values[input.value].type) input.rounded_to = graph.values[input.value].type->dtype;
  }
  for_each_node(graph.nodes, [&](Node& node) {
    // rms_norm's default eps depends on the dtype, so keep the one that the original dtype had.
    const bool default_eps =
        node.op.ends_with("rms_norm") && node.args.find("eps") != nullptr && !node.args.has("eps");
    if (default_eps && graph.values[node.uses().at(0)].type->dtype != DType::float64)
      node.args.set("eps", double{std::numeric_limits<float>::epsilon()});
  });
  return with_dtypes(std::move(graph), widened);
}

Graph in_memory_format(Graph graph, const std::string& format, std::set<std::size_t> kept) {
  for (const Graph::Input& input : graph.inputs) {
    if (!kept.insert(input.value).second) continue;
    std::optional<TensorType>& type = graph.values[input.value].type;
    const std::optional<Shape> sizes = type ? known(type->sizes) : std::nullopt;
    if (sizes && format == "contiguous") type->strides = constants(contiguous_strides(*sizes));
    if (sizes && format != "contiguous" && sizes->size() == (format == "channels_last" ? 4 : 5))
      type->strides = constants(channels_last_strides(*sizes));
  }
  for_each_node(graph.nodes, [&](Node& node) {
    if (node.op.starts_with("aten::as_strided")) kept.insert(node.uses().at(0));
    // torch.export drops contiguous() calls that were no-ops, so in the new format a view may need a copy.
    if (node.op == "aten::view" || node.op == "aten::_unsafe_view") {
      node.op = "aten::reshape";
      node.args.items.at(1).name = "shape";
    }
    node.own_layout = true;
  });
  for (std::size_t value = 0; value < graph.values.size(); ++value) {
    if (graph.values[value].type && !kept.contains(value)) graph.values[value].type->strides.reset();
  }
  return graph;
}

Graph with_free_attention_layouts(Graph graph) {
  const auto is_contiguous = [&](std::size_t value) {
    const std::optional<TensorType>& type = graph.values[value].type;
    const std::optional<Shape> sizes = type ? known(type->sizes) : std::nullopt;
    const std::optional<Shape> strides = sizes && type->strides ? known(*type->strides) : std::nullopt;
    return strides && same_strides(*sizes, *strides, contiguous_strides(*sizes));
  };
  for (Node& node : graph.nodes) {
    if (node.op == "aten::scaled_dot_product_attention" && !node.makes().empty() && !node.uses().empty())
      node.own_layout = is_contiguous(node.makes()[0]) && !is_contiguous(node.uses()[0]);
  }
  return graph;
}

Graph with_own_layouts(Graph graph) {
  for_each_node(graph.nodes, [](Node& node) { node.own_layout = true; });
  return graph;
}

std::vector<std::size_t> probes_of(const Graph& graph, std::size_t value, int64_t least_elements) {
  std::vector<std::size_t> probes;
  std::set<std::size_t> sought = {value};
  if (is_large_and_floating(graph, value, least_elements)) return probes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend() && !sought.empty(); ++node) {
    std::size_t found = 0;
    for (const std::size_t made : node->makes()) {
      if (sought.erase(made) == 0) continue;
      if (is_large_and_floating(graph, made, least_elements)) {
        probes.push_back(made);
      } else {
        ++found;
      }
    }
    if (found == 0) continue;
    for (const std::size_t used : node->uses()) sought.insert(used);
  }
  return probes;
}

Graph with_probes(Graph graph, int64_t least_elements) {
  std::set<std::size_t> listed;
  for (const Graph::Output& output : graph.outputs) listed.insert(output.value);
  for (const Graph::Output& output : std::vector(graph.outputs)) {
    int count = 0;
    for (const std::size_t probe : probes_of(graph, output.value, least_elements)) {
      if (!listed.insert(probe).second) continue;
      const std::string name =
          ++count == 1 ? "before " + output.name : text("before {} ({})", output.name, count);
      graph.outputs.push_back({.value = probe, .name = name, .kind = Graph::Output::Kind::probe});
    }
  }
  return graph;
}

Region cut(const Graph& graph, std::size_t begin, std::size_t end) {
  Region region{.graph = {.nodes = {graph.nodes.begin() + begin, graph.nodes.begin() + end},
                          .device = graph.device,
                          .is_cast = graph.is_cast}};
  std::set<std::size_t> inside;
  for_each_node(region.graph.nodes, [&](const Node& node) {
    for (const std::size_t value : node.makes()) inside.insert(value);
  });
  std::map<std::size_t, std::size_t> renumbered;
  const auto renumber = [&](Expr& expr) {
    if (expr.kind != Expr::Kind::value) return;
    const auto [entry, is_new] = renumbered.try_emplace(expr.value, region.graph.values.size());
    if (is_new) region.graph.values.push_back(graph.values[expr.value]);
    if (is_new && !inside.contains(expr.value)) {
      region.inputs.push_back(expr.value);
      region.graph.inputs.push_back({.value = entry->second});
    }
    expr.value = entry->second;
  };
  for_each_node(region.graph.nodes, [&](Node& node) {
    for (auto& item : node.args.items) walk_operand(item.value, renumber);
    for (Operand& result : node.results) walk_operand(result, renumber);
  });
  const auto leaves = [&](std::size_t value) {
    if (inside.erase(value) == 0) return;
    region.outputs.push_back(value);
    region.graph.outputs.push_back({.value = renumbered.at(value), .name = graph.values[value].name});
  };
  for (std::size_t later = end; later < graph.nodes.size(); ++later)
    std::ranges::for_each(graph.nodes[later].uses(), leaves);
  for (const Graph::Output& output : graph.outputs) leaves(output.value);
  return region;
}

}  // namespace crossref::inline opinfo
