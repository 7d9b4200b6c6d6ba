// The backward ops of activations, which multiply `grad_output` by the activation's derivative. Where the
// activation is flat the result is 0, whatever `grad_output` is.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

// These two compute the derivative from the activation's `output`. A complex derivative is conjugated.
Outputs sigmoid_backward(const Args& args);
Outputs tanh_backward(const Args& args);

Outputs gelu_backward(const Args& args);
Outputs silu_backward(const Args& args);
Outputs mish_backward(const Args& args);
Outputs softplus_backward(const Args& args);
Outputs elu_backward(const Args& args);

Outputs threshold_backward(const Args& args);
Outputs leaky_relu_backward(const Args& args);
Outputs hardtanh_backward(const Args& args);
Outputs hardsigmoid_backward(const Args& args);
Outputs hardswish_backward(const Args& args);
/// This op names its incoming gradient `grad_out`.
Outputs hardshrink_backward(const Args& args);
Outputs softshrink_backward(const Args& args);
Outputs logit_backward(const Args& args);

/// A leaky ReLU whose slopes are `weight`, which is broadcast.
Outputs prelu_kernel(const Args& args);
/// The gradients of `self` and `weight`, the latter not yet summed.
Outputs prelu_kernel_backward(const Args& args);

}  // namespace crossref::reference
