#include "harness/torch/autograd/backward.h"

#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/engine.h>

#include <optional>

#include "harness/torch/autograd/autograd.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/convert.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/spec/script.h"
#include "harness/torch/tensors.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

std::vector<std::optional<Array>> arrays_of(const torch::jit::Stack& returned) {
  torch::jit::Stack flat;
  for (const c10::IValue& value : returned) flatten(value, flat);
  std::vector<std::optional<Array>> arrays(flat.size());
  for (std::size_t i = 0; i < flat.size(); ++i) {
    if (flat[i].isTensor() && flat[i].toTensor().defined()) arrays[i] = as_array(flat[i].toTensor().detach());
  }
  return arrays;
}

}  // namespace

/// Presents both passes to an Executor as one op, which also takes the incoming gradients and returns the
/// leaves' gradients.
class Backward::Differentiating : public TorchBackend {
 public:
  struct Prepared {
    Operator both;
    Program forward;
    Program forward_on_side_stream;  ///< Empty for an ATen op, and on a device without streams.
  };

  explicit Differentiating(Backend& backend) : inner(as_torch(backend)) {}

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override { return inner.has_kernel(op); }
  [[nodiscard]] c10::Device device() const override { return inner.device(); }
  [[nodiscard]] bool healthy() override { return inner.healthy(); }
  [[nodiscard]] bool failed_assertion() override { return inner.failed_assertion(); }
  [[nodiscard]] bool checks_memory() const override { return inner.checks_memory(); }
  [[nodiscard]] Program prepare(const Graph& /*graph*/) override {
    return [this](torch::jit::Stack& stack, Findings& findings) {
      // A GPU's backward pass would get a thread of its own, and each thread has its own last launch error.
      c10::AutogradState& state = c10::AutogradState::get_tls_state();
      const auto restore = c10::make_scope_exit([&state, before = state.get_multithreading_enabled()] {
        state.set_multithreading_enabled(before);
      });
      state.set_multithreading_enabled(false);
      inner.supervise([&] { current(stack, findings); }, findings);
    };
  }

  TorchBackend& inner;
  Program current;
  std::map<const Operator*, Prepared> prepared;
};

bool has_autograd_threads() {
  struct EngineMembers : torch::autograd::Engine {
    static auto queues() { return &EngineMembers::device_ready_queues_; }
  };
  return !(torch::autograd::Engine::get_default_engine().*EngineMembers::queues()).empty();
}

void outside_inference_mode(const std::function<void()>& work) {
  const c10::InferenceMode inference(false);
  work();
}

Backward::Backward(Backend& backend)
    : backend_(std::make_unique<Differentiating>(backend)), executor_(*backend_) {}
Backward::~Backward() = default;

BackwardRun Backward::run(const Operator& op, const Inputs& inputs, const Inputs& incoming,
                          const PassPlan& plan) {
  Differentiating::Prepared& prepared = backend_->prepared[&op];
  if (!prepared.forward) {
    prepared = {.both = op, .forward = backend_->inner.prepare(Graph::single(op.schema))};
    prepared.both.schema.parameters.push_back(
        {.name = incoming_name, .kind = Parameter::Kind::tensor, .list = true, .optional_items = true});
    const auto call = [](const c10::OperatorHandle& handle, torch::jit::Stack& stack, Findings&) {
      handle.callBoxed(stack);
    };
    if (!op.is_aten && !backend_->device().is_cpu()) {
      prepared.forward_on_side_stream =
          backend_->inner.on_side_stream(interpret(Graph::single(op.schema), call, backend_->device()));
    }
  }
  BackwardRun run{.used_side_stream =
                      plan.prefers_side_stream && prepared.forward_on_side_stream && !has_far_stride(inputs)};
  backend_->current = [&](torch::jit::Stack& stack, Findings& findings) {
    use_tiny_guard_value();
    const c10::IValue list = torch::jit::pop(stack);
    std::vector<at::Tensor> seeds;
    for (const c10::IValue& seed : list.toListRef())
      seeds.push_back(seed.isTensor() ? seed.toTensor() : at::Tensor());
    const Forward once = [&](torch::jit::Stack& values) {
      if (!run.used_side_stream) return prepared.forward(values, findings);
      // Autograd runs each step of the backward pass on the stream of its forward step.
      backend_->inner.supervise([&] { prepared.forward_on_side_stream(values, findings); }, findings);
      run.failed_forward = !findings.failures.empty();
    };
    // Only the incoming gradients come late, since the op may have waited for its saved tensors already.
    const AroundBackward around = [&](torch::jit::Stack& values, const Forward& pass) {
      if (!run.used_side_stream) return pass(values);
      backend_->inner.on_side_stream([&](torch::jit::Stack& own, Findings&) { pass(own); })(values, findings);
    };
    std::optional<Placement> others;
    torch::jit::Stack other_results;
    const Forward forward = [&](torch::jit::Stack& values) {
      if (!plan.traces_leaves) {
        once(values);
        if (plan.keeps_results) run.results = arrays_of(values);
        if (plan.between == nullptr) return;
        others.emplace(*plan.between, backend_->device(), first_poison, backend_->checks_memory());
        other_results = record_forward(op.schema, others->stack(op.schema), plan, once);
        return;
      }
      // Redispatch to the kernel, or else the trace would see one op and not the ops that it calls.
      const c10::DispatchKey key = c10::computeDispatchKey(c10::kFloat, c10::kStrided, backend_->device());
      operator_handle(op.schema.name).redispatchBoxed(c10::DispatchKeySet(key), &values);
    };
    const std::vector<at::Tensor> gradients =
        differentiate(op.schema, std::exchange(stack, {}), plan, seeds, forward, run.pass, around);
    // A ZeroTensor has no memory to read.
    for (const at::Tensor& gradient : gradients)
      stack.emplace_back(gradient.defined() && gradient._is_zerotensor() ? gradient.clone() : gradient);
  };
  run.execution =
      executor_.run(prepared.both, {inputs.specs.with(incoming.specs), inputs.values.with(incoming.values)},
                    {}, first_poison, std::nullopt);
  // That says nothing of the kernel, so it must become neither a failure nor a missing backward pass.
  if (run.execution.raised &&
      run.execution.raised->message.find("fork-based multiprocessing") != std::string::npos)
    throw std::runtime_error(
        "no backward pass can run in a worker, since it was forked from a process that had run one. Run the "
        "check before any backward pass, or without workers");
  return run;
}

}  // namespace crossref::harness
