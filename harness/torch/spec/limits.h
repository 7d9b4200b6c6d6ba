// Corrects the dtype limits in a widened reference. There `torch.finfo(x.dtype).min` gives the limit of
// float64, but the author means that of the dtype which `x` has in eager PyTorch.
#pragma once

#include "harness/torch/spec/step.h"

namespace crossref::harness {

class TypeLimits {
 public:
  /// Starts with the limits of the call's first floating tensor.
  explicit TypeLimits(const Args& args);

  /// Replaces each float64 limit among the step's scalars. After a cast to float32, it uses float32's limits.
  void apply(const Step& step);

 private:
  [[nodiscard]] double meant(double number) const;

  DType dtype_ = DType::float64;
};

}  // namespace crossref::harness
