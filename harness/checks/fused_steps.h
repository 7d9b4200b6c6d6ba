// The rounding of one step of a reference, and the steps hidden in ATen's fused ops, which model libraries
// also write out in a half type.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/checks/stepwise.h"

namespace crossref::harness {

struct FusedSteps {
  /// An argument that is moved, since that has the same effect as rounding a hidden step.
  struct Operand {
    std::string_view name;
    bool by_rows = false;             ///< Each row along the last dimension moves as one.
    double roundoffs = 1;             ///< The root of the number of steps that it stands for.
    bool meets_tensor_cores = false;  ///< That step is rounded even if the op is called in float32.

    void move(std::span<double> values, int64_t width, const Rounding& rounding, DType dtype) const;
  };

  std::vector<std::string_view> ops;  ///< Globs.
  std::vector<Operand> operands;
  /// How large a hidden step is, measured by its effect on this element of the result. It may be null.
  double (*hidden)(double result, DType dtype) = nullptr;
  bool is_shared = false;  ///< Whether many elements have that step in common, and so err alike.
  bool is_gelu = false;

  /// Null if it is not moved.
  [[nodiscard]] const Operand* operand(std::string_view name) const;
};

/// Null for an op that is one step however it is written.
const FusedSteps* find_fused(const std::string& op);

/// `x / 2 * (1 + erf)`, or the same with tanh, with the second factor rounded to `dtype`. Below zero that
/// errs by more than the two formulas differ, so it is truly rounded in every draw, and never moved at
/// random.
double gelu_in_steps(double x, bool is_tanh, const Rounding& rounding, DType dtype);

/// Rounds the elements of one step's result to a half type, or moves them as that would. It never overflows.
/// As in true rounding, equal elements stay equal, and what is exact or was only copied stays as it is.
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
