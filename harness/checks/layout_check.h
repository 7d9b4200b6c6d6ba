// The checks `stride`, `memory_format` and `meta`, which compare the outputs' layouts with the op's layout
// rule and with its meta kernel.
#pragma once

#include "harness/checks/case_check.h"

namespace crossref::harness {

Next layout_check(CheckContext& context);

}  // namespace crossref::harness
