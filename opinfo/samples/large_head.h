// A sum of 16,384 terms on which an accumulator of a half type stalls, even if it is rounded only after every
// 128 terms. The first term is 2^14 and 128 of the others make about 6, which is below half of float16's
// spacing there. So such a kernel loses 4% of the sum, and no rounding of the result can hide that.
#pragma once

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

inline constexpr int64_t large_head_terms = 16384;

/// Fills one of the two factors, whose terms lie along `dim`. With `is_alone`, it makes up for another factor
/// whose elements are all of one size and sign.
inline void fill_with_large_head(TensorSpec& factor, std::size_t dim, bool is_alone = false) {
  const double head = is_alone ? 1024 : 128, small = is_alone ? 0.0017 : 0.125;
  int64_t outer = 1, inner = 1;
  for (std::size_t each = 0; each < factor.sizes.size(); ++each) {
    if (each != dim) (each < dim ? outer : inner) *= factor.sizes[each];
  }
  const Patch heads = inner == 1 ? Patch{.count = outer, .step = factor.sizes[dim], .value = head}
                                 : Patch{.count = inner, .value = head};
  factor.fill = fill::uniform(small, 2.5 * small).patched(heads);
}

}  // namespace crossref::inline opinfo
