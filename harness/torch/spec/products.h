// Gives the matrix products in a user's reference the errors that tensor cores may make.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <unordered_map>

#include "harness/torch/spec/step.h"

namespace crossref::harness {

/// Whether the step is a matrix product, a convolution or a fused attention.
bool is_product(const Step& step);

/// Carries out ProductErrors. All tensors are float64, so it tracks which of them a kernel holds in float8.
class ProductSteps {
 public:
  /// `values` are the LibTorch values of `args`, in the same order.
  ProductSteps(const ProductErrors& errors, const Args& args, const torch::jit::Stack& values);

  /// Whether the step is an attention in float8, whose two products must come to call() one by one.
  [[nodiscard]] bool needs_parts(const Step& step) const;

  /// Calls the op, whose arguments are the last values of `stack`.
  void call(const c10::OperatorHandle& handle, const Step& step, torch::jit::Stack& stack);

  [[nodiscard]] bool has_multiplied_float8() const { return has_multiplied_float8_; }

 private:
  struct Origin {
    enum class Kind : uint8_t {
      float8,   ///< Float8 values, which may have been scaled.
      scores,   ///< Computed from a product of those.
      weights,  ///< Computed from the softmax of such scores. A kernel rounds these to float8 again.
    };

    Kind kind{};
    DType dtype{};
  };

  [[nodiscard]] std::optional<Origin> origin_of(const at::Tensor& tensor) const;
  /// The origin of the step's largest operand. The others are scales and masks.
  [[nodiscard]] std::optional<Origin> inherited(const Step& step) const;
  /// Their dtype, if the step has two factors that a kernel multiplies in float8.
  [[nodiscard]] std::optional<DType> float8_factors(const Step& step) const;
  void remember(const at::Tensor& tensor, Origin origin);
  void multiply(const c10::OperatorHandle& handle, const Step& step, torch::jit::Stack& stack);

  ProductErrors errors_;
  int products_ = 0;
  bool has_multiplied_float8_ = false;
  /// The weak pointer prevents reuse of the key's address, without keeping the tensor's data alive.
  std::unordered_map<const c10::StorageImpl*, std::pair<c10::weak_intrusive_ptr<c10::StorageImpl>, Origin>>
      origins_;
};

}  // namespace crossref::harness
