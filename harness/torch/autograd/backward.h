// The backward pass of the kernel under test, in guarded and poisoned memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/checks/gradient/pass.h"
#include "harness/torch/executor.h"

namespace crossref::harness {

struct BackwardRun {
  Execution execution;  ///< Its outputs are the gradients, one for each leaf.
  Pass pass;
  std::vector<std::optional<Array>> results;  ///< The forward results, if PassPlan::keeps_results is set.
  bool used_side_stream = false;
  bool failed_forward = false;  ///< On a side stream, the forward pass already had a fault.
};

class Backward {
 public:
  explicit Backward(Backend& backend);
  ~Backward();

  /// `incoming` has one item, a list with a tensor or None for each result.
  BackwardRun run(const Operator& op, const Inputs& inputs, const Inputs& incoming, const PassPlan& plan);

 private:
  class Differentiating;
  std::unique_ptr<Differentiating> backend_;
  Executor executor_;
};

/// Whether autograd has started a thread for each device, as the first backward pass does on a machine that
/// has one. No fork of this process can then run a backward pass, even on the CPU.
bool has_autograd_threads();

/// Calls `work` with inference mode off.
void outside_inference_mode(const std::function<void()>& work);

/// The name of the single item in the `incoming` argument of Backward::run().
inline constexpr const char* incoming_name = "incoming gradient";

}  // namespace crossref::harness
