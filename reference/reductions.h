// Sums, products, variances, norms and truth over some dimensions.
// A `dim` of None, an empty list, or none in the schema is every dimension.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs sum(const Args& args);
Outputs nansum(const Args& args);
Outputs mean(const Args& args);
Outputs prod(const Args& args);

// These take `correction`, or the older `unbiased`.
Outputs var(const Args& args);
Outputs var_mean(const Args& args);
Outputs standard_deviation(const Args& args);

Outputs logsumexp(const Args& args);
Outputs vector_norm(const Args& args);

// For these two, an empty list is no dimension. The result is bool, but uint8 for uint8.
Outputs any_true(const Args& args);
Outputs all_true(const Args& args);

/// For Accuracy::reduces: the elements of `self` that go into each result.
int64_t reduced_count(const Args& args);

/// For Choice::settle: takes any branch of a complex logarithm.
void settle_branch(const Args& args, const std::vector<Array>& got, Outputs& want);

}  // namespace crossref::reference
