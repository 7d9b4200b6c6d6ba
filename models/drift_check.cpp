#include "models/drift_check.h"

#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"

namespace crossref::models {

using namespace harness;

namespace {

/// Whether the model's calls are the same and each that gives another result now is right, so that the stored
/// run's LibTorch or library was not.
bool clears_this_build(const ModelRuns& model, std::size_t output, std::size_t first,
                       const std::vector<Result>& results) {
  if (!model.stored->same_graph) return false;
  std::map<std::string_view, const Result*> alone;
  for (const Result& result : results) {
    if (result.op != whole_model) alone.emplace(result.sample, &result);
  }
  return std::ranges::all_of(model.drift->changed_nodes(output), [&](std::size_t index) {
    const Node& node = model.graphs.baseline.nodes[index];
    if (index != first && node.op.starts_with("aten::")) return true;
    const auto own = alone.find(node.label());
    return own != alone.end() && own->second->findings.failures.empty() && own->second->unchecked.empty() &&
           (index != first || own->second->reference == "eigen");
  });
}

std::string describe_origin(const ModelRuns& model, const std::vector<std::size_t>& origin) {
  const auto place = [&](std::size_t index) {
    const Culprit node = model.describe(index);
    return text("{} ({}{})", model.graphs.baseline.nodes[index].label(), node.op,
                node.module.empty() ? "" : " in " + node.module);
  };
  if (origin.empty()) return "";
  if (origin.size() == 1) return "\nthe change starts at " + place(origin[0]);
  return text("\nthe change starts in one of {} nodes, from {} to {}", origin.size(), place(origin.front()),
              place(origin.back()));
}

Culprit culprit_of(const ModelRuns& model, const std::vector<std::size_t>& origin) {
  const std::vector<Node>& nodes = model.graphs.baseline.nodes;
  const auto computing = std::ranges::find_if(origin, [&](std::size_t node) {
    return std::ranges::any_of(nodes[node].makes(),
                               [&](std::size_t value) { return model.reference.sketches.contains(value); });
  });
  Culprit culprit = model.describe(computing == origin.end() ? origin[0] : *computing);
  for (const std::size_t node : origin) {
    if (origin.size() > 1) culprit.region.push_back(nodes[node].name);
  }
  return culprit;
}

}  // namespace

void check_drift(const ModelRuns& model, const OutputsVerdict& verdict, std::vector<Result>& results,
                 ModelReport& report) {
  if (!model.drift) return;
  const Graph& graph = model.graphs.baseline;
  const Result blank{
      .op = whole_model, .backend = model.job.job.backends[0], .dtype = "float64", .sample = "the reference"};
  std::optional<std::size_t> unknown;
  bool has_note = false;
  for (std::size_t output = 0; output < model.stored->outputs.size(); ++output) {
    const double change = model.drift->of_output(output);
    if (std::isnan(change)) unknown = output;
    if (!(change > verdict.limits[output])) continue;
    const std::vector<std::size_t> origin = model.drift->origin(output);
    if (!origin.empty() && clears_this_build(model, output, origin[0], results)) {
      if (!std::exchange(has_note, true))
        report.notes.push_back(text(
            "From {} ({}) on, the float64 results are not the stored run's. The graph is the same, and the "
            "node passes against an independent reference here, so that run was wrong.",
            graph.nodes[origin[0]].label(), model.describe(origin[0]).op));
      continue;
    }
    const std::string message =
        text("even in float64, {} differs from the stored run's {}{}", graph.outputs[output].name,
             std::isinf(change)
                 ? "in its sizes, or in its NaNs and infinities"
                 : text("by {:.3g} of its size", change / model.stored->outputs[output].candidate.signal),
             describe_origin(model, origin));
    results.emplace_back(blank).findings.fail(Check::rmse, message);
    report.passed = false;
    if (!model.job.bisect) return;
    report.amplifies = false;
    for (Culprit& culprit : report.culprits) culprit.confirmed = false;
    const auto is_named = [&](const Culprit& culprit) { return culprit.node == graph.nodes[origin[0]].name; };
    if (origin.empty() || std::ranges::any_of(report.culprits, is_named)) return;
    Culprit& culprit = report.culprits.emplace_back(culprit_of(model, origin));
    culprit.check = name(Check::rmse);
    culprit.message = message;
    return;
  }
  if (!unknown) return;
  throw InputError(
      text("{}: an older crossref stored too little to tell whether {} is the same. Store the run again "
           "with this one",
           model.job.baseline, graph.outputs[*unknown].name));
}

}  // namespace crossref::models
