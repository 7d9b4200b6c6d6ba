// Extremes, selection and sorting. NaN sorts above every number, and is both the largest and the smallest
// of any elements that it is among. Of equal elements, the earlier comes first.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

// A `dim` of None, an empty list, or none in the schema is every dimension.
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

// For Choice::settle.

/// Takes any distinct indices that select the right values, and any order of them unless `sorted` is set.
void settle_topk(const Args& args, const std::vector<Array>& got, Outputs& want);
/// Takes any order of equal elements, unless `stable` is set.
void settle_sort(const Args& args, const std::vector<Array>& got, Outputs& want);
/// Takes the index of any element that equals the selected one.
void settle_selection(const Args& args, const std::vector<Array>& got, Outputs& want);
/// The same, among the elements so far.
void settle_running_extreme(const Args& args, const std::vector<Array>& got, Outputs& want);

}  // namespace crossref::reference
