// Pointwise functions of one tensor, `self`.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs relu(const Args& args);
Outputs gelu(const Args& args);
Outputs silu(const Args& args);
Outputs round(const Args& args);

// These take integers too, and then give float32.
Outputs sigmoid(const Args& args);
Outputs tanh(const Args& args);
Outputs exp(const Args& args);
Outputs log1p(const Args& args);

}  // namespace crossref::reference
