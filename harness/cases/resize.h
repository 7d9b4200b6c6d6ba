// Changes a case's sizes, and changes as little else as possible to keep the call valid.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"

namespace crossref::harness {

/// Dimensions of equal size that must be resized together.
struct SizeGroup {
  int64_t size = 0;
  std::vector<std::pair<std::string, std::size_t>> dims;  ///< Pairs of tensor name and dimension.
  bool with_integers = false;                             ///< Integer arguments of that value change too.
};

/// Candidate groups, the likeliest first: all dimensions of one size, then those at the same position, then
/// each dimension alone.
std::vector<SizeGroup> size_groups(const Case& call);

/// What a tensor holds after it shrinks: new values from its fill, its first elements, or its last.
enum class Keep : uint8_t { fill, head, tail };

/// Sets the group's dimensions to `size`, or returns nullopt if that gives no valid call. The arguments of
/// `call` must be bound to the schema, and `values` are their values.
std::optional<Case> resized(const Subject& subject, const Case& call, const Args& values,
                            const SizeGroup& group, int64_t size, Keep keep);

/// The calls that result from removing one dimension of size 1. They may be invalid.
std::vector<Case> squeezed(const Case& call);

/// Updates the tensors that depend on other arguments, namely saved forward results and `out=`. Returns
/// nullopt if the reference rejects the call.
std::optional<Case> settled(const Subject& subject, Case call);

/// Sets the tensor's fill to exactly these values, written as compactly as possible.
void set_values(TensorSpec& tensor, const Array& values);

/// The tensor with this name, which may be a list item such as "tensors[1]".
TensorSpec& spec_named(Arguments& args, const std::string& name);

}  // namespace crossref::harness
