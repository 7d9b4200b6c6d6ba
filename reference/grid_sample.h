// Sampling an image at the points of a grid, its gradients, and the grid of an affine map.
#pragma once

#include <vector>

#include "reference/formula.h"

namespace crossref::reference {

/// The values of `interpolation_mode` and `padding_mode`.
enum class GridMode : uint8_t { linear, nearest, cubic };
enum class GridPadding : uint8_t { zeros, border, reflection };

/// The ops for images of so many axes. Its functions tell the backward op by its `grad_output`.
struct GridSampling {
  int64_t axes;

  /// The formula. As PyTorch documents, a NaN in the grid stands for -1. Halfway between two pixels, the even
  /// one is nearest.
  Outputs operator()(const Args& args) const;

  /// The most terms in one result of a valid call.
  [[nodiscard]] int64_t terms(const Args& args) const;

  /// Accepts either pixel where rounding decides the nearest, and the slope on either side of a kink.
  void accept_alternatives(const Args& args, const std::vector<Array>& got, Outputs& want) const;
};

/// An axis of one pixel lies at 0, whether or not corners are aligned.
Outputs affine_grid_generator(const Args& args);

}  // namespace crossref::reference
