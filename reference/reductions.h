// Sums, products, variances, norms, any and all. They reduce all dimensions if `dim` is None, an empty list,
// or not in the schema.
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

// For these two, an empty list reduces no dimension. The result is bool, except that uint8 stays uint8.
Outputs any_true(const Args& args);
Outputs all_true(const Args& args);

/// For Accuracy::reduces: the elements of `self` that go into each result.
int64_t reduced_count(const Args& args);

/// For Choice::settle: accepts other branches of a complex logarithm.
void settle_branch(const Args& args, const std::vector<Array>& got, Outputs& want);

}  // namespace crossref::reference
