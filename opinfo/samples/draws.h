// Tests of whether numbers are independent draws from their distributions. Each number is placed on the scale
// of its distribution function, on which sound draws are uniform in [0, 1] whatever the distribution.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace crossref::inline opinfo {

/// Each test accuses a sound kernel with a probability below exp(-this), and a call makes under 1,000 tests.
inline constexpr double surprise_limit = 29;

struct DrawnValue {
  double value = 0;
  /// The bounds of its place on that scale, which rounding leaves uncertain.
  double low = 0;
  double high = 0;
  double mass = 1;  ///< A bound on the probability of this very value.
};

/// DrawnValue number `index` of a discrete distribution, in which the lower values have probability `below`.
DrawnValue discrete_draw(int64_t index, double value, double below, double mass);

/// Whether `count` successes are too many or too few for `trials` independent trials of this probability, by
/// the Chernoff bound.
bool too_many(int64_t count, int64_t trials, double probability);
bool too_few(int64_t count, int64_t trials, double probability);

/// Why the draws are not uniform on that scale, or not independent, or nothing. Any probability may be off by
/// `slack`, as it is when a kernel makes a draw from few random bits. `row` is the size of the last
/// dimension.
std::string misfit(const std::vector<DrawnValue>& draws, double slack, int64_t row);

}  // namespace crossref::inline opinfo
