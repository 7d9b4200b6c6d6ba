// The cases that a user's op gets beside those of the registry op that it is like, and those of --example.
#pragma once

#include <vector>

#include "harness/cases/subject.h"

namespace crossref::harness {

/// From the plain ones among `cases`: real widths, sizes that pass a tile together, far strides and refills.
void add_user_cases(const Subject& subject, const SampleRequest& request, std::vector<Case>& cases);

/// Each example of this op and dtype as it is given, and in every layout and with every kind of values.
void add_examples(const Subject& subject, const SampleRequest& request, const std::vector<Case>& examples,
                  std::vector<Case>& cases);

}  // namespace crossref::harness
