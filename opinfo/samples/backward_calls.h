// The samples of a backward op that takes its forward op's arguments and `grad_output`.
#pragma once

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

struct Forward {
  std::string op;
  Generator samples;
  std::string saved;         ///< If not empty, the backward op's name for a result of the forward op.
  int64_t saved_output = 0;  ///< Which result.
};

/// The backward call of each forward sample. Where a forward call is tried in every layout, so are the
/// backward op's extra tensors, and `grad_output` also gets special values.
Generator backward_calls(Forward forward);

}  // namespace crossref::inline opinfo
