#include "models/drift.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace crossref::models {
namespace {

/// Far above the rounding of float64, and below that of float32.
constexpr double least_change = 1e-9;
/// Other code for the same formula may round a constant to float32.
constexpr double least_change_of_other_code = 1e-7;

bool is_close(double a, double b, double tolerance) { return std::abs(a - b) <= tolerance * std::abs(b); }

bool is_within(const std::string& module, const std::string& outer) {
  return module == outer || module.starts_with(outer + ".");
}

}  // namespace

Drift::Drift(const Graph& graph, const Trace& reference, const std::vector<Array>& outputs,
             const StoredRun& stored)
    : graph_(graph),
      reference_(reference),
      outputs_(outputs),
      stored_(stored),
      twins_(graph.values.size()),
      is_unchanged_(graph.values.size()) {
  pair_values();
  for (std::size_t i = 0; i < stored.outputs.size(); ++i) changes_.push_back(measure(i));
}

void Drift::pair_values() {
  const std::vector<std::string> keys = keys_of(graph_);
  same_names_ = std::ranges::equal(
      reference_.sketches, stored_.values,
      [&](const auto& own, const StoredRun::Value& stored) { return keys[own.first] == stored.key; });
  const double tolerance = stored_.same_graph ? least_change : least_change_of_other_code;
  std::multimap<double, const StoredRun::Value*> by_size;
  for (const StoredRun::Value& value : stored_.values) by_size.emplace(value.reference.rms, &value);

  std::size_t position = 0;
  for (const auto& [value, sketch] : reference_.sketches) {
    const auto end = by_size.upper_bound(sketch.rms * (1 + tolerance));
    for (auto other = by_size.lower_bound(sketch.rms * (1 - tolerance)); other != end; ++other) {
      if (!(distance(sketch, other->second->reference) <= tolerance * sketch.rms)) continue;
      twins_[value] = other->second;
      is_unchanged_[value] = true;
      break;
    }
    if (same_names_) twins_[value] = &stored_.values[position++];
  }
}

double Drift::measure(std::size_t output) const {
  const StoredRun::Output& stored = stored_.outputs[output];
  if (stored.sizes && *stored.sizes != outputs_[output].sizes) return HUGE_VAL;
  // An older run does not name the output's value, but gives its count and RMS if it is floating and finite.
  const auto is_it = [&](const StoredRun::Value& each) {
    if (!stored.value.empty()) return each.key == stored.value;
    return !is_whole(outputs_[output].dtype) && each.reference.count == stored.candidate.compared &&
           is_close(each.reference.rms, stored.candidate.signal, least_change);
  };
  const Sketch own = Sketch::of(outputs_[output]);
  const StoredRun::Value* found = nullptr;
  for (const StoredRun::Value& each : stored_.values) {
    if (!is_it(each)) continue;
    found = &each;
    // Other outputs may be views of this one, with the same RMS.
    if (stored_.outputs.size() > 1 && distance(own, each.reference) <= least_change_of_other_code * own.rms)
      break;
  }
  const std::size_t value = graph_.outputs[output].value;
  if (found == nullptr && (same_names_ || is_unchanged_[value])) found = twins_[value];
  if (found != nullptr) return distance(own, found->reference);
  return reference_.sketches.contains(value) ? NAN : 0;
}

std::optional<Deviation> Drift::stored_error(std::size_t output) const {
  if (output < stored_.outputs.size()) return stored_.outputs[output].candidate;
  if (same_names_ && stored_.outputs.size() + stored_.probes.size() == outputs_.size())
    return stored_.probes[output - stored_.outputs.size()];
  const Deviation own = Deviation::of(outputs_[output], outputs_[output], outputs_[output].dtype);
  for (const Deviation& probe : stored_.probes) {
    if (probe.compared == own.compared && is_close(own.signal, probe.signal, least_change_of_other_code))
      return probe;
  }
  return std::nullopt;
}

bool Drift::is_sketched(std::size_t node) const {
  return std::ranges::any_of(graph_.nodes[node].makes(),
                             [&](std::size_t value) { return reference_.sketches.contains(value); });
}

std::vector<std::size_t> Drift::changed_before(std::size_t value) const {
  std::set<std::size_t> wanted = {value};
  std::vector<std::size_t> nodes;
  for (std::size_t node = graph_.nodes.size(); node-- > 0;) {
    const auto has_changed = [&](std::size_t made) { return wanted.contains(made) && !is_unchanged_[made]; };
    if (std::ranges::none_of(graph_.nodes[node].makes(), has_changed)) continue;
    nodes.push_back(node);
    for (const std::size_t used : graph_.nodes[node].uses()) wanted.insert(used);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::vector<std::size_t> Drift::changed_nodes(std::size_t output) const {
  return changed_before(graph_.outputs[output].value);
}

std::vector<std::size_t> Drift::origin(std::size_t output) const {
  std::vector<std::size_t> changed = changed_nodes(output);
  // A rewritten formula has steps that the stored run lacks although they are right. But where a module that
  // both graphs have ends, its result must be the same.
  std::set<std::string> modules;
  for (const StoredRun::Value& value : stored_.values) modules.insert(value.module);
  const auto ends_a_module = [&](std::size_t node) {
    const std::string& module = graph_.nodes[node].module;
    if (module.empty() || !modules.contains(module)) return false;
    std::size_t next = node + 1;
    while (next < graph_.nodes.size() && !is_sketched(next)) ++next;
    return next == graph_.nodes.size() || !is_within(graph_.nodes[next].module, module);
  };
  const auto last = std::ranges::find_if(
      changed, [&](std::size_t node) { return is_sketched(node) && (same_names_ || ends_a_module(node)); });
  if (last == changed.end()) return changed;
  if (stored_.same_graph) return {*last};
  // The views before it have no sketch, so any of them may be the change.
  const std::vector<std::size_t> results = graph_.nodes[*last].makes();
  return changed_before(
      *std::ranges::find_if(results, [&](std::size_t made) { return !is_unchanged_[made]; }));
}

}  // namespace crossref::models
