// A backend that injects one mutant's bug at a time into the kernels of another backend.
#pragma once

#include <memory>

#include "harness/backends/backend.h"
#include "harness/torch/mutants.h"

namespace crossref::harness {

class Mutator {
 public:
  enum class Effect : uint8_t {
    none,    ///< The result is unchanged, so the backend declines the call.
    slight,  ///< The result changed by a few rounding errors at most.
    gross,
  };

  virtual ~Mutator() = default;

  /// The backend that runs the inner backend's kernels with the bug injected.
  [[nodiscard]] virtual Backend& backend() = 0;

  /// Selects the bug to inject. Null leaves the kernel unchanged.
  virtual void plant(const Mutant* mutant) = 0;

  /// The largest effect that the bug has had since plant() was called.
  [[nodiscard]] virtual Effect effect() const = 0;
};

std::unique_ptr<Mutator> make_mutator(Backend& inner, const Subject& subject);

}  // namespace crossref::harness
