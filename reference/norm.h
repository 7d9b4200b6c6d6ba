// Normalizations. Each reads the arguments of the ATen op of its name, so another formula can call it:
//
//   Outputs y = rms_norm({{"input", x}, {"normalized_shape", Shape{width}}, {"weight", w}, {"eps", 1e-6}});
//
// An optional tensor may be left out.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// An `eps` of None is the machine epsilon of float64 for float64, and else that of float32.
Outputs rms_norm(const Args& args);

Outputs layer_norm(const Args& args);

/// The result, the mean, and the reciprocal of the standard deviation.
Outputs native_layer_norm(const Args& args);

/// The gradients of the input, the weight and the bias, from `mean` and `rstd` as they are given.
Outputs native_layer_norm_backward(const Args& args);

Outputs native_group_norm(const Args& args);
Outputs group_norm(const Args& args);

/// After the three returns come the new `running_mean` and `running_var`, if the call has them.
Outputs native_batch_norm(const Args& args);

/// native_batch_norm with `training` set to false.
Outputs batch_norm_no_training(const Args& args);

/// As native_batch_norm, without the two saved statistics.
Outputs batch_norm(const Args& args);

/// The gradients of the input, the weight and the bias, from the statistics as they are given.
Outputs native_group_norm_backward(const Args& args);
Outputs native_batch_norm_backward(const Args& args);

/// For Accuracy::reduces: the product of `normalized_shape`.
int64_t normalized_count(const Args& args);

}  // namespace crossref::reference
