// One call of a kernel, and all that can be seen of it afterwards, as plain data.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/inputs.h"
#include "harness/torch/catalog.h"
#include "reports/results/findings.h"

namespace crossref::harness {

class Backend;

/// A tensor after the call. A number that the op returns is a tensor without dimensions.
struct ObservedTensor {
  bool defined = true;
  Array value;                    ///< With its strides. A meta tensor's has no elements.
  std::vector<int64_t> poisoned;  ///< The elements that hold nothing but poison, in order.
  std::string storage_of;         ///< The argument that owns the storage it lies in, if any does.
  int overlaps_output = -1;       ///< An earlier output that starts at the same address, if any does.
};

/// An argument that the op may write, or did.
struct ObservedArgument {
  ObservedTensor after;
  bool changed = false;
  bool reshaped = false;  ///< Its sizes or strides are no longer those that it came with.
};

struct Raised {
  std::string message;
  bool unsupported = false;  ///< LibTorch says that it has no kernel for this op or dtype.
};

struct Execution {
  std::string declined;  ///< Why the kernel did not run, or its result cannot be read. Empty if all is well.
  std::optional<Raised> raised;
  std::vector<ObservedTensor> outputs;  ///< With lists flattened.
  std::map<std::string, ObservedArgument> arguments;
  Findings findings;  ///< Guard zones, and what the backend saw.
};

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
