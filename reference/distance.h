// p-norm distances between rows (cdist and pdist), and their gradients.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// From each row of `x1` to each row of `x2`. The dimensions before the rows broadcast.
Outputs cdist_forward(const Args& args);

/// The gradient of `x1`, with the broadcast batch.
Outputs cdist_backward(const Args& args);

/// The distance from each row of `self` to each later row.
Outputs pdist_forward(const Args& args);
Outputs pdist_backward(const Args& args);

}  // namespace crossref::reference
