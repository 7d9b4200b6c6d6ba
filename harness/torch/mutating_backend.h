// A backend whose kernels have one planted fault at a time.
#pragma once

#include "harness/backends/backend.h"
#include "harness/torch/mutants.h"

namespace crossref {

class MutatingBackend : public Backend {
 public:
  enum class Effect : uint8_t {
    none,    ///< The call gave the very same, so the program declines it.
    slight,  ///< Within a few roundings.
    gross,
  };

  MutatingBackend(Backend& inner, const Subject& subject) : inner_(inner), subject_(subject) {}

  [[nodiscard]] bool has_kernel(const c10::OperatorHandle& op) const override {
    return inner_.has_kernel(op);
  }
  [[nodiscard]] c10::Device device() const override { return inner_.device(); }
  [[nodiscard]] bool healthy() override { return inner_.healthy(); }
  [[nodiscard]] Program prepare(const Graph& graph) override;

  /// Null leaves the kernel as it is.
  void plant(const Mutant* mutant) {
    mutant_ = mutant;
    effect_ = Effect::none;
  }

  /// Since the fault was planted.
  [[nodiscard]] Effect effect() const { return effect_; }

 private:
  void run_mutant(const Program& program, torch::jit::Stack& stack, Findings& findings);

  Backend& inner_;
  const Subject& subject_;
  const Mutant* mutant_ = nullptr;
  Effect effect_ = Effect::none;
};

}  // namespace crossref
