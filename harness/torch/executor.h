// Calls a kernel, or the same op on meta tensors or in float64, and observes what it did.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/backends/backend.h"
#include "harness/cases/execution.h"
#include "harness/cases/inputs.h"
#include "harness/torch/catalog.h"

namespace crossref::harness {

/// Calls ops on one backend, on fresh tensors in guarded and poisoned memory.
class Executor {
 public:
  explicit Executor(Backend& backend);
  ~Executor();

  /// "cpu" or "cuda".
  [[nodiscard]] std::string device() const;
  [[nodiscard]] bool healthy() const;

  /// Seeds the device's default generator.
  void seed(uint64_t seed) const;

  /// `watched` names the arguments to read back even if they did not change. A repeated call gives its
  /// farthest block with the first poison, and its first block with the second.
  Execution run(const Operator& op, const Inputs& inputs, const std::vector<std::string>& watched,
                std::byte poison, const std::optional<Repeat>& repeat);

  /// The call in each of the backend's other ways to launch it, by their names. It stops if the device
  /// breaks.
  std::vector<std::pair<std::string, Execution>> run_in_other_modes(const Operator& op, const Inputs& inputs,
                                                                    const std::vector<std::string>& watched);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Without a backtrace, and cut to a length that a report can hold. For a Python kernel, it is Python's.
std::string message_of(const std::exception& error);

/// The op on meta tensors. Under Python they are fake tensors of that device, as torch.compile has them, and
/// `real` supplies the sizes that the data decides.
Execution run_on_meta(const Operator& op, const Inputs& inputs, const std::string& device,
                      const std::vector<ObservedTensor>& real = {});

/// float64 or complex128, or the dtype itself if it is whole.
DType widest(DType dtype);

/// The op on dense CPU tensors of the same values, in float64 or complex128 where they are not whole.
Execution run_in_float64(const Operator& op, const Args& args);

}  // namespace crossref::harness
