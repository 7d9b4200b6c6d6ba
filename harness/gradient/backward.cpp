#include "harness/gradient/backward.h"

#include "harness/backend.h"
#include "harness/gradient/autograd.h"
#include "harness/guarded_memory.h"

namespace crossref {

/// To an Executor, both passes are one op, which takes the incoming gradients too and gives the outgoing.
class Backward::Differentiating : public Backend {
 public:
  struct Prepared {
    Operator both;
    Program forward;
  };

  explicit Differentiating(Backend& backend) : inner(backend) {}

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override { return inner.has_kernel(op); }
  [[nodiscard]] c10::Device device() const override { return inner.device(); }
  [[nodiscard]] bool healthy() override { return inner.healthy(); }
  [[nodiscard]] Program prepare(const Graph& /*graph*/) override {
    return [this](torch::jit::Stack& stack, Findings& findings) { current(stack, findings); };
  }

  Backend& inner;
  Program current;
  std::map<const Operator*, Prepared> prepared;
};

Backward::Backward(Backend& backend)
    : backend_(std::make_unique<Differentiating>(backend)), executor_(*backend_) {}
Backward::~Backward() = default;

BackwardRun Backward::run(const Operator& op, const Inputs& inputs, const Inputs& incoming,
                          const std::vector<std::string>& leaves) {
  Differentiating::Prepared& prepared = backend_->prepared[&op];
  if (!prepared.forward) {
    prepared = {.both = op, .forward = backend_->inner.prepare(Graph::single(op.schema))};
    prepared.both.schema.parameters.push_back(
        {.name = incoming_name, .kind = Parameter::Kind::tensor, .list = true, .optional_items = true});
  }
  BackwardRun run;
  backend_->current = [&](torch::jit::Stack& stack, Findings& findings) {
    use_faint_guards();
    const c10::IValue list = torch::jit::pop(stack);
    std::vector<at::Tensor> seeds;
    for (const c10::IValue& seed : list.toListRef())
      seeds.push_back(seed.isTensor() ? seed.toTensor() : at::Tensor());
    const Pass pass = differentiate(op.schema, std::exchange(stack, {}), leaves, seeds,
                                    [&](torch::jit::Stack& values) { prepared.forward(values, findings); });
    run.used = pass.used;
    run.is_blind = pass.is_blind;
    // A zero tensor has no memory to read.
    for (const at::Tensor& gradient : pass.gradients)
      stack.emplace_back(gradient.defined() && gradient._is_zerotensor() ? gradient.clone() : gradient);
  };
  run.execution =
      executor_.run(prepared.both, {inputs.specs.with(incoming.specs), inputs.values.with(incoming.values)},
                    {}, first_poison, std::nullopt);
  return run;
}

}  // namespace crossref
