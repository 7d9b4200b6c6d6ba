#include "harness/torch/mutating_backend.h"

#include <ATen/Context.h>
#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <cmath>

#include "harness/checks/accuracy.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/convert.h"
#include "harness/torch/spec/script.h"
#include "opinfo/case/strides.h"

namespace crossref::harness {
namespace {

using torch::jit::Stack;
using Effect = Mutator::Effect;

bool is_tensor(const c10::IValue& value) { return value.isTensor() && value.toTensor().defined(); }

bool writes(const Subject& subject, const Parameter& parameter) {
  return parameter.written || std::ranges::count(subject.info.writes, parameter.name) > 0;
}

/// Everything that a call produces: its results, and then the arguments that it writes but does not return.
Stack outcome(const Subject& subject, const Stack& args, const Stack& returned) {
  const Schema& schema = subject.op->schema;
  Stack all;
  for (const c10::IValue& value : returned) flatten(value, all);
  for (std::size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    if (writes(subject, parameter) && std::ranges::count(schema.returns, parameter.name) == 0)
      flatten(args[i], all);
  }
  return all;
}

Effect difference(const c10::IValue& sound, const c10::IValue& faulty, bool by_layout) {
  if (!is_tensor(sound) || !is_tensor(faulty))
    return is_tensor(sound) == is_tensor(faulty) && (sound.isTensor() || sound == faulty) ? Effect::none
                                                                                          : Effect::gross;
  const Array a = as_array(sound.toTensor());
  const Array b = as_array(faulty.toTensor());
  if (a.dtype != b.dtype || a.sizes != b.sizes || a.whole != b.whole ||
      (by_layout && !same_strides(a.sizes, a.strides, b.strides)))
    return Effect::gross;
  double largest = 0;
  double farthest = 0;
  for (std::size_t i = 0; i < a.real.size(); ++i) {
    if (std::isfinite(a.real[i])) largest = std::max(largest, std::abs(a.real[i]));
    if (a.real[i] == b.real[i] || (std::isnan(a.real[i]) && std::isnan(b.real[i]))) continue;
    farthest =
        std::isfinite(a.real[i] - b.real[i]) ? std::max(farthest, std::abs(a.real[i] - b.real[i])) : HUGE_VAL;
  }
  if (farthest == 0) return Effect::none;
  return farthest > (element_limit * unit_roundoff(a.dtype) + 512 * accumulator_roundoff(a.dtype)) * largest
             ? Effect::gross
             : Effect::slight;
}

/// Declines the call if LibTorch cannot inject the bug into this tensor, so that the kernel is not blamed.
template <class Work>
void or_decline(Work work) {
  try {
    work();
  } catch (const c10::Error& error) {
    throw Declined(error.what_without_backtrace());
  }
}

class MutatingBackend : public TorchBackend, public Mutator {
 public:
  MutatingBackend(TorchBackend& inner, const Subject& subject) : inner_(inner), subject_(subject) {}

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return inner_.has_kernel(op);
  }
  [[nodiscard]] c10::Device device() const override { return inner_.device(); }
  [[nodiscard]] bool healthy() override { return inner_.healthy(); }
  [[nodiscard]] bool failed_assertion() override { return inner_.failed_assertion(); }
  [[nodiscard]] bool checks_memory() const override { return inner_.checks_memory(); }
  [[nodiscard]] Program prepare(const Graph& graph) override;

  [[nodiscard]] Backend& backend() override { return *this; }
  void plant(const Mutant* mutant) override {
    mutant_ = mutant;
    effect_ = Effect::none;
  }
  [[nodiscard]] Effect effect() const override { return effect_; }

 private:
  void run_mutant(const Program& program, Stack& stack, Findings& findings);

  TorchBackend& inner_;
  const Subject& subject_;
  const Mutant* mutant_ = nullptr;
  Effect effect_ = Effect::none;
};

Program MutatingBackend::prepare(const Graph& graph) {
  return [this, program = inner_.prepare(graph)](Stack& stack, Findings& findings) {
    mutant_ == nullptr ? program(stack, findings) : run_mutant(program, stack, findings);
  };
}

void MutatingBackend::run_mutant(const Program& program, Stack& stack, Findings& findings) {
  const Mutant& mutant = *mutant_;
  const Stack args = stack;
  Stack copies = args;
  for (std::size_t i = 0; i < args.size(); ++i) {
    if (!is_tensor(args[i]) || !writes(subject_, subject_.op->schema.parameters[i])) continue;
    const at::Tensor& target = args[i].toTensor();
    or_decline([&] {
      copies[i] = at::empty_strided(target.sizes(), target.strides(), target.options()).copy_(target);
    });
  }
  if (mutant.before) {
    or_decline([&] { stack[mutant.parameter] = mutant.before(args[mutant.parameter]); });
    const bool is_written = writes(subject_, subject_.op->schema.parameters[mutant.parameter]);
    if (stack[mutant.parameter].is(args[mutant.parameter]) && !is_written)
      throw Declined("the fault does not apply");
  }
  const Stack changed = stack;

  at::Generator generator = at::globalContext().defaultGenerator(device());
  const at::Tensor state = subject_.op->random ? generator.get_state() : at::Tensor();
  Stack returned = copies;
  program(returned, findings);
  Stack sound = outcome(subject_, copies, returned);
  // Copy a view, or else it would change when the bug modifies the input.
  for (c10::IValue& value : sound)
    value = is_tensor(value) && subject_.info.is_view && !mutant.replaces ? value.toTensor().clone() : value;
  if (state.defined()) generator.set_state(state);

  // If the bug makes the kernel raise, the effect remains `gross`.
  const Effect before = std::exchange(effect_, Effect::gross);
  program(stack, findings);
  effect_ = before;
  for (c10::IValue& result : stack) {
    if (mutant.before && is_tensor(result) && result.is(changed[mutant.parameter]) &&
        is_tensor(args[mutant.parameter]))
      result = args[mutant.parameter];
  }
  Stack faulty = outcome(subject_, args, stack);
  if (mutant.after) {
    const bool has_target = mutant.result < std::ssize(faulty);
    const c10::IValue target = !has_target          ? c10::IValue()
                               : mutant.result >= 0 ? faulty[mutant.result]
                                                    : args[mutant.parameter];
    or_decline([&] {
      const at::Tensor edited = is_tensor(target) ? mutant.after(target.toTensor()) : at::Tensor();
      if (!edited.defined() || (mutant.replaces && !stack.at(mutant.result).isTensor()))
        throw Declined("the fault does not apply");
      if (mutant.result < 0) effect_ = std::max(effect_, difference(target, edited, false));
      mutant.replaces ? void(faulty[mutant.result] = stack[mutant.result] = edited)
                      : void(target.toTensor().copy_(edited));
    });
  }
  if (sound.size() != faulty.size()) effect_ = Effect::gross;
  for (std::size_t i = 0; i < std::min(sound.size(), faulty.size()); ++i)
    effect_ =
        std::max(effect_, difference(sound[i], faulty[i], mutant.replaces || subject_.info.leaves_unset));
  if (effect_ == Effect::none) throw Declined("the fault changes nothing");
}

}  // namespace

std::unique_ptr<Mutator> make_mutator(Backend& inner, const Subject& subject) {
  return std::make_unique<MutatingBackend>(as_torch(inner), subject);
}

}  // namespace crossref::harness
