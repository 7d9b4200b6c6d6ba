#include "models/torch/package.h"

#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include "base/input_error.h"
#include "harness/torch/convert.h"

namespace crossref::models {

using namespace harness;

std::vector<Array> run_package(const std::string& path, const Graph& graph) {
  std::optional<torch::inductor::AOTIModelPackageLoader> loader;
  try {
    loader.emplace(path, "model", /*run_single_threaded=*/true);
  } catch (const std::exception& error) {
    throw InputError(text("{}: cannot load the AOTInductor package: {}", path, first_line(error.what())));
  }
  const c10::Device device(loader->get_metadata().at("AOTI_DEVICE_KEY"));
  std::vector<at::Tensor> inputs;
  for (const Graph::Input& input : graph.inputs) {
    if (!input.is_weight) inputs.push_back(make_input(graph.values[input.value], input).to(device));
  }
  // A package trusts its inputs unless it is told not to, and would read those of another dtype as its own.
  setenv("AOTI_RUNTIME_CHECK_INPUTS", "1", /*overwrite=*/1);
  std::vector<Array> outputs;
  for (const at::Tensor& output : loader->run(inputs)) {
    if (output.defined()) outputs.push_back(as_array(output));
  }
  return outputs;
}

}  // namespace crossref::models
