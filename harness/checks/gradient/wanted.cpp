#include "harness/checks/gradient/wanted.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace crossref::harness {
namespace {

double size_at(const Array& array, std::size_t i) {
  return is_complex(array.dtype) ? std::hypot(array.real[2 * i], array.real[2 * i + 1])
                                 : std::abs(array.real[i]);
}

/// Each gradient is linear in the incoming ones, so it is at least as sensitive as it is large. Most
/// derivatives are also differences, such as 1 - y^2, of terms as large as the usual element.
Output as_wanted(const Array& gradient) {
  Output want{.value = gradient, .cancels = std::vector<double>(gradient.numel())};
  std::vector<double> sizes;
  sizes.reserve(want.cancels.size());
  for (int64_t i = 0; i < gradient.numel(); ++i) {
    const double size = want.cancels[i] = size_at(gradient, i);
    if (!std::isfinite(size)) want.allow(i, Leeway::any);
    if (std::isfinite(size) && size > 0) sizes.push_back(size);
  }
  if (sizes.empty()) return want;
  if (constexpr std::size_t enough = 1 << 14; sizes.size() > enough) {
    // A prime stride avoids hitting the same column of every row.
    std::vector<double> some(enough / 8);
    for (std::size_t i = 0; i < some.size(); ++i) some[i] = sizes[i * 2654435761 % sizes.size()];
    sizes = std::move(some);
  }
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  for (double& size : want.cancels) size += *middle;
  return want;
}

/// The effective number of values: 1 if one dominates, and their count if all are equally large.
class Breadth {
 public:
  void add(double value) {
    squares_ += value * value;
    fourths_ += value * value * value * value;
  }
  [[nodiscard]] double squares() const { return squares_; }
  [[nodiscard]] double count() const { return fourths_ > 0 ? squares_ * squares_ / fourths_ : 1; }

 private:
  double squares_ = 0;
  double fourths_ = 0;
};

}  // namespace

ExpectedGradient::ExpectedGradient(const Array& gradient) : output(as_wanted(gradient)) {}

void ExpectedGradient::allow_overflow() {
  if (output.value.dtype != DType::float16) return;
  for (int64_t i = 0; i < output.value.numel(); ++i) {
    if (nears_float16_overflow(output.value.real[i])) output.allow(i, Leeway::nonfinite);
  }
}

void ExpectedGradient::set_noise_floor() {
  const std::vector<double>& truth = output.value.real;
  if (!least_noise.empty() || truth.empty()) return;
  double sum = 0;
  for (const double element : truth) sum += std::isfinite(element) ? element * element : 0;
  least_noise.assign(truth.size(), 0x1p-8 * std::sqrt(sum / static_cast<double>(truth.size())));
}

void ExpectedGradient::add_draw(const std::vector<double>& draw, double roundoff) {
  const double per_roundoff = 1 / roundoff;
  const std::vector<double>& truth = output.value.real;
  squares.resize(truth.size());
  last_change.resize(truth.size());
  double now = 0;
  double before = 0;
  double shared = 0;
  double signal = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const double change = (draw[i] - truth[i]) * per_roundoff;
    if (!std::isfinite(change)) {
      leave_open(i);
      continue;
    }
    squares[i] += change * change;
    now += change * change;
    signal += truth[i] * truth[i];
    before += last_change[i] * last_change[i];
    shared += change * std::exchange(last_change[i], change);
  }
  is_erratic = is_erratic || (signal > 0 && 4 * now > signal * per_roundoff * per_roundoff);
  is_well_measured = now < 2 * before && before < 2 * now && 9 * shared * shared < now * before;
}

void ExpectedGradient::add_eager_noise(const std::vector<double>& eager, double unit) {
  const double usual = rmse(eager);
  for (std::size_t i = 0; i < eager.size(); ++i) {
    const double error = is_open(i) ? 0 : std::abs(eager[i] - output.value.real[i]);
    eager_noise.push_back(std::max(usual, error) / unit);
  }
}

std::vector<double> ExpectedGradient::sensitivity(int draws) const {
  std::vector<double> spread = least_noise;
  if (!squares.empty()) spread.resize(squares.size());
  for (std::size_t i = 0; i < squares.size(); ++i) spread[i] += std::sqrt(squares[i] / draws);
  if (!eager_noise.empty()) spread.resize(eager_noise.size());
  for (std::size_t i = 0; i < eager_noise.size(); ++i) spread[i] = std::max(spread[i], eager_noise[i]);
  return spread;
}

double ExpectedGradient::rmse(const std::vector<double>& values) const {
  const std::vector<double>& truth = output.value.real;
  double sum = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const double error = is_open(i) ? 0 : (values.empty() ? 0 : values[i]) - truth[i];
    sum += error * error;
  }
  return std::sqrt(sum / static_cast<double>(std::max<std::size_t>(truth.size(), 1)));
}

bool ExpectedGradient::is_within(const std::vector<double>& values, double share) const {
  return rmse(values) <= share * rmse({}) + 0x1p-100;
}

Overall ExpectedGradient::measure(const std::vector<double>& got, const Noise& noise, DType dtype) const {
  const NoiseScale scale = noise_scale(dtype, noise.terms);
  Breadth errors;
  double limits = 0;
  double farthest = 0;
  int64_t count = 0;
  Overall overall;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double truth = output.value.real[i];
    const double error = got[i] - truth;
    if (!std::isfinite(error) || is_open(i)) continue;
    const double spread = noise.sensitivity.empty() ? 0 : noise.sensitivity[i];
    const double rest = rmse_limit * (scale.growth * (std::abs(truth) + spread) + scale.floor);
    const double limit =
        noise.intermediate * noise.intermediate * (16 * truth * truth + 4 * spread * spread) + rest * rest;
    errors.add(error);
    limits += limit;
    ++count;
    if (error * error - limit <= farthest) continue;
    farthest = error * error - limit;
    overall.worst = i;
    overall.tolerance = std::sqrt(limit);
  }
  overall.breadth = errors.count();
  if (count < min_elements_for_rmse) return overall;
  overall.rmse = std::sqrt(errors.squares() / static_cast<double>(count));
  // The limit is wider when only a few errors contribute, since they do not average out.
  overall.excess = std::sqrt(errors.squares() / limits) / (1 + 1 / std::sqrt(overall.breadth));
  return overall;
}

}  // namespace crossref::harness
