// Changes a case's sizes, and keeps the rest of it as near to what it was as a valid call can be.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"

namespace crossref::harness {

/// Dimensions that are to change together. They all have one size.
struct SizeGroup {
  int64_t size = 0;
  std::vector<std::pair<std::string, std::size_t>> dims;  ///< By tensor and dimension.
  bool with_integers = false;                             ///< Integer arguments of that value change too.
};

/// The likeliest first: all dimensions of a size, then those in the same place, then each alone.
std::vector<SizeGroup> size_groups(const Case& call);

/// Which values a tensor has after it is cut.
enum class Keep : uint8_t { fill, head, tail };

/// Nothing if no valid call comes of it. `values` are those of `call`, whose arguments are bound.
std::optional<Case> resized(const Subject& subject, const Case& call, const Args& values,
                            const SizeGroup& group, int64_t size, Keep keep);

/// Calls with one dimension fewer, where that has size 1. They may be invalid.
std::vector<Case> squeezed(const Case& call);

/// Brings the tensors that follow from other arguments up to date: saved results, and `out=`. Nothing if the
/// reference refuses the call.
std::optional<Case> settled(const Subject& subject, Case call);

/// Makes these the tensor's own values, in as few numbers as will do.
void set_values(TensorSpec& tensor, const Array& values);

/// The tensor of this name, which may be one of a list.
TensorSpec& spec_named(Arguments& args, const std::string& name);

}  // namespace crossref::harness
