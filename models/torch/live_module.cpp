#include "models/torch/live_module.h"

#include <crossref/record.h>
#include "harness/torch/convert.h"
#include "harness/torch/environment.h"
#include "harness/torch/intercept.h"
#include "harness/torch/python_host.h"
#include "opinfo/case/settings.h"

namespace crossref::models {

using namespace harness;

Graph record_live_step(const std::string& how) {
  const torch::jit::Stack names = [&] {
    // Dynamo compiles anew if the dispatch keys change, and would do that in the midst of the recording.
    const Interception alike(
        Interception::Level::kernels,
        [](const c10::OperatorHandle& op, torch::jit::Stack& stack) { op.callBoxed(stack); });
    return call_python("prepare_live", {how, setting(applied_settings(), "dynamic_shapes") == "true"});
  }();
  Recorder recorder;
  if (how == "eager") {
    recorder.locate_with([] {
      const torch::jit::Stack place = call_python("locate");
      return std::pair(place.at(0).toStringRef(), place.at(1).toStringRef());
    });
  }
  Recorder::Parameters parameters;
  for (std::size_t i = 0; i < names.size(); i += 2)
    parameters.emplace_back(names[i].toStringRef(), names[i + 1].toTensor());
  torch::jit::Stack named;
  recorder.step(parameters, [&] {
    named = call_python("step_live");
    std::vector<at::Tensor> results;
    for (std::size_t i = 1; i < named.size(); i += 2) results.push_back(named[i].toTensor());
    return results;
  });
  Graph graph = recorder.graph();
  for (std::size_t i = 0; i < graph.outputs.size(); ++i)
    graph.outputs[i].name = named.at(2 * i).toStringRef();
  for (Node& node : graph.nodes) node.step = 0;
  return graph;
}

std::vector<Array> run_live() {
  const Settings& settings = applied_settings();
  call_python("prepare_live",
              {setting(settings, "compile_stage"), setting(settings, "dynamic_shapes") == "true"});
  const torch::jit::Stack named = call_python("step_live");
  std::vector<Array> results;
  for (std::size_t i = 1; i < named.size(); i += 2) results.push_back(as_array(named[i].toTensor()));
  return results;
}

}  // namespace crossref::models
