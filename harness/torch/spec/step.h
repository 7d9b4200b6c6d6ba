// One op call within a user's reference, and the ways in which it can be altered.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <span>
#include <unordered_map>

#include "harness/checks/fused_steps.h"
#include "harness/checks/stepwise.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// The kinds of op that need different treatment.
enum class StepKind : uint8_t {
  computes,
  copies,
  casts,
  masks,     ///< It replaces some elements with others.
  compares,  ///< It compares with a constant.
  product,   ///< It is a matmul or a convolution.
  unpacks,   ///< It gives the values of packed codes.
  rounds,    ///< It rounds to the nearest integer.
  weighs,    ///< It turns scores into weights, as softmax and exp do.
  attention,
  ranks,  ///< It selects or sorts elements by value, and returns their indices.
  lists,  ///< It returns the indices of nonzero elements.
};

struct Step {
  const Schema& schema;
  StepKind kind;
  const FusedSteps* fused;  ///< Null unless the op has hidden steps.
  std::span<c10::IValue> args;

  /// The argument with this name, or None if the op has no such parameter.
  [[nodiscard]] c10::IValue argument(std::string_view name) const {
    const Parameter* parameter = schema.find(name);
    return parameter == nullptr ? c10::IValue() : args[parameter - schema.parameters.data()];
  }
};

/// Calls `visit` with the value if it is a tensor in plain memory, or with each such item of a list.
template <class Visit>
void for_each_tensor(const c10::IValue& value, Visit visit) {
  for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
    if (item.isTensor() && item.toTensor().defined() && item.toTensor().has_storage()) visit(item.toTensor());
  }
}

/// Calls `visit` with each element of a float64 tensor, in row-major order. It ignores other tensors.
template <class Visit>
void for_each_element(const at::Tensor& tensor, Visit visit) {
  if (tensor.scalar_type() != c10::kDouble || tensor.numel() == 0 || tensor._is_zerotensor()) return;
  auto* elements = tensor.data_ptr<double>();
  const bool is_flat = tensor.is_contiguous();
  for_each_offset(is_flat ? Shape{tensor.numel()} : tensor.sizes().vec(),
                  is_flat ? Shape{1} : tensor.strides().vec(), [&](int64_t at) { visit(elements[at]); });
}

/// Tracks the dtype that each float64 tensor would have in eager PyTorch, and rounds the tensor to that
/// dtype.
class EagerSteps {
 public:
  EagerSteps(const Rounding& rounding, const Args& args, const torch::jit::Stack& values);

  /// Works out the step's result dtype. Call it before the arguments are converted to float64.
  void read(const Step& step);
  [[nodiscard]] DType result_dtype() const { return result_.dtype; }
  /// Call this after the arguments are converted to float64, and before the op runs.
  void round_operands(const Step& step) const;
  void round_results(const Step& step, std::span<c10::IValue> results);

 private:
  struct Held {
    DType dtype = DType::float32;
    bool from_half = false;  ///< It was computed from a tensor of a half type.
  };

  [[nodiscard]] std::optional<Held> held(const at::Tensor& tensor) const;
  void hold(const at::Tensor& tensor, Held how);
  [[nodiscard]] Held promoted(const Step& step) const;

  Rounding rounding_;
  Held result_;
  int steps_ = 0;
  std::size_t requests_ = 0;  ///< How many dtype arguments have been seen.
  /// The weak pointer prevents reuse of the key's address, without keeping the tensor's data alive.
  std::unordered_map<const c10::StorageImpl*, std::pair<c10::weak_intrusive_ptr<c10::StorageImpl>, Held>>
      held_;
};

/// Passes the choice that a `ranks` or `lists` step made to `steer`, and writes any change into the results.
/// `call` holds the step's arguments.
void steer_results(const Step& call, std::span<c10::IValue> results,
                   const std::function<void(Ranking&)>& steer);

}  // namespace crossref::harness
