// Extremes, selection and sorting. NaN sorts above every number, and propagates through both max and min.
// Among equal elements, the earlier one comes first.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

// These reduce all dimensions if `dim` is None, an empty list, or not in the schema.
Outputs amax(const Args& args);
Outputs amin(const Args& args);
Outputs aminmax(const Args& args);
Outputs argmax(const Args& args);
Outputs argmin(const Args& args);
Outputs median(const Args& args);

// These give values, and their indices along `dim`.
Outputs max_along(const Args& args);
Outputs min_along(const Args& args);
Outputs cummax(const Args& args);
Outputs cummin(const Args& args);
Outputs kthvalue(const Args& args);
/// The lower of two middle elements, or NaN if there is any.
Outputs median_along(const Args& args);
Outputs topk(const Args& args);
Outputs sort_along(const Args& args);

// The following functions are for Choice::settle. Each accepts the kernel's way of breaking ties.

/// Accepts any distinct indices that select the right values, in any order unless `sorted` is set.
void settle_topk(const Args& args, const std::vector<Array>& got, Outputs& want);
/// Accepts any order of equal elements, unless `stable` is set.
void settle_sort(const Args& args, const std::vector<Array>& got, Outputs& want);
/// Accepts the index of any element that equals the selected one.
void settle_selection(const Args& args, const std::vector<Array>& got, Outputs& want);
/// For cummax and cummin: accepts the index of any equal element up to the current position.
void settle_running_extreme(const Args& args, const std::vector<Array>& got, Outputs& want);

}  // namespace crossref::reference
