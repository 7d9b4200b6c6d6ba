// Sums, means, variances and maxima over some dimensions, and running sums along one.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

// A `dim` of None, or an empty list, is every dimension.
Outputs sum(const Args& args);
Outputs mean(const Args& args);
Outputs var(const Args& args);
Outputs amax(const Args& args);

/// The index of the first of the largest elements. NaN is larger than any number.
Outputs argmax(const Args& args);

Outputs cumsum(const Args& args);

/// For Accuracy::reduces: the elements of `self` that go into each result.
int64_t reduced_count(const Args& args);

/// The sorted values and their indices. Of equal elements, the earlier comes first.
Outputs topk(const Args& args);

/// For Choice::settle: takes any distinct indices that select the right values, and any order of them unless
/// `sorted` is set.
void settle_topk(const Args& args, const std::vector<Array>& got, Outputs& want);

}  // namespace crossref::reference
