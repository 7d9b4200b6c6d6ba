// An op under test, and what it is held to.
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
  OpInfo info;  ///< Its reference is empty if the kind is `none`, and its layout rule if it has no record.
  ReferenceKind reference = ReferenceKind::none;
  std::string no_reference;          ///< Why it has none.
  std::optional<Likeness> likeness;  ///< Set under --like.
  /// Nobody has said how long its reductions are, so the ratio of input to output elements counts too.
  bool guesses_terms = false;
  /// A spec's reference, on tensors that autograd follows. It replaces the arguments with the results.
  /// Unless it is to widen its steps to float64, it runs as in eager PyTorch.
  std::function<void(const Args& args, std::vector<c10::IValue>& stack, bool widens)> composition;
  Domain accepts;                      ///< What its spec says.
  Settings settings;                   ///< Those of its spec. A job's and a case's override them.
  std::vector<std::string> trainable;  ///< The arguments that must get a gradient, whatever their names.
};

/// Whether this call does: dropout and attention do only if they are asked to drop something.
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

/// Of any tensor. It stands in for a reduction length that is not known.
int64_t longest_dimension(const Args& args);

}  // namespace crossref::harness
