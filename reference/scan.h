// Running sums and products along one dimension.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs cumsum(const Args& args);
Outputs cumprod(const Args& args);
Outputs logcumsumexp(const Args& args);

}  // namespace crossref::reference
