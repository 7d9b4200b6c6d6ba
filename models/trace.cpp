#include "models/trace.h"

#include <cmath>

#include "base/random.h"
#include "base/text.h"

namespace crossref::models {

namespace {

/// Models mask with the lowest number of their type. Such elements would drown all the others.
bool is_mask(double element, DType dtype) { return element <= -0.99 * facts(dtype).max; }

}  // namespace

Sketch Sketch::of(const Array& array) {
  Sketch sketch{.sums = std::vector<double>(width),
                .count = std::ssize(array.real) + std::ssize(array.whole)};
  double squares = 0;
  for (int64_t i = 0; i < sketch.count; ++i) {
    const double element = array.at(i);
    if (!std::isfinite(element) || std::abs(element) >= 0.99 * facts(DType::bfloat16).max) {
      ++sketch.nonfinite;
      continue;
    }
    const uint64_t bits = scramble(i + 1);
    sketch.sums[bits % width] += (bits >> 63) != 0 ? element : -element;
    squares += element * element;
  }
  sketch.rms = std::sqrt(squares / std::max<int64_t>(sketch.count, 1));
  return sketch;
}

double distance(const Sketch& a, const Sketch& b) {
  if (a.count != b.count || a.nonfinite != b.nonfinite) return HUGE_VAL;
  double squares = 0;
  for (std::size_t i = 0; i < Sketch::width; ++i) squares += std::pow(a.sums.at(i) - b.sums.at(i), 2);
  return std::sqrt(squares / std::max<int64_t>(a.count, 1));
}

Deviation Deviation::of(const Array& got, const Array& want, DType dtype) {
  if (got.sizes != want.sizes || got.real.size() != want.real.size())
    return {.misfit = text("got {} {}, want {} {}", name(got.dtype), bracketed(got.sizes), name(dtype),
                           bracketed(want.sizes))};
  Deviation deviation{.compared = std::ssize(want.whole)};
  long double errors = 0;
  long double signal = deviation.compared;
  for (std::size_t i = 0; i < want.whole.size(); ++i) errors += got.whole[i] != want.whole[i] ? 1 : 0;
  for (std::size_t i = 0; i < want.real.size(); ++i) {
    const long double a = got.real[i];
    const long double b = want.real[i];
    if (is_mask(got.real[i], dtype) && is_mask(want.real[i], dtype) && b >= -1.01 * facts(dtype).max)
      continue;
    if (std::isfinite(a) && std::isfinite(b)) {
      errors += (a - b) * (a - b);
      signal += b * b;
      ++deviation.compared;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      ++deviation.nonfinite;
    }
  }
  deviation.rmse = static_cast<double>(std::sqrt(errors / std::max<int64_t>(deviation.compared, 1)));
  deviation.signal = static_cast<double>(std::sqrt(signal / std::max<int64_t>(deviation.compared, 1)));
  return deviation;
}

}  // namespace crossref::models
