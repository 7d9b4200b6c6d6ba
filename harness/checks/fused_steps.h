// Models the rounding of one step of a reference. It also describes the steps hidden inside fused ATen ops
// such as layer_norm, because model libraries often write those out as separate ops in a half type.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/checks/stepwise.h"

namespace crossref::harness {

struct FusedSteps {
  /// An argument that is perturbed, because that has the same effect as rounding a hidden step.
  struct Operand {
    std::string_view name;
    bool by_rows = false;             ///< All elements of a row along the last dimension get the same factor.
    double roundoffs = 1;             ///< The square root of the number of hidden steps that it represents.
    bool meets_tensor_cores = false;  ///< The hidden step is rounded even if the op is called in float32.

    void move(std::span<double> values, int64_t width, const Rounding& rounding, DType dtype) const;
  };

  std::vector<std::string_view> ops;  ///< Glob patterns of op names.
  std::vector<Operand> operands;
  /// Null, or a function that gives the size of a hidden step, measured by its effect on one result element.
  double (*hidden)(double result, DType dtype) = nullptr;
  bool is_shared = false;  ///< Many elements share the hidden step, and so have the same error.
  bool is_gelu = false;

  /// Returns null if the argument is not perturbed.
  [[nodiscard]] const Operand* operand(std::string_view name) const;
};

/// Returns null for an op that is a single step in every implementation.
const FusedSteps* find_fused(const std::string& op);

/// GELU as `x / 2 * (1 + erf)`, or its tanh form, with the second factor rounded to `dtype`. For negative x
/// that rounding error exceeds the difference between the two forms. So every draw really rounds the factor,
/// and none replaces the rounding with random noise.
double gelu_in_steps(double x, bool is_tanh, const Rounding& rounding, DType dtype);

/// Rounds the elements of one step's result to a half type, or adds random errors of the same size. It never
/// overflows. As with real rounding, equal elements stay equal, and exact or merely copied values do not
/// change.
class StepRounding {
 public:
  /// Each `step` of a reference has its own random errors.
  StepRounding(const Rounding& rounding, DType dtype, int step = 0, const FusedSteps* fused = nullptr);

  double operator()(double element) const;

 private:
  DType dtype_;
  double gain_;
  uint64_t key_;
  double (*hidden_)(double, DType);
  bool is_shared_;
  double roundoff_;
  double least_normal_;
  uint64_t dropped_bits_;
};

}  // namespace crossref::harness
