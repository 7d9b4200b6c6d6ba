// Statistical tests of whether numbers are independent draws from their distributions. Each number is mapped
// through its cumulative distribution function (CDF), after which correct draws are uniform in [0, 1].
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace crossref::inline opinfo {

/// Each test fails a correct kernel with a probability below exp(-surprise_limit), and a call makes fewer
/// than 1,000 tests.
inline constexpr double surprise_limit = 29;

struct DrawnValue {
  double value = 0;
  /// Bounds on the CDF at this value, which rounding leaves uncertain.
  double low = 0;
  double high = 0;
  double mass = 1;  ///< A bound on the probability of this very value.
};

/// Draw number `index` from a discrete distribution, in which lower values have a total probability of
/// `below`.
DrawnValue discrete_draw(int64_t index, double value, double below, double mass);

/// Whether `count` successes are too many or too few for `trials` independent trials of this probability, by
/// the Chernoff bound.
bool too_many(int64_t count, int64_t trials, double probability);
bool too_few(int64_t count, int64_t trials, double probability);

/// Returns why the draws are not uniform or not independent, or an empty string. Any probability may be off
/// by `slack`, as it is when a kernel makes a draw from few random bits. `row` is the size of the last
/// dimension.
std::string misfit(const std::vector<DrawnValue>& draws, double slack, int64_t row);

}  // namespace crossref::inline opinfo
