// Extra cases for a user's op, beyond the samples of the registry op that it is like, and cases from
// --example.
#pragma once

#include <vector>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// Derives cases from the first contiguous one in `cases`: the widths of real models, sizes that all exceed a
/// tile, very large strides, and a second call on refilled tensors.
void add_user_cases(const Subject& subject, const SampleRequest& request, std::vector<Case>& cases);

/// Adds each example of this op and dtype unchanged, and also in every layout and with every kind of values.
void add_examples(const Subject& subject, const SampleRequest& request, const std::vector<Case>& examples,
                  std::vector<Case>& cases);

}  // namespace crossref::harness
