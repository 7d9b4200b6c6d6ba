#include "opinfo/samples/on_gpu.h"

#include <algorithm>
#include <utility>

#include "opinfo/case/strides.h"

namespace crossref::inline opinfo {

Refusal unless_contiguous(std::vector<std::string> names) {
  return [names = std::move(names)](const Args& args) -> std::string {
    for (const std::string& name : names) {
      const Array* tensor = args.optional_tensor(name);
      if (tensor != nullptr &&
          !same_strides(tensor->sizes, tensor->strides, contiguous_strides(tensor->sizes)))
        return text("'{}' must be contiguous", name);
    }
    return "";
  };
}

Refusal unless_same_strides(std::string first, std::string second) {
  return [first = std::move(first), second = std::move(second)](const Args& args) -> std::string {
    const Array *one = args.optional_tensor(first), *other = args.optional_tensor(second);
    if (one == nullptr || other == nullptr || one->sizes != other->sizes || one->strides == other->strides)
      return "";
    return text("'{}' and '{}' must have the same strides", first, second);
  };
}

LayoutRule or_contiguous_on_gpu(LayoutRule rule) {
  return [rule = std::move(rule)](const LayoutQuestion& question) {
    Layout allowed = rule(question);
    if (question.device != "cpu") allowed.strides.push_back(contiguous_strides(question.sizes));
    return allowed;
  };
}

bool is_invalid_by_values(const Case& call, const Predict& predict) {
  if (call.outcome != Outcome::error || !predict(call.op, call.args, call.seed).empty()) return false;
  // Zero is an index of every tensor, and one is a weight that can be drawn.
  return std::ranges::any_of(std::initializer_list<int64_t>{0, 1}, [&](int64_t value) {
    Arguments args = call.args;
    args.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
      if (tensor.from == nullptr && tensor.fill.kind != Fill::Kind::unset)
        tensor.fill = fill::constant(value);
    });
    return !predict(call.op, args, call.seed).empty();
  });
}

}  // namespace crossref::inline opinfo
