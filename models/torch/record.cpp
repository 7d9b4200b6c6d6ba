#include <crossref/record.h>

#include "base/files.h"
#include "base/text.h"
#include "models/pt2/pt2.h"
#include "models/torch/recorded_step.h"

namespace crossref {

using namespace models;

Recorder::Recorder() : graph_(std::make_unique<Graph>()) {}
Recorder::~Recorder() = default;

void Recorder::step(const Parameters& parameters, const std::function<std::vector<at::Tensor>()>& work) {
  Graph longer = *graph_;
  RecordedStep step(longer, steps_ + 1, parameters, [&](Node& node) {
    if (locate_) std::tie(node.module, node.source) = locate_();
  });
  std::vector<at::Tensor> results;
  step.record([&] { results = work(); });
  for (std::size_t i = 0; i < results.size(); ++i) step.add_output(results[i], text("output {}", i));
  for (const auto& [name, parameter] : parameters) step.add_output(parameter.grad(), name + ".grad");
  *graph_ = std::move(longer);
  ++steps_;
}

void Recorder::save(const std::string& path) const {
  Graph graph = *graph_;
  // One step is no training run, and is held to the stricter limit.
  for (Node& node : graph.nodes) node.step = steps_ > 1 ? node.step : 0;
  write_file(path, [&](std::ostream& out) { out << write_model(graph); });
}

}  // namespace crossref
