#include "models/candidate.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "base/input_error.h"
#include "base/pattern.h"
#include "harness/backends/backend.h"
#include "harness/cases/find_subject.h"
#include "harness/cases/subject.h"
#include "harness/checks/accuracy.h"
#include "models/pt2/pt2.h"
#include "opinfo/case/settings.h"
#include "opinfo/graph/replace.h"
#include "opinfo/graph/rewrite.h"

namespace crossref::models {

using namespace harness;

namespace {

std::string nodes(std::size_t count) { return text("{} node{}", count, count == 1 ? "" : "s"); }

const std::string& own_op(const Node& node) { return node.replaces.empty() ? node.op : node.replaces[0].op; }

/// The nodes of each module whose path the glob matches, and of the modules inside those.
std::vector<Node*> in_modules(Graph& graph, const std::string& glob) {
  std::vector<Node*> selected;
  for (Node& node : graph.nodes) {
    if (glob_matches(glob, node.module) || glob_matches(glob + ".*", node.module)) selected.push_back(&node);
  }
  return selected;
}

/// An op without an overload selects each overload, if there is no call of the default one.
std::vector<Node*> calls_of(const std::string& op, const std::vector<Node*>& among) {
  std::vector<Node*> exact;
  std::vector<Node*> overloads;
  for (Node* node : among) {
    if (own_op(*node) == op) exact.push_back(node);
    if (own_op(*node).starts_with(op + ".")) overloads.push_back(node);
  }
  return exact.empty() ? overloads : exact;
}

template <class Name>
std::vector<std::string> distinct_names(const std::vector<Node*>& among, const Name& name_of) {
  std::set<std::string> names;
  for (const Node* node : among) names.insert(std::invoke(name_of, *node));
  return {names.begin(), names.end()};
}

/// The paths of the modules that hold the nodes, at any depth.
std::vector<std::string> module_paths(const std::vector<Node*>& among) {
  std::set<std::string> paths;
  for (const Node* node : among) {
    for (std::string path = node->module; !path.empty() && paths.insert(path).second;)
      path.resize(path.find('.') == std::string::npos ? 0 : path.rfind('.'));
  }
  return {paths.begin(), paths.end()};
}

/// The nodes that "OP", "@NODE" or "MODULE:OP" selects. "MODULE" alone will do if it calls only one op.
std::vector<Node*> select(Graph& graph, const std::string& selector, std::string_view flag) {
  const auto failure = [&](const std::string& cause) {
    return InputError(text("{} {}: {}", flag, selector, cause));
  };
  const std::vector<Node*> all = in_modules(graph, "*");
  if (const std::size_t colon = selector.find(':');
      colon != std::string::npos && selector.compare(colon, 2, "::") != 0) {
    const std::string module = selector.substr(0, colon);
    const std::string op = canonical_op(selector.substr(colon + 1));
    const std::vector<Node*> inside = in_modules(graph, module);
    if (inside.empty()) throw failure("in this model, " + unknown_name("module", module, module_paths(all)));
    std::vector<Node*> calls = calls_of(op, inside);
    if (calls.empty())
      throw failure(text("in {}, {}", module, unknown_name("op", op, distinct_names(inside, own_op))));
    return calls;
  }
  const bool by_name = selector.starts_with('@');
  const std::string wanted = by_name ? selector.substr(1) : canonical_op(selector);
  std::vector<Node*> selected = by_name ? all : calls_of(wanted, all);
  if (by_name) std::erase_if(selected, [&](const Node* node) { return node->name != wanted; });
  if (!selected.empty()) return selected;

  const std::string module = selector.substr(by_name ? 1 : 0);
  if (!module.empty()) selected = in_modules(graph, module);
  const std::vector<std::string> ops = distinct_names(selected, own_op);
  if (ops.size() == 1) return selected;
  if (!ops.empty())
    throw failure(text("that module calls {}, so say which, as in {}:{}", join(ops, ", "), module, ops[0]));
  const bool is_like_path = module.find("::") == std::string::npos && std::ranges::count(module, '.') > 1;
  throw failure("in this model, " + (is_like_path ? unknown_name("module", module, module_paths(all))
                                     : by_name
                                         ? unknown_name("node", wanted, distinct_names(all, &Node::name))
                                         : unknown_name("op", wanted, distinct_names(all, own_op))));
}

const Operator& operator_for(const std::string& spelling, std::string_view flag) {
  const Operator* op = find_operator(canonical_op(spelling));
  if (op != nullptr) return *op;
  throw InputError(text(
      "{}: {}{}", flag, unknown_name("op", canonical_op(spelling), operator_names()),
      spelling.find("::") == std::string::npos ? "" : " (is its library given with --load or --import?)"));
}

void apply_like(Graph& graph, const OpPair& like) {
  const std::string& model = operator_for(like.second, "--like").schema.name;
  std::vector<Node*> selected =
      like.first.empty() ? std::vector<Node*>() : select(graph, like.first, "--like");
  std::set<std::string> custom;
  for (Node& node : graph.nodes) {
    if (!like.first.empty() || node.op.starts_with("aten::") || find_op(node.op) != nullptr ||
        !node.like.empty() || !assigned_spec(node.op).empty())
      continue;
    selected.push_back(&node);
    custom.insert(node.op);
  }
  if (custom.size() > 1)
    throw InputError(text("--like {0}: the model calls {1}, so say which: --like {2}={0}", like.second,
                          join({custom.begin(), custom.end()}, " and "), *custom.begin()));
  for (Node* node : selected) {
    find_subject(node->op, model);
    node->like = model;
  }
}

void apply_replacement(Graph& graph, const OpPair& pair, Graphs& graphs) {
  const Operator& op = operator_for(pair.second, "--replace");
  std::map<std::string, std::size_t> obstacles;
  std::vector<std::pair<Node*, Node>> changes;
  for (Node* node : select(graph, pair.first, "--replace")) {
    const Node& own = node->replaces.empty() ? *node : node->replaces[0];
    try {
      changes.emplace_back(
          node, replacement(graph, own, op.schema, *find_subject(op.schema.name, own.op).likeness));
    } catch (const InputError& error) {
      ++obstacles[error.what()];
    }
  }
  if (changes.empty())
    throw InputError(text("--replace {}={}: {}", pair.first, pair.second, obstacles.begin()->first));
  if (changes[0].second.replaces[0].op == op.schema.name) {
    graphs.notes.push_back(text("--replace {}={} names the model's own op.", pair.first, pair.second));
    return;
  }
  for (auto& [node, changed] : changes) *node = std::move(changed);
  const std::string as_op = canonical_op(pair.first);
  graphs.changes.push_back(text("{} as {} at {}",
                                own_op(*changes[0].first).starts_with(as_op) ? as_op : pair.first,
                                op.schema.name, nodes(changes.size())));
  for (const auto& [obstacle, count] : obstacles)
    graphs.notes.push_back(text("{} is not used at {}: {}.", op.schema.name, nodes(count), obstacle));
}

Graph apply_dtype(Graph graph, DType dtype, Graphs& graphs) {
  const bool narrows = graph.dtype() == DType::float32 && is_half(dtype);
  graph = cast(std::move(graph), dtype);
  const auto is_wide = [&](const Node& node) {
    return std::ranges::any_of(node.makes(), [&](std::size_t value) {
      return graph.values[value].type && graph.values[value].type->dtype == DType::float32;
    });
  };
  if (const auto first = std::ranges::find_if(graph.nodes, is_wide); narrows && first != graph.nodes.end())
    graphs.notes.push_back(
        text("--dtype leaves {} in float32, first {}, since the model appears to convert them itself. To be "
             "sure of its mixed precision, export the model in that dtype.",
             nodes(std::ranges::count_if(graph.nodes, is_wide)), first->label()));
  return graph;
}

Graph apply_fusions(const Graph& graph, Graphs& graphs) {
  Graph changed = fused(graph);
  std::map<std::string, std::size_t> counts;
  for (const Node& node : changed.nodes) {
    if (!node.replaces.empty() && node.like.empty()) ++counts[node.op];
  }
  if (counts.empty()) throw InputError("--fused: the model has no pattern that a fused op can take");
  for (const auto& [op, count] : counts) graphs.changes.push_back(text("{} at {}", op, nodes(count)));
  return changed;
}

/// The values whose memory is written after it was reshaped. In another layout the reshape would copy, and
/// the write would no longer reach both.
std::set<std::size_t> written_through_reshapes(const Graph& graph) {
  std::vector<std::size_t> base(graph.values.size());
  std::iota(base.begin(), base.end(), 0);
  std::set<std::size_t> reshaped;
  std::set<std::size_t> written;
  for (const Node& node : graph.nodes) {
    const std::vector<Parameter>& parameters = find_operator(node.op)->schema.parameters;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const auto* expr = node.args.items[i].value.as<Expr>();
      if (expr == nullptr || expr->kind != Expr::Kind::value || !parameters[i].may_alias) continue;
      const std::size_t own = base[expr->value];
      if (parameters[i].written && reshaped.contains(own)) written.insert(own);
      if (!parameters[i].written) reshaped.insert(own);
      for (const std::size_t made : node.makes()) base[made] = own;
    }
  }
  return written;
}

}  // namespace

Graphs prepare_graphs(const ModelJob& job, const Backend& backend) {
  Model model = read_model(job.path, job.inputs);
  Graphs graphs{.notes = std::move(model.notes)};
  Graph graph = specialised(std::move(model.graph), job.inputs.empty() ? job.path : job.inputs);
  graph = with_free_attention_layouts(std::move(graph));
  if (job.dtype) graph = apply_dtype(std::move(graph), *job.dtype, graphs);
  graph = with_probes(std::move(graph), min_elements_for_rmse);
  for (const OpPair& like : job.likes) apply_like(graph, like);
  for (const OpPair& pair : job.replacements) apply_replacement(graph, pair, graphs);
  if (job.fused) graph = apply_fusions(graph, graphs);

  graphs.reference = in_float64(graph);
  graphs.baseline = graph;
  if (backend.device_type() != graph.device) graph = with_own_layouts(std::move(graph));
  // A recording has eager's strides, and the compiler is free to choose others inside a module.
  for (Node& node : graph.nodes)
    node.own_layout = node.own_layout || (job.live && node.op.starts_with("aten::"));
  bool changes_all = !job.memory_format.empty();
  if (changes_all) {
    Graph changed = in_memory_format(graph, job.memory_format, written_through_reshapes(graph));
    const bool differs = std::ranges::any_of(graph.inputs, [&](const Graph::Input& input) {
      const std::optional<TensorType>& type = graph.values[input.value].type;
      return type && type->strides != changed.values[input.value].type->strides;
    });
    if (differs) {
      graph = std::move(changed);
      graphs.changes.push_back(job.memory_format);
    } else {
      graphs.notes.push_back(text("--memory-format {} changes no input or weight.", job.memory_format));
    }
    changes_all = differs;
  }
  for (const auto& [name, value] : job.job.settings) {
    if (value == setting({}, name)) continue;
    graphs.changes.push_back(text("{}={}", name, value));
    changes_all = true;
  }
  std::size_t on_backend = 0;
  for (const Node& node : graph.nodes) {
    const bool moved = job.job.backends[0] != "cpu" && backend.runs(node.op);
    on_backend += moved ? 1 : 0;
    graphs.other_kernel.push_back(moved || !node.replaces.empty());
    graphs.changed.push_back(changes_all || graphs.other_kernel.back());
  }
  if (on_backend > 0) graphs.changes.push_back(text("{} on that backend", nodes(on_backend)));
  if (on_backend == 0 && job.job.backends[0] != "cpu" && !job.live)
    throw InputError(
        text("--backend {}: it has a kernel for no op of this model. Choose some with --replace or --fused",
             job.job.backends[0]));
  if (!job.package.empty()) graphs.changes.push_back("the package " + job.package);
  graphs.candidate = std::move(graph);
  return graphs;
}

}  // namespace crossref::models
