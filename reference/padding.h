// Padding.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs replication_pad2d(const Args& args);

}  // namespace crossref::reference
