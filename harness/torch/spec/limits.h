// A reference that asks for the limits of its input's type, as `torch.finfo(x.dtype).min` does, gets those of
// float64. It means those of the type that the input has in eager PyTorch.
#pragma once

#include "harness/torch/spec/step.h"

namespace crossref::harness {

class TypeLimits {
 public:
  /// They start as those of the call's first floating tensor.
  explicit TypeLimits(const Args& args);

  /// Replaces each limit of float64 among the step's numbers. After a cast to float32, that type's count.
  void apply(const Step& step);

 private:
  [[nodiscard]] double meant(double number) const;

  DType dtype_ = DType::float64;
};

}  // namespace crossref::harness
