// A backend whose kernels have one planted fault at a time.
#pragma once

#include <memory>

#include "harness/backends/backend.h"
#include "harness/torch/mutants.h"

namespace crossref::harness {

class Mutator {
 public:
  enum class Effect : uint8_t {
    none,    ///< The mutant gave the same result as the kernel, so the backend declines the call.
    slight,  ///< Within a few roundings.
    gross,
  };

  virtual ~Mutator() = default;

  /// Runs the kernels of the inner backend with the planted fault.
  [[nodiscard]] virtual Backend& backend() = 0;

  /// Null leaves the kernel as it is.
  virtual void plant(const Mutant* mutant) = 0;

  /// The largest effect that the fault has had since it was planted.
  [[nodiscard]] virtual Effect effect() const = 0;
};

std::unique_ptr<Mutator> make_mutator(Backend& inner, const Subject& subject);

}  // namespace crossref::harness
