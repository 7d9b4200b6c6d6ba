// An op under test, together with the reference and the rules that it is checked against.
#pragma once

#include <optional>
#include <string>

#include "harness/torch/catalog.h"
#include "opinfo/like.h"
#include "opinfo/op_info.h"

namespace c10 {
struct IValue;
}

namespace crossref::harness {

enum class ReferenceKind : uint8_t { none, eigen, aten_float64, spec };

std::string_view name(ReferenceKind kind);

struct Subject {
  const Operator* op = nullptr;
  /// `info.reference` is empty if the kind is `none`, and `info.layout` if the op has no record.
  OpInfo info;
  ReferenceKind reference = ReferenceKind::none;
  std::string no_reference;          ///< Why there is no reference.
  std::optional<Likeness> likeness;  ///< Set under --like.
  /// The reduction length is unknown, so it is also estimated from the ratio of input to output elements.
  bool guesses_terms = false;
  /// A spec's reference in a form that autograd can differentiate. It replaces the arguments on the stack
  /// with the results. With `widens` its steps run in float64, and otherwise as in eager PyTorch.
  std::function<void(const Args& args, std::vector<c10::IValue>& stack, bool widens)> composition;
  Domain accepts;                      ///< The inputs that the spec says the op accepts.
  Settings settings;                   ///< The spec's settings, which those of a job or a case override.
  std::vector<std::string> trainable;  ///< The arguments that must get a gradient, whatever their names.
};

/// Whether this call uses random numbers. Dropout and attention do only if they are asked to drop something.
template <class Tensor>
bool draws_random_numbers(const Operator& op, const BasicArguments<Tensor>& args) {
  const auto is_off = [&](const char* name) {
    const auto* flag = args.template get_if<bool>(name);
    const auto* chance = args.template get_if<double>(name);
    return (flag != nullptr && !*flag) || (chance != nullptr && *chance == 0);
  };
  const bool drops = op.schema.name.find("dropout") != std::string::npos;
  return op.random && !is_off("train") && !is_off("training") && !is_off("dropout_p") &&
         !(drops && is_off("p"));
}

/// The largest size of any tensor argument. It serves as the reduction length when that is unknown.
int64_t longest_dimension(const Args& args);

}  // namespace crossref::harness
