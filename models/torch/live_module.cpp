#include "models/torch/live_module.h"

#include "base/input_error.h"
#include "base/text.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/convert.h"
#include "harness/torch/environment.h"
#include "harness/torch/intercept.h"
#include "harness/torch/python_host.h"
#include "models/torch/recorded_step.h"
#include "opinfo/case/settings.h"

namespace crossref::models {

using namespace harness;

namespace {

/// From names and tensors in turn.
Recorder::Parameters named_tensors(c10::ArrayRef<c10::IValue> items) {
  Recorder::Parameters named;
  for (std::size_t i = 0; i < items.size(); i += 2)
    named.emplace_back(items[i].toStringRef(), items[i + 1].toTensor());
  return named;
}

Recorder::Parameters prepare_live(const std::string& stage, const std::string& manifest, bool warms_up) {
  const bool is_dynamic = setting(applied_settings(), "dynamic_shapes") == "true";
  return named_tensors(call_python("prepare_live", {stage, is_dynamic, manifest, warms_up}));
}

void locate_in_python(Node& node) {
  const torch::jit::Stack place = call_python("locate", {node.op});
  node.module = place.at(0).toStringRef();
  node.call = static_cast<int>(place.at(1).toInt());
  node.source = place.at(2).toStringRef();
}

}  // namespace

LiveStep record_live_step(const std::string& stage, const std::string& manifest) {
  const bool is_eager = stage == "eager";
  const Recorder::Parameters parameters = [&] {
    // Dynamo compiles anew if the dispatch keys change, and would do that in the midst of the recording.
    const Interception alike(
        Interception::Level::kernels,
        [](const c10::OperatorHandle& op, torch::jit::Stack& stack) { op.callBoxed(stack); });
    return prepare_live(stage, manifest, /*warms_up=*/!is_eager);
  }();
  LiveStep recorded;
  RecordedStep step(recorded.graph, 0, parameters, is_eager ? locate_in_python : RecordedStep::Locate());
  step.record([] { call_python("step_live"); });
  if (!is_eager) return recorded;
  const torch::jit::Stack described = call_python("describe_live");
  recorded.manifest = described.at(0).toStringRef();
  for (const auto& [name, tensor] : named_tensors(c10::ArrayRef(described).slice(1)))
    step.add_output(tensor, name);
  return recorded;
}

std::vector<Array> run_live(Backend& backend, const std::string& stage, const std::string& manifest,
                            Findings& findings) {
  const auto unchecked = [](const std::exception& error) {
    return InputError(text("the compiled module cannot be checked: {}", error.what()));
  };
  try {
    as_torch(backend).supervise(
        [&] {
          prepare_live(stage, manifest, /*warms_up=*/false);
          call_python("step_live");
        },
        findings);
  } catch (const Declined& error) {
    if (findings.failures.empty()) throw unchecked(error);
    throw;
  } catch (const TooLarge& error) {
    throw unchecked(error);
  }
  const torch::jit::Stack collected = call_python("collect_live");
  if (const std::string& damage = collected.at(0).toStringRef(); !damage.empty())
    findings.fail(Check::mutation, damage);
  std::vector<Array> results;
  for (std::size_t i = 1; i < collected.size(); ++i) results.push_back(as_array(collected[i].toTensor()));
  return results;
}

}  // namespace crossref::models
