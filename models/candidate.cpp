#include "models/candidate.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/input_error.h"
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

/// The nodes that "@name" or an op selects. An op without an overload selects each overload, if the model
/// has no call of the default one.
std::vector<Node*> select(Graph& graph, const std::string& selector, std::string_view flag) {
  const bool by_name = selector.starts_with('@');
  const std::string wanted = by_name ? selector.substr(1) : canonical_op(selector);
  std::vector<Node*> exact;
  std::vector<Node*> overloads;
  std::set<std::string> known;
  for (Node& node : graph.nodes) {
    const std::string& name = by_name ? node.name : node.replaces.empty() ? node.op : node.replaces[0].op;
    if (name == wanted) exact.push_back(&node);
    if (!by_name && name.starts_with(wanted + ".")) overloads.push_back(&node);
    known.insert(name);
  }
  if (exact.empty() && overloads.empty())
    throw InputError(text("{} {}: in this model, {}", flag, selector,
                          unknown_name(by_name ? "node" : "op", wanted, {known.begin(), known.end()})));
  return exact.empty() ? overloads : exact;
}

const Operator& operator_for(const std::string& spelling, std::string_view flag) {
  const Operator* op = find_operator(canonical_op(spelling));
  if (op != nullptr) return *op;
  throw InputError(
      text("{}: {}{}", flag, unknown_name("op", canonical_op(spelling), operator_names()),
           spelling.find("::") == std::string::npos ? "" : " (is its library given with --load?)"));
}

void apply_like(Graph& graph, const OpPair& like) {
  const std::string& model = operator_for(like.second, "--like").schema.name;
  std::vector<Node*> selected =
      like.first.empty() ? std::vector<Node*>() : select(graph, like.first, "--like");
  std::set<std::string> custom;
  for (Node& node : graph.nodes) {
    if (!like.first.empty() || node.op.starts_with("aten::") || find_op(node.op) != nullptr ||
        !assigned_spec(node.op).empty())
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
  graphs.changes.push_back(text("{} as {} at {}",
                                pair.first.starts_with('@') ? pair.first : canonical_op(pair.first),
                                op.schema.name, nodes(changes.size())));
  for (const auto& [obstacle, count] : obstacles)
    graphs.notes.push_back(text("{} is not used at {}: {}.", op.schema.name, nodes(count), obstacle));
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
  if (job.dtype) graph = cast(std::move(graph), *job.dtype);
  if (const auto wider = std::ranges::find(graph.nodes, true, &Node::may_be_wider);
      wider != graph.nodes.end())
    graphs.notes.push_back(text(
        "--dtype also undoes the model's own conversions to float32, first at {}, though no overflow is held "
        "against them. To keep them, export the model in that dtype.",
        wider->label()));
  graph = with_probes(std::move(graph), min_elements_for_rmse);
  for (const OpPair& like : job.likes) apply_like(graph, like);
  for (const OpPair& pair : job.replacements) apply_replacement(graph, pair, graphs);
  if (job.fused) graph = apply_fusions(graph, graphs);

  graphs.reference = in_float64(graph);
  graphs.baseline = graph;
  if (backend.device_type() != graph.device) graph = with_own_layouts(std::move(graph));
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
  if (on_backend == 0 && job.job.backends[0] != "cpu")
    throw InputError(
        text("--backend {}: it has a kernel for no op of this model. Choose some with --replace or --fused",
             job.job.backends[0]));
  if (!job.package.empty()) graphs.changes.push_back("the package " + job.package);
  graphs.candidate = std::move(graph);
  return graphs;
}

}  // namespace crossref::models
