#include "models/node_errors.h"

#include <algorithm>

#include "harness/checks/accuracy.h"

namespace crossref::models {

using namespace harness;

namespace {

/// NaN if either has no sketch of the value.
double relative_distance(const Trace& got, const Trace& want, std::size_t value) {
  if (!got.sketches.contains(value) || !want.sketches.contains(value)) return NAN;
  const double error = distance(got.sketches.at(value), want.sketches.at(value));
  return error == 0 ? 0 : error / want.sketches.at(value).rms;
}

}  // namespace

std::vector<NodeError> node_errors(const ModelRuns& model, const Trace& candidate) {
  const Graph& graph = model.graphs.baseline;
  Trace stored_reference;
  for (std::size_t value = 0; model.drift && value < graph.values.size(); ++value) {
    if (const StoredRun::Value* twin = model.drift->twin(value))
      stored_reference.sketches[value] = twin->reference;
  }
  const Trace& baselines_reference = model.drift ? stored_reference : model.reference;
  // No value counts as better than its rounding. A view, and a value inside a compiled region, has the error
  // of what it was made from.
  std::vector<double> carried;
  carried.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values)
    carried.push_back(value.type && !is_whole(value.type->dtype) ? unit_roundoff(value.type->dtype) / 2 : 0);
  std::vector<NodeError> errors;
  for (const Node& node : graph.nodes) {
    NodeError& error = errors.emplace_back(
        NodeError{.node = node.name, .step = node.step, .op = node.op, .module = node.module});
    double incoming = 0;
    for (const std::size_t value : node.uses()) incoming = std::max(incoming, carried[value]);
    for (const std::size_t value : node.makes()) {
      incoming = std::max(incoming, carried[value]);
      const double own = relative_distance(candidate, model.reference, value);
      carried[value] = std::max(carried[value], std::isnan(own) ? incoming : own);
      error.candidate = std::fmax(error.candidate, own);
      error.baseline =
          std::fmax(error.baseline, relative_distance(model.baseline, baselines_reference, value));
    }
    if (incoming > 0) error.growth = error.candidate / incoming;
  }
  return errors;
}

std::string describe_growth(std::vector<NodeError> errors) {
  constexpr std::size_t shown = 3;
  const int step = errors.empty() ? 0 : errors[0].step;
  std::erase_if(errors, [&](const NodeError& error) { return !(error.growth >= 2) || error.step != step; });
  std::ranges::stable_sort(errors, std::greater(), &NodeError::growth);
  std::vector<std::string> places;
  for (std::size_t i = 0; i < std::min(shown, errors.size()); ++i)
    places.push_back(text("{} ({}{}, {:.3g} times)", errors[i].node, errors[i].op,
                          errors[i].module.empty() ? "" : " in " + errors[i].module, errors[i].growth));
  return places.empty() ? "" : text("The error grows most at {}.", join(places, ", "));
}

}  // namespace crossref::models
