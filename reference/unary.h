// Pointwise functions of one tensor, `self`.
#pragma once

#include <string_view>

#include "reference/formula.h"

namespace crossref::reference {

/// The formula of the function that ATen calls `name`, such as "sin" or "erfinv". An integer input gives
/// float32. Complex branch cuts are those of C.
Formula elementary(std::string_view name);

Outputs sigmoid(const Args& args);
Outputs logit(const Args& args);

Outputs ceil(const Args& args);
Outputs floor(const Args& args);
Outputs trunc(const Args& args);
Outputs round(const Args& args);
Outputs round_decimals(const Args& args);
Outputs frac(const Args& args);

Outputs absolute(const Args& args);
Outputs neg(const Args& args);
Outputs sign(const Args& args);
Outputs sgn(const Args& args);
Outputs bitwise_not(const Args& args);
Outputs nan_to_num(const Args& args);

Outputs logical_not(const Args& args);
Outputs is_nan(const Args& args);
Outputs is_inf(const Args& args);
Outputs sign_bit(const Args& args);

Outputs relu(const Args& args);
Outputs leaky_relu(const Args& args);
Outputs elu(const Args& args);
Outputs gelu(const Args& args);
Outputs silu(const Args& args);
Outputs mish(const Args& args);
Outputs softplus(const Args& args);
Outputs log_sigmoid_forward(const Args& args);
Outputs hardsigmoid(const Args& args);
Outputs hardswish(const Args& args);
Outputs hardtanh(const Args& args);
Outputs threshold(const Args& args);
Outputs hardshrink(const Args& args);
Outputs softshrink(const Args& args);

/// The first half of dimension `dim`, times the sigmoid of the second.
Outputs glu(const Args& args);
Outputs glu_backward(const Args& args);

}  // namespace crossref::reference
