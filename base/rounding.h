// round_to() for many values at once.
#pragma once

#include <span>

#include "base/dtype.h"

namespace crossref::inline base {

void round_all(DType dtype, std::span<double> values);

}  // namespace crossref::inline base
