// grid_sample, its gradients, and affine_grid.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace crossref::reference {

/// The values of `interpolation_mode` and `padding_mode`.
enum class GridMode : uint8_t { linear, nearest, cubic };
enum class GridPadding : uint8_t { zeros, border, reflection };

/// grid_sample with `axes` spatial dimensions. A call that has `grad_output` is treated as the backward op.
struct GridSampling {
  int64_t axes;

  /// The formula. As PyTorch documents, a NaN in the grid stands for -1. In nearest mode, ties go to the even
  /// pixel.
  Outputs operator()(const Args& args) const;

  /// The largest number of terms that are summed into one output element. The call must be valid.
  [[nodiscard]] int64_t terms(const Args& args) const;

  /// Accepts either pixel where rounding decides which is nearest, and either one-sided derivative at a kink.
  void accept_alternatives(const Args& args, const std::vector<Array>& got, Outputs& want) const;
};

/// An axis of size 1 has coordinate 0, regardless of `align_corners`.
Outputs affine_grid_generator(const Args& args);

}  // namespace crossref::reference
