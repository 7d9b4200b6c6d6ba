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

/// What an op does, as far as it matters here.
enum class StepKind : uint8_t {
  computes,
  copies,
  casts,
  masks,     ///< It replaces some elements with others.
  compares,  ///< With a constant.
  product,   ///< Of matrices.
  rounds,    ///< To the nearest integer.
  weighs,    ///< It turns scores into weights.
  attention,
  ranks,  ///< It picks or orders elements by their size, and gives their indices.
  lists,  ///< It gives the indices of what is not zero.
};

struct Step {
  const Schema& schema;
  StepKind kind;
  const FusedSteps* fused;  ///< Null unless it is such an op.
  std::span<c10::IValue> args;

  /// None if the op has no such parameter.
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

/// Calls `visit` with each element of a float64 tensor, in row-major order. Other tensors have none.
template <class Visit>
void for_each_element(const at::Tensor& tensor, Visit visit) {
  if (tensor.scalar_type() != c10::kDouble || tensor.numel() == 0 || tensor._is_zerotensor()) return;
  auto* elements = tensor.data_ptr<double>();
  const bool is_flat = tensor.is_contiguous();
  for_each_offset(is_flat ? Shape{tensor.numel()} : tensor.sizes().vec(),
                  is_flat ? Shape{1} : tensor.strides().vec(), [&](int64_t at) { visit(elements[at]); });
}

/// Follows the dtype that each float64 tensor would have in eager PyTorch, and rounds it so.
class EagerSteps {
 public:
  EagerSteps(const Rounding& rounding, const Args& args, const torch::jit::Stack& values);

  /// Before the arguments are converted to float64.
  void read(const Step& step);
  [[nodiscard]] DType result_dtype() const { return result_.dtype; }
  /// After that, and before the call.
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
  std::size_t requests_ = 0;  ///< Of a dtype.
  /// A weak pointer keeps the address from being used again, but not the memory.
  std::unordered_map<const c10::StorageImpl*, std::pair<c10::weak_intrusive_ptr<c10::StorageImpl>, Held>>
      held_;
};

/// Shows `steer` what a step of the kind `ranks` or `lists` chose, and puts its choice into the results.
/// `call` has the arguments that gave them.
void steer_results(const Step& call, std::span<c10::IValue> results,
                   const std::function<void(Ranking&)>& steer);

}  // namespace crossref::harness
