// The options of one forward and backward pass, and what it reveals besides the gradients.
#pragma once

#include <string>
#include <vector>

namespace crossref::harness {

struct Inputs;

struct PassPlan {
  std::vector<std::string> leaves;  ///< The tensor arguments that require grad.
  /// For each result, the argument that the op writes it into, or "" if it is the next returned value. If
  /// this is empty, the results are the returned values, with lists flattened.
  std::vector<std::string> targets;
  bool watches_results = false;  ///< Fills in Pass::overwrites_result.
  bool traces_leaves = false;    ///< Fills in Pass::flows.
  /// If set, a second forward pass runs on fresh tensors made from these inputs, before the backward pass.
  const Inputs* between = nullptr;
  bool keeps_results = false;  ///< Fills in BackwardRun::results.
  /// Launches both passes on a side stream, if the device has streams.
  bool prefers_side_stream = false;
};

struct Pass {
  std::vector<bool> used;  ///< For each incoming gradient, whether its result takes one.
  bool went_forward = false;
  /// Autograd saw only copies and views, or an op without a derivative. That is how a raw-pointer kernel
  /// looks.
  bool is_opaque_to_autograd = false;
  bool is_custom = false;  ///< Some step's backward pass is not LibTorch's own.
  bool overwrites_result = false;
  /// For each leaf, whether ops carry its values into a result, even if it is detached on the way.
  std::vector<bool> flows;
  /// For each leaf, whether the last step to its gradient is a custom backward function and not LibTorch's.
  std::vector<bool> is_handwritten;
};

}  // namespace crossref::harness
