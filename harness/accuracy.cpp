#include "harness/accuracy.h"
#include "harness/error_map.h"
#include "harness/screen.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace crossref {
namespace {

constexpr std::size_t worst_shown = 3;

/// Below this, kernels may flush to zero.
double noise_floor(DType dtype) {
  const DTypeFacts& type = facts(dtype);
  const double spacing = std::ldexp(1, type.min_exponent - type.precision + 1);
  return type.precision > 24 ? spacing : std::max<double>(spacing, std::numeric_limits<float>::min());
}

bool identical(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// Sums squares of any magnitude without overflow.
class MeanSquare {
 public:
  void add(double value) {
    sum_ += static_cast<long double>(value) * value;
    ++count_;
  }
  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] double root() const {
    return count_ == 0 ? 0 : static_cast<double>(std::sqrt(sum_ / count_));
  }

 private:
  long double sum_ = 0;
  int64_t count_ = 0;
};

class Comparer {
 public:
  Comparer(const Array& got, const Output& want, const Noise& noise, const std::string& label)
      : got_(got),
        want_(want),
        noise_(noise),
        label_(label),
        dtype_(want.value.dtype),
        parts_(is_complex(dtype_) ? 2 : 1) {}

  void check_kept() {
    std::vector<int64_t> changed;
    for (int64_t i = 0; i < std::ssize(want_.leeway); ++i) {
      if (want_.leeway[i] == Leeway::kept && !identical(got_.at(i), want_.value.at(i))) changed.push_back(i);
    }
    if (changed.empty()) return;
    report(Check::mutation, changed, "changed, where the op must not write",
           [&](int64_t i) { return text("got {}, was {}", got_.at(i), want_.value.at(i)); });
  }

  Comparison whole() {
    std::vector<int64_t> wrong;
    for (int64_t i = 0; i < std::ssize(got_.whole); ++i) {
      if (got_.whole[i] != want_.value.whole[i] && leeway(i) < Leeway::any) wrong.push_back(i);
    }
    report(Check::element, wrong, "wrong",
           [&](int64_t i) { return text("got {}, want {}", got_.whole[i], want_.value.whole[i]); });
    draw_exact(wrong);
    return std::move(result_);
  }

  Comparison exact() {
    std::vector<int64_t> wrong;
    std::vector<int64_t> nonfinite;
    MeanSquare errors;
    const bool may_flush = facts(dtype_).min_exponent == -126;
    for (int64_t i = 0; i < std::ssize(got_.real); ++i) {
      const double got = got_.real[i];
      const double want = round_to(dtype_, want_.value.real[i]);
      if (is_excused(i)) continue;
      const bool finite = std::isfinite(got) && std::isfinite(want);
      if (finite) errors.add(got - want_.value.real[i]);
      if (identical(got, want) ||
          (may_flush && got == 0 && std::abs(want) < std::numeric_limits<float>::min()))
        continue;
      (finite ? wrong : nonfinite).push_back(i);
    }
    result_.rmse = errors.root();
    // For a cap in a table, the error of an exact output is in units of its own rounding.
    const auto units = [&](int64_t i) {
      const double want = want_.value.real[i];
      return std::abs(got_.real[i] - want) / (unit_roundoff(dtype_) * std::abs(want) + noise_floor(dtype_));
    };
    rank(wrong, units);
    const auto describe = [&](int64_t i) {
      return text("got {}, want {}", shown(got_.real[i]), shown(round_to(dtype_, want_.value.real[i])));
    };
    report(Check::element, wrong, "not the exact result", describe, wrong.empty() ? 0 : units(wrong[0]));
    report(Check::nonfinite, nonfinite, "wrong as to NaN or infinity", describe);
    wrong.insert(wrong.end(), nonfinite.begin(), nonfinite.end());
    std::ranges::sort(wrong);
    draw_exact(wrong);
    return std::move(result_);
  }

  Comparison noisy() {
    const int64_t count = std::ssize(got_.real);
    const std::vector<double>& want = want_.value.real;
    const NoiseScale scale = noise_scale(dtype_, noise_.terms);
    const double growth = scale.growth;
    const double floor = scale.floor;
    const double largest = facts(dtype_).max;

    std::vector<double> units(count, 0);  // 0 where the element takes no part.
    std::vector<int64_t> nonfinite;
    MeanSquare errors;
    MeanSquare all_units;
    MeanSquare signal;
    for (int64_t i = 0; i < count; ++i) {
      const double got = got_.real[i];
      if (is_excused(i)) continue;
      if (!std::isfinite(want[i])) {
        if (!identical(got, round_to(dtype_, want[i]))) nonfinite.push_back(i);
        continue;
      }
      const double size = parts_ == 2 ? std::hypot(want[i], want[i ^ 1]) : std::abs(want[i]);
      const double spread = finite_or_zero(noise_.sensitivity, i) + finite_or_zero(want_.cancels, i / parts_);
      const double inner = growth * size + (growth + noise_.intermediate) * spread + floor;
      const double unit = scale.element * size + inner;
      if (!std::isfinite(got)) {
        // A result within noise of the type's maximum may have overflowed.
        const bool overflow = identical(got, round_to(dtype_, std::copysign(HUGE_VAL, want[i])));
        if (!overflow || std::abs(want[i]) + element_limit * unit < largest) nonfinite.push_back(i);
      } else if (std::abs(want[i]) - element_limit * unit > largest) {
        nonfinite.push_back(i);
      } else {
        units[i] = unit;
        errors.add(got - want[i]);
        all_units.add(scale.output * size + inner);
        signal.add(want[i]);
      }
    }
    const double median = noise_.pointwise ? 0 : median_of(units);
    const auto error_in_units = [&](int64_t i) {
      return std::abs(got_.real[i] - want[i]) / (units[i] + median);
    };
    std::vector<int64_t> wrong;
    double worst = 0;
    bool zeros_pass = true;
    bool has_signal = false;
    for (int64_t i = 0; i < count; ++i) {
      if (units[i] == 0) continue;
      const double error = error_in_units(i);
      worst = std::max(worst, error);
      if (error > element_limit) wrong.push_back(i);
      zeros_pass = zeros_pass && std::abs(want[i]) <= element_limit * (units[i] + median);
      has_signal = has_signal || std::abs(want[i]) > 4 * element_limit * floor;
    }
    const bool has_rmse = errors.count() >= least_for_rmse;
    result_.rmse = errors.root();
    result_.worst = worst;
    result_.swamped =
        has_signal && zeros_pass && (!has_rmse || signal.root() <= rmse_limit * all_units.root());

    const auto describe = [&](int64_t i) {
      const std::string values = text("got {}, want {}", shown(got_.real[i]),
                                      shown(units[i] == 0 ? round_to(dtype_, want[i]) : want[i]));
      return units[i] == 0
                 ? values
                 : text("{} ({:.3g} noise units, limit {})", values, error_in_units(i), element_limit);
    };
    rank(wrong, error_in_units);
    report(Check::element, wrong, "wrong", describe, worst,
           wrong.empty() ? 0 : element_limit * (units[wrong[0]] + median));
    report(Check::nonfinite, nonfinite, "wrong as to NaN or infinity", describe);
    const auto finished = [&] {
      wrong.insert(wrong.end(), nonfinite.begin(), nonfinite.end());
      // If only the RMSE fails, the elements that are past its limit show where.
      const bool is_spread = wrong.empty() && result_.findings.failed(Check::rmse);
      for (int64_t i = 0; is_spread && i < count; ++i) {
        if (units[i] != 0 && std::abs(got_.real[i] - want[i]) > rmse_limit * units[i]) wrong.push_back(i);
      }
      draw(wrong, [&](int64_t i) -> std::optional<double> {
        if (units[i] != 0) return error_in_units(i);
        return std::ranges::binary_search(nonfinite, i) ? std::optional<double>(NAN) : std::nullopt;
      });
      return std::move(result_);
    };
    if (!has_rmse) return finished();
    const double overall = errors.root() / all_units.root();
    if (overall <= rmse_limit) {
      result_.findings.pass(Check::rmse);
      return finished();
    }
    std::string message = text("{}the RMSE is {:.3g} ({:.3g} noise units, limit {})", label_, errors.root(),
                               overall, rmse_limit);
    if (wrong.empty()) {
      std::vector<int64_t> all;
      for (int64_t i = 0; i < count; ++i) {
        if (units[i] != 0) all.push_back(i);
      }
      rank(all, error_in_units);
      message += worst_lines(all, describe);
    }
    const auto own_units = [&](int64_t i) {
      return units[i] == 0 ? 0 : std::abs(got_.real[i] - want[i]) / units[i];
    };
    int64_t farthest = 0;
    for (int64_t i = 0; i < count; ++i) farthest = own_units(i) > own_units(farthest) ? i : farthest;
    result_.findings.fail({.check = Check::rmse,
                           .message = message,
                           .error = overall,
                           .witness = witness(farthest, rmse_limit * units[farthest])});
    return finished();
  }

 private:
  using Describe = std::function<std::string(int64_t)>;

  static double finite_or_zero(std::span<const double> values, int64_t i) {
    return !values.empty() && std::isfinite(values[i]) ? std::abs(values[i]) : 0;
  }

  static double median_of(std::vector<double> units) {
    std::erase(units, 0.0);
    if (units.empty()) return 0;
    // The lower of the middle two, so that one large element of two lends the other no noise.
    const auto middle = units.begin() + (std::ssize(units) - 1) / 2;
    std::ranges::nth_element(units, middle);
    return *middle;
  }

  /// Brings the worst to the front.
  static void rank(std::vector<int64_t>& indices, const std::function<double(int64_t)>& error) {
    std::ranges::partial_sort(
        indices, indices.begin() + std::min(worst_shown, indices.size()),
        [&](int64_t a, int64_t b) { return std::pair(-error(a), a) < std::pair(-error(b), b); });
  }

  [[nodiscard]] Leeway leeway(int64_t i) const {
    return want_.leeway.empty() ? Leeway::none : want_.leeway[i / parts_];
  }

  [[nodiscard]] bool is_excused(int64_t i) const {
    return leeway(i) >= Leeway::any || (leeway(i) == Leeway::nonfinite && !std::isfinite(got_.real[i]));
  }

  /// With enough digits to tell two numbers of the dtype apart.
  [[nodiscard]] std::string shown(double value) const {
    return std::isnan(value) ? "nan" : text("{:.{}g}", value, facts(dtype_).precision * 3 / 10 + 2);
  }

  /// A complex tensor has one more dimension, for its two parts.
  [[nodiscard]] Shape sizes() const {
    Shape sizes = got_.sizes;
    if (parts_ == 2) sizes.push_back(2);
    return sizes;
  }

  [[nodiscard]] std::string worst_lines(const std::vector<int64_t>& indices, const Describe& describe) const {
    std::string lines;
    for (std::size_t i = 0; i < std::min(worst_shown, indices.size()); ++i) {
      lines += text("\n{} {}: {}", i == 0 ? "worst" : " next", bracketed(coordinates(sizes(), indices[i])),
                    describe(indices[i]));
    }
    return lines;
  }

  [[nodiscard]] Witness witness(int64_t i, double tolerance) const {
    const Array& want = want_.value;
    return {.index = coordinates(sizes(), i),
            .want = is_whole(dtype_)
                        ? std::to_string(want.whole[i])
                        : text("{}", tolerance > 0 ? want.real[i] : round_to(dtype_, want.real[i])),
            .tolerance = tolerance};
  }

  void draw(const std::vector<int64_t>& wrong, const std::function<std::optional<double>(int64_t)>& error) {
    if (!wrong.empty()) result_.findings.failures.back().map = map_errors(sizes(), wrong, error);
  }

  /// `wrong` is sorted.
  void draw_exact(const std::vector<int64_t>& wrong) {
    draw(wrong,
         [&](int64_t i) { return std::optional<double>(std::ranges::binary_search(wrong, i) ? NAN : 0); });
  }

  void report(Check check, const std::vector<int64_t>& wrong, std::string_view how, const Describe& describe,
              std::optional<double> error = std::nullopt, double tolerance = 0) {
    if (wrong.empty()) return result_.findings.pass(check);
    result_.findings.fail({.check = check,
                           .message = text("{}{}{}", label_, describe_places(sizes(), wrong, how),
                                           worst_lines(wrong, describe)),
                           .error = error,
                           .witness = witness(wrong[0], tolerance)});
  }

  const Array& got_;
  const Output& want_;
  const Noise& noise_;
  const std::string& label_;
  DType dtype_;
  int64_t parts_;
  Comparison result_;
};

}  // namespace

double unit_roundoff(DType dtype) { return std::ldexp(1, -std::min(facts(dtype).precision, 51)); }

double accumulator_roundoff(DType dtype) {
  return std::min(unit_roundoff(dtype), unit_roundoff(DType::float32));
}

NoiseScale noise_scale(DType dtype, int64_t terms) {
  const double output = unit_roundoff(dtype);
  return {
      .output = output,
      .element = is_half(dtype) ? output / 2 : output,
      .growth = 4 * accumulator_roundoff(dtype) * std::sqrt(static_cast<double>(std::max<int64_t>(terms, 1))),
      .floor = noise_floor(dtype)};
}

Comparison compare(const Array& got, const Output& want, const Noise& noise, const std::string& label) {
  const DType dtype = want.value.dtype;
  if (is_floating(dtype) && want.leeway.empty() && noise.sensitivity.empty()) {
    const Screened output{.got = {got.real.data()},
                          .want = {want.value.real.data()},
                          .count = std::ssize(got.real),
                          .dtype = dtype,
                          .cancels = want.cancels.empty() ? nullptr : want.cancels.data()};
    std::optional<Comparison> plain =
        noise.exact || want.exact ? screen_exact(got.real, want.value.real, dtype) : screen(output, noise);
    if (plain) return *std::move(plain);
  }
  Comparer comparer(got, want, noise, label);
  comparer.check_kept();
  if (is_whole(want.value.dtype)) return comparer.whole();
  return noise.exact || want.exact ? comparer.exact() : comparer.noisy();
}

std::string describe_places(const Shape& sizes, const std::vector<int64_t>& wrong, std::string_view how) {
  std::vector<std::string> ranges;
  bool together = false;
  const Shape strides = contiguous_strides(sizes);
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t first = sizes[dim];
    int64_t last = 0;
    for (const int64_t index : wrong) {
      first = std::min(first, index / strides[dim] % sizes[dim]);
      last = std::max(last, index / strides[dim] % sizes[dim]);
    }
    const bool all = first == 0 && last == sizes[dim] - 1;
    together = together || !all;
    ranges.push_back(all ? ":" : first == last ? std::to_string(first) : text("{}:{}", first, last + 1));
  }
  const std::string count =
      text("{} of {} elements {} {}", wrong.size(), numel(sizes), wrong.size() == 1 ? "is" : "are", how);
  return together && wrong.size() > 1 ? text("{}, all in [{}]", count, join(ranges, ", ")) : count;
}

}  // namespace crossref
