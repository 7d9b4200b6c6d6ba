// The accuracy rule in one pass with vector instructions, for the usual output: finite, and plainly right. It
// passes nothing that the full comparison would fail or call uninformative, and leaves all else to that.
#pragma once

#include "harness/checks/noise.h"

namespace crossref::harness {

/// Numbers that lie one after another.
struct Dense {
  const void* first = nullptr;
  DType stored_as = DType::float64;
};

struct FastPathInput {
  Dense got;
  Dense want;
  int64_t count = 0;
  DType dtype{};                    ///< The output's.
  const double* cancels = nullptr;  ///< One for each element, if both are stored as float64.
};

/// `noise` has no sensitivity. In a reduction's large output, the worst error may be overstated by a tenth or
/// so, since only a lower bound of the median unit is known.
std::optional<Comparison> compare_fast(const FastPathInput& output, const Noise& noise);

std::optional<Comparison> compare_exact_fast(std::span<const double> got, std::span<const double> want,
                                             DType dtype);

}  // namespace crossref::harness
