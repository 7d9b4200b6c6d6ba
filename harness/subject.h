// An op under test, and what it is held to.
#pragma once

#include <optional>
#include <string>

#include "harness/catalog.h"
#include "opinfo/like.h"
#include "opinfo/op_info.h"

namespace crossref {

enum class ReferenceKind : uint8_t { none, eigen, aten_float64 };

std::string_view name(ReferenceKind kind);

struct Subject {
  const Operator* op = nullptr;
  OpInfo info;  ///< Its reference is empty if the kind is `none`, and its layout rule if it has no record.
  ReferenceKind reference = ReferenceKind::none;
  std::string no_reference;          ///< Why it has none.
  std::optional<Likeness> likeness;  ///< Set under --like.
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

/// Throws InputError unless the op is in the registry, as one must be to lend its samples.
void require_record(const std::string& like);

/// The op's own record, or that of `like`, or else ATen or `like` itself in float64. The op must exist.
/// The result lives as long as the process. Throws InputError if `like` does not fit.
const Subject& find_subject(const std::string& op, const std::string& like);

/// For a call that an ATen op's own formula does not cover: ATen in float64, where that can judge it.
const Subject& fallback_subject(const std::string& op);

}  // namespace crossref
