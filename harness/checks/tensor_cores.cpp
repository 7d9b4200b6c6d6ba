#include "harness/checks/tensor_cores.h"

#include <algorithm>
#include <cmath>

#include "harness/checks/noise.h"

namespace crossref::harness {

double truncation_unit(Summing summing, const Terms& terms) {
  const double sum = std::abs(terms.sum);
  if (!(terms.count > 1) || !std::isfinite(sum) || !std::isfinite(terms.norm)) return 0;
  const bool is_wide = summing == Summing::wide;
  const bool is_promoted = summing == Summing::float8_promoted;
  // The worst of any architecture: the last bit that is kept of the running sum, and the fewest terms after
  // which the sum itself is truncated.
  const double last_bit = is_wide ? 0x1p-24 : 0x1p-13;
  const double group = is_wide ? 4 : 16;
  const double run = is_promoted ? std::min(terms.count, 128.0) : terms.count;

  // Each term is truncated towards zero, so the losses of terms of opposite signs cancel.
  const double one_sign = terms.magnitudes > sum ? sum / terms.magnitudes : 1;
  // A product of float8 factors has at most 8 bits. In a short run, it has too few below the last bit of the
  // sum to lose nearly all of that bit.
  const double rate = run * last_bit * (one_sign + 1 / group) * (is_promoted ? 0.5 : 1);
  // What a steadily growing sum loses at that rate. While the rate is small, this is half of it.
  const double bias = (1 + std::expm1(-rate) / rate) * std::max(sum, terms.norm);
  // The losses also scatter, independently in each run. With 24 bits, the plain rule allows for that.
  const double scatter = is_wide ? 0
                                 : last_bit * (1 + std::sqrt(run / 3)) *
                                       std::max(sum * std::sqrt(run / terms.count), terms.norm);
  return (bias + scatter) / rmse_limit;
}

}  // namespace crossref::harness
