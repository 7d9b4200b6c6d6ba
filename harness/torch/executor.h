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

  /// The device type, such as "cpu" or "cuda".
  [[nodiscard]] std::string device() const;
  [[nodiscard]] bool healthy() const;

  /// Seeds the device's default generator.
  void seed(uint64_t seed) const;

  /// `watched` names the arguments to read back even if they did not change. With `repeat`, the result is the
  /// block that differs most from the first under `first_poison`, and the first block under `second_poison`.
  Execution run(const Operator& op, const Inputs& inputs, const std::vector<std::string>& watched,
                std::byte poison, const std::optional<Repeat>& repeat);

  /// Runs the call in each of the backend's other launch modes, and returns the results with the modes'
  /// names. It stops early if the device breaks.
  std::vector<std::pair<std::string, Execution>> run_in_other_modes(const Operator& op, const Inputs& inputs,
                                                                    const std::vector<std::string>& watched);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The other launch modes copy and fill whole storages, which a far stride makes gigabytes large.
bool has_far_stride(const Inputs& inputs);

/// The error's message without a backtrace, truncated for a report. For a Python kernel it is the message of
/// the Python exception, which this call clears.
std::string message_of(const std::exception& error);

/// Runs the op on meta tensors. Under Python they are fake tensors of that device, as in torch.compile, and
/// `real` supplies the data-dependent sizes.
Execution run_on_meta(const Operator& op, const Inputs& inputs, const std::string& device,
                      const std::vector<ObservedTensor>& real = {});

/// float64 for a real dtype and complex128 for a complex one. Integer dtypes and bool are unchanged.
DType widest(DType dtype);

/// Runs the op on contiguous CPU tensors with the same values, each in its widest() dtype.
Execution run_in_float64(const Operator& op, const Args& args);

}  // namespace crossref::harness
