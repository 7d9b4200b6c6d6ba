// From a spec and a choice of its sizes and arguments to one call.
#pragma once

#include <map>
#include <string>

#include "opinfo/spec/sizes.h"

namespace crossref::inline opinfo {

/// One call, before its layouts and values are varied.
struct Draft {
  Sizes sizes;
  int leading_rank = 1;
  std::map<std::string, std::string> patterns;  ///< By the name of a tensor that has any.
  std::map<std::string, std::size_t> choices;   ///< By the name of an argument that is no tensor.

  /// A copy in which each tensor that has this pattern uses it.
  [[nodiscard]] Draft with_pattern(const Spec& spec, const std::string& pattern) const;
};

/// The patterns of a tensor with a structure, or of a packed tensor or its scales.
std::vector<std::string> patterns_of(const Spec& spec, const SpecArgument& arg);

/// The draft's call, with contiguous tensors of ordinary values. Throws InputError if the spec has no call at
/// these sizes.
Arguments call_of(const Spec& spec, Draft draft, const SampleRequest& request);

}  // namespace crossref::inline opinfo
