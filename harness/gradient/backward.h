// The backward pass of the kernel under test, in guarded and poisoned memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/execution.h"

namespace crossref {

struct BackwardRun {
  Execution execution;     ///< Its outputs are the gradients, one for each leaf.
  std::vector<bool> used;  ///< As in Pass.
  bool is_blind = false;
};

class Backward {
 public:
  explicit Backward(Backend& backend);
  ~Backward();

  /// `incoming` has one item, a list with a tensor or None for each result.
  BackwardRun run(const Operator& op, const Inputs& inputs, const Inputs& incoming,
                  const std::vector<std::string>& leaves);

 private:
  class Differentiating;
  std::unique_ptr<Differentiating> backend_;
  Executor executor_;
};

/// The name of that item.
inline constexpr const char* incoming_name = "incoming gradient";

}  // namespace crossref
