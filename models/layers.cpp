#include "models/layers.h"

#include <algorithm>
#include <set>

#include "base/input_error.h"
#include "base/pattern.h"
#include "base/text.h"

namespace crossref::models {
namespace {

/// The paths of the modules that hold the node: "a.b" and "a" for one in "a.b". A fused node is in those of
/// all the nodes that it replaces.
std::set<std::string> enclosing_modules(const Node& node) {
  std::set<std::string> paths = {node.module};
  for (std::size_t dot = 0; (dot = node.module.find('.', dot + 1)) != std::string::npos;)
    paths.insert(node.module.substr(0, dot));
  for (const Node& original : node.replaces) paths.merge(enclosing_modules(original));
  return paths;
}

InputError no_such_layer(const Graph& graph, const std::string& glob) {
  std::set<std::string> known;
  for (const Node& node : graph.nodes) known.merge(enclosing_modules(node));
  known.erase("");
  if (known.empty()) return InputError(text("--layer {}: no node of this model is in a submodule", glob));
  // The usual slip is to leave out the start of the path.
  const auto longer =
      std::ranges::find_if(known, [&](const std::string& path) { return glob_matches("*." + glob, path); });
  if (longer != known.end())
    return InputError(text("--layer {}: it must match a module's whole path, such as '{}'", glob, *longer));
  return InputError(text("--layer {}: in this model, {}", glob,
                         unknown_name("module", glob, {known.begin(), known.end()})));
}

}  // namespace

std::vector<bool> select_layers(const Graph& graph, const std::vector<std::string>& globs) {
  std::vector<bool> selected(graph.nodes.size(), globs.empty());
  for (const std::string& glob : globs) {
    const auto matches = [&](const std::string& path) { return glob_matches(glob, path); };
    bool selects_any = false;
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      if (std::ranges::any_of(enclosing_modules(graph.nodes[i]), matches)) selected[i] = selects_any = true;
    }
    if (!selects_any) throw no_such_layer(graph, glob);
  }
  return selected;
}

}  // namespace crossref::models
