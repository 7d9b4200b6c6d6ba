// Upsampling and its gradients. Each axis has a sparse matrix of weights, which the forward ops apply and the
// backward ops apply transposed.
#pragma once

#include <string>
#include <vector>

#include "reference/formula.h"

namespace crossref::reference {

enum class Filter : uint8_t {
  nearest,        ///< Takes the input pixel that contains the output pixel's left edge.
  nearest_exact,  ///< Takes the input pixel that contains the output pixel's centre.
  linear,
  cubic,
  linear_aa,  ///< Antialiased: the filter widens as the image shrinks, and is cut off at the edges.
  cubic_aa,
  lanczos_aa,
};

/// One family of upsampling ops. Its functions distinguish the forward op, its `.vec` overload and its
/// backward op by their arguments.
struct Upsampling {
  Filter filter;
  int64_t axes;

  [[nodiscard]] bool is_nearest() const { return filter <= Filter::nearest_exact; }
  [[nodiscard]] bool is_antialiased() const { return filter >= Filter::linear_aa; }
  [[nodiscard]] bool is_linear() const { return filter == Filter::linear || filter == Filter::linear_aa; }
  /// How many pixels the filter reaches to either side, before antialiasing widens it.
  [[nodiscard]] int radius() const { return is_linear() ? 1 : filter == Filter::lanczos_aa ? 3 : 2; }
  /// The arguments that hold each axis's scale.
  [[nodiscard]] std::vector<std::string> scale_names() const;

  /// The formula. An explicit scale takes the place of the ratio of the sizes, unless corners are aligned.
  Outputs operator()(const Args& args) const;

  /// The largest number of terms that are summed into one output element. The call must be valid.
  [[nodiscard]] int64_t terms(const Args& args) const;

  /// Accepts three departures from the formula: either pixel where rounding decides which is nearest,
  /// ignoring an explicit scale on an axis whose size does not change, and rounding and clamping uint8
  /// results after each axis.
  void accept_alternatives(const Args& args, const std::vector<Array>& got, Outputs& want) const;
};

}  // namespace crossref::reference
