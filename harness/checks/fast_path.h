// A vectorised, single-pass version of the accuracy rule for the common output, which is finite and clearly
// correct. It never passes an output that the full comparison would fail or call uninformative. When in doubt
// it returns nullopt, and the caller runs the full comparison.
#pragma once

#include "harness/checks/noise.h"

namespace crossref::harness {

/// A contiguous buffer of numbers.
struct Dense {
  const void* first = nullptr;
  DType stored_as = DType::float64;
};

struct FastPathInput {
  Dense got;
  Dense want;
  int64_t count = 0;
  DType dtype{};                    ///< The dtype of the output, which may differ from how it is stored here.
  const double* cancels = nullptr;  ///< Null, or Output::cancels. If set, `got` and `want` must be float64.
};

/// `noise` must have no sensitivity. For a large output of a reduction, the worst error may be overstated by
/// about a tenth, because only a lower bound of the median noise unit is computed.
std::optional<Comparison> compare_fast(const FastPathInput& output, const Noise& noise);

std::optional<Comparison> compare_exact_fast(std::span<const double> got, std::span<const double> want,
                                             DType dtype);

}  // namespace crossref::harness
