// Keeps a large family's cost down. Kernels walk sizes and strides alike in every dtype, so float32 gets
// every such sample, and each other dtype a share of its own. The share does not depend on the seed.
#pragma once

#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// The samples of `base`, each as `adapt` changes it. Those for which it returns false are left out.
Generator adapted(Generator base, std::function<bool(Sample&)> adapt);

/// Outside float32, one in `one_in` of the samples that vary sizes or layouts, and all the others.
Generator thinned(Generator base, uint64_t one_in = 3);

/// As register_ops(), but outside float32 the in-place and `out=` forms get only a few samples.
bool register_with_thin_forms(const std::vector<OpInfo>& records);

}  // namespace crossref::inline opinfo
