#include "harness/checks/accuracy.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/checks/error_map.h"
#include "harness/checks/fast_path.h"

namespace crossref::harness {
namespace {

constexpr std::size_t worst_shown = 3;

/// The limits of the eager rule, as multiples of the noise that rounding each step of the reference causes.
constexpr double peak_limit = 3;
constexpr double step_rmse_limit = 2;

bool identical(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// Sums squares of any magnitude without overflow.
class MeanSquare {
 public:
  void add(double value) {
    const double size = std::abs(value);
    if (size == 0 || (size > 1e-140 && size < 1e140)) {
      sum_ += size * size;
    } else {
      extremes_ += static_cast<long double>(size) * size;
    }
    ++count_;
  }
  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] double root() const {
    return count_ == 0 ? 0 : static_cast<double>(std::sqrt((sum_ + extremes_) / count_));
  }

 private:
  double sum_ = 0;
  long double extremes_ = 0;
  int64_t count_ = 0;
};

constexpr int64_t sample_size = 2048;

/// The index of the i-th sampled element. A prime stride avoids hitting the same column of every row.
int64_t sample_place(int64_t i, int64_t count) { return i * 2654435761 % count; }

template <class T>
std::vector<T> sample_of(std::span<const T> all) {
  std::vector<T> sample(all.empty() ? 0 : sample_size);
  for (int64_t i = 0; i < std::ssize(sample); ++i) sample[i] = all[sample_place(i, std::ssize(all))];
  return sample;
}

/// The median of the nonzero units. For an even count it is the lower middle value, so that in an output of
/// two elements the large one does not widen the limit of the small one.
double median_of(std::span<const double> units) {
  const auto nth = [](std::vector<double>& values, int64_t rank) {
    std::ranges::nth_element(values, values.begin() + rank);
    return values[rank];
  };
  // Finds the median if it lies between `low` and `high`, by sorting only the units in that range.
  const auto within = [&](double low, double high) -> std::optional<double> {
    std::vector<double> kept;
    int64_t count = 0;
    int64_t below = 0;
    for (const double unit : units) {
      count += unit != 0 ? 1 : 0;
      below += unit != 0 && unit < low ? 1 : 0;
      if (unit >= low && unit <= high) kept.push_back(unit);
    }
    const int64_t rank = (count - 1) / 2 - below;
    return count > 0 && rank >= 0 && rank < std::ssize(kept) ? std::optional(nth(kept, rank)) : std::nullopt;
  };
  std::vector<double> sample = std::ssize(units) > 4 * sample_size ? sample_of(units) : std::vector<double>();
  std::erase(sample, 0.0);
  if (!sample.empty()) {
    const double low = nth(sample, std::ssize(sample) * 46 / 100);
    if (const std::optional<double> median = within(low, nth(sample, std::ssize(sample) * 54 / 100)))
      return *median;
  }
  return within(std::numeric_limits<double>::denorm_min(), HUGE_VAL).value_or(0);
}

/// Counts distinct errors. Equal errors, which a constant input produces, are only one piece of evidence.
class DistinctErrors {
 public:
  bool are_enough_with(double error) {
    if (std::ranges::count(errors_, error) == 0) errors_.push_back(error);
    return std::ssize(errors_) >= min_elements_for_rmse;
  }

 private:
  std::vector<double> errors_;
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

  void note_leeway() {
    bool is_undefined = false;
    bool is_nonfinite = false;
    for (int64_t i = 0; !want_.leeway.empty() && i < std::ssize(want_.leeway) * parts_; ++i) {
      is_undefined = is_undefined || leeway(i) == Leeway::any;
      is_nonfinite = is_nonfinite || (leeway(i) == Leeway::nonfinite && !is_whole(dtype_) && is_excused(i) &&
                                      !identical(got_.real[i], round_to(dtype_, want_.value.real[i])));
    }
    if (is_undefined) result_.findings.use(Allowance::undefined_elements);
    if (is_nonfinite) result_.findings.use(Allowance::any_nonfinite);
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
      if (identical(got, want)) continue;
      if (may_flush && got == 0 && std::abs(want) < std::numeric_limits<float>::min()) {
        result_.findings.use(Allowance::flushed_result);
        continue;
      }
      (finite ? wrong : nonfinite).push_back(i);
    }
    result_.rmse = errors.root();
    // Tables can cap an error, so an exact output needs one too. It is measured in units of the output's
    // rounding.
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
    const Measures measures = measure();
    const std::vector<double>& units = measures.units;
    const double median = noise_.pointwise ? 0 : noise_.median_share * median_of(units);
    const double floor = noise_floor(noise_.precision.value_or(dtype_));
    std::vector<int64_t> wrong;
    double worst = 0;
    bool zeros_pass = true;
    bool has_signal = false;
    for (int64_t i = 0; i < std::ssize(units); ++i) {
      if (units[i] == 0) continue;
      const double error = error_at(i) / (units[i] + median);
      const double size = std::abs(want_.value.real[i]);
      worst = std::max(worst, error);
      if (error > element_limit) wrong.push_back(i);
      zeros_pass = zeros_pass && size <= element_limit * (units[i] + median);
      has_signal = has_signal || size > 4 * element_limit * floor;
    }
    result_.rmse = measures.errors.root();
    result_.worst = worst;
    if (measures.overflows_early) result_.findings.use(Allowance::overflow_at_maximum);
    result_.swamped =
        has_signal && zeros_pass &&
        (!measures.has_rmse() || measures.signal.root() <= rmse_limit * measures.rmse_units.root());
    if (noise_.explains) {
      explain(measures, median, std::move(wrong));
    } else {
      const auto note = [&](Check check, bool failed) {
        failed ? result_.findings.fail(check, "") : result_.findings.pass(check);
      };
      note(Check::element, !wrong.empty());
      note(Check::nonfinite, !measures.nonfinite.empty());
      if (measures.has_rmse()) note(Check::rmse, measures.overall() > rmse_limit);
      result_.hopeless = !result_.findings.failures.empty() && is_hopeless(measures, median, wrong);
    }
    return std::move(result_);
  }

 private:
  using Describe = std::function<std::string(int64_t)>;

  struct Measures {
    std::vector<double> units;  ///< Each element's noise unit, or 0 if the element is not compared.
    std::vector<int64_t> nonfinite;
    MeanSquare errors;
    MeanSquare rmse_units;
    MeanSquare signal;
    MeanSquare drawn;           ///< The part of `rmse_units` that was estimated from random draws.
    double most_drawn = 0;      ///< The largest part of any one of `units` that was estimated from draws.
    bool may_overflow = false;  ///< One of `nonfinite` would be right if its unit were large enough.
    /// The kernel overflowed where the exact result is only close to overflow.
    bool overflows_early = false;

    [[nodiscard]] bool has_rmse() const { return errors.count() >= min_elements_for_rmse; }
    [[nodiscard]] double overall() const { return errors.root() / rmse_units.root(); }
  };

  [[nodiscard]] double error_at(int64_t i) const { return std::abs(got_.real[i] - want_.value.real[i]); }

  [[nodiscard]] Measures measure() const {
    const std::vector<double>& want = want_.value.real;
    const NoiseScale scale = noise_scale(noise_.precision.value_or(dtype_), noise_.terms);
    const double largest = facts(dtype_).max;
    const double of_spread = scale.growth + noise_.intermediate;
    Measures found{.units = std::vector<double>(want.size())};
    for (int64_t i = 0; i < std::ssize(want); ++i) {
      const double got = got_.real[i];
      if (is_excused(i)) continue;
      if (!std::isfinite(want[i])) {
        if (!identical(got, round_to(dtype_, want[i]))) found.nonfinite.push_back(i);
        continue;
      }
      const double size = parts_ == 2 ? std::hypot(want[i], want[i ^ 1]) : std::abs(want[i]);
      const double slope = finite_or_zero(noise_.sensitivity, i);
      const double spread =
          slope + (noise_.counts_cancellation ? finite_or_zero(want_.cancels, i / parts_) : 0);
      const double inner =
          scale.growth * size + of_spread * spread + scale.floor + finite_or_zero(noise_.margins, i);
      const double truncation = finite_or_zero(noise_.truncation, i);
      const auto joined = [&](double own) { return truncation == 0 ? own : std::hypot(own, truncation); };
      const double unit = joined(scale.element * size + inner);
      // A result within noise of the dtype's maximum may overflow. The noise of eager steps does not count
      // here.
      if (!std::isfinite(got) || std::abs(want[i]) - element_limit * unit > largest) {
        const bool overflow = identical(got, round_to(dtype_, std::copysign(HUGE_VAL, want[i])));
        if (overflow && std::abs(want[i]) + element_limit * unit >= largest) {
          found.overflows_early = found.overflows_early || !identical(got, round_to(dtype_, want[i]));
          continue;
        }
        found.nonfinite.push_back(i);
        found.may_overflow =
            found.may_overflow ||
            (noise_.steps == nullptr && std::abs(want[i]) > largest / 2 && (overflow || std::isfinite(got)));
        continue;
      }
      found.errors.add(got - want[i]);
      found.signal.add(want[i]);
      if (noise_.steps == nullptr) {
        found.units[i] = unit;
        found.rmse_units.add(joined(scale.output * size + inner));
        found.drawn.add(of_spread * slope);
        found.most_drawn = std::max(found.most_drawn, of_spread * slope);
      } else {
        const double peak = noise_.steps->peak[i] * (peak_limit / element_limit);
        const double rms = (noise_.steps->rms[i] + scale.output * size / 4) * (step_rmse_limit / rmse_limit);
        found.units[i] = std::max(unit, joined(peak + scale.element * size / 4 + inner));
        found.rmse_units.add(joined(rms + inner));
        found.drawn.add(rms);
        found.most_drawn = std::max(found.most_drawn, peak);
      }
    }
    return found;
  }

  /// Whether the failure is too large for further draws to explain. A few draws can greatly underestimate the
  /// noise of one element, but hardly that of many different elements.
  [[nodiscard]] bool is_hopeless(const Measures& measures, double median,
                                 const std::vector<int64_t>& wrong) const {
    const std::vector<double>& units = measures.units;
    if (!measures.may_overflow && wrong.empty() && !result_.findings.failed(Check::rmse)) return true;
    const double reach = noise_.doubt * measures.most_drawn;
    const double farthest_reach = reach * std::pow(noise_.doubt, 3);
    DistinctErrors past_reach;
    for (const int64_t i : wrong) {
      const double lacking = error_at(i) / element_limit - units[i] - median;
      if (lacking > farthest_reach || (lacking > reach && past_reach.are_enough_with(error_at(i))))
        return true;
    }
    const double lacking = measures.errors.root() / rmse_limit - measures.rmse_units.root();
    if (!measures.has_rmse() || lacking <= (noise_.doubt - 1) * measures.drawn.root()) return false;
    DistinctErrors past_limit;
    for (int64_t i = 0; i < std::ssize(units); ++i) {
      if (units[i] != 0 && error_at(i) > measures.errors.root() / 2 &&
          past_limit.are_enough_with(error_at(i)))
        return true;
    }
    return lacking > farthest_reach;
  }

  void explain(const Measures& measures, double median, std::vector<int64_t> wrong) {
    const std::vector<double>& want = want_.value.real;
    const std::vector<double>& units = measures.units;
    const std::vector<int64_t>& nonfinite = measures.nonfinite;
    const int64_t count = std::ssize(want);
    const auto error_in_units = [&](int64_t i) { return error_at(i) / (units[i] + median); };
    const auto describe = [&](int64_t i) {
      const std::string values = text("got {}, want {}", shown(got_.real[i]),
                                      shown(units[i] == 0 ? round_to(dtype_, want[i]) : want[i]));
      return units[i] == 0
                 ? values
                 : text("{} ({:.3g} noise units, limit {})", values, error_in_units(i), element_limit);
    };
    rank(wrong, error_in_units);
    report(Check::element, wrong, "wrong", describe, result_.worst,
           wrong.empty() ? 0 : element_limit * (units[wrong[0]] + median));
    report(Check::nonfinite, nonfinite, "wrong as to NaN or infinity", describe);
    const auto finished = [&] {
      wrong.insert(wrong.end(), nonfinite.begin(), nonfinite.end());
      // If only the RMSE check fails, the error map marks the elements whose own error is above the RMSE
      // limit.
      const bool is_spread = wrong.empty() && result_.findings.failed(Check::rmse);
      for (int64_t i = 0; is_spread && i < count; ++i) {
        if (units[i] != 0 && std::abs(got_.real[i] - want[i]) > rmse_limit * units[i]) wrong.push_back(i);
      }
      draw(wrong, [&](int64_t i) -> std::optional<double> {
        if (units[i] != 0) return error_in_units(i);
        return std::ranges::binary_search(nonfinite, i) ? std::optional<double>(NAN) : std::nullopt;
      });
    };
    if (!measures.has_rmse()) return finished();
    const double overall = measures.overall();
    if (overall <= rmse_limit) {
      result_.findings.pass(Check::rmse);
      return finished();
    }
    std::string message = text("{}the RMSE is {:.3g} ({:.3g} noise units, limit {})", label_,
                               measures.errors.root(), overall, rmse_limit);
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
    finished();
  }

  static double finite_or_zero(std::span<const double> values, int64_t i) {
    return !values.empty() && std::isfinite(values[i]) ? std::abs(values[i]) : 0;
  }

  /// Moves the indices with the largest errors to the front.
  static void rank(std::vector<int64_t>& indices, const auto& error) {
    std::ranges::partial_sort(
        indices, indices.begin() + std::min(worst_shown, indices.size()),
        [&](int64_t a, int64_t b) { return std::pair(-error(a), a) < std::pair(-error(b), b); });
  }

  [[nodiscard]] Leeway leeway(int64_t i) const {
    return want_.leeway.empty() ? Leeway::none : want_.leeway[parts_ == 2 ? i / 2 : i];
  }

  [[nodiscard]] bool is_excused(int64_t i) const {
    return leeway(i) >= Leeway::any || (leeway(i) == Leeway::nonfinite && !std::isfinite(got_.real[i]));
  }

  /// Formats a value with enough digits to tell two numbers of the dtype apart.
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
    if (!wrong.empty() && noise_.explains)
      result_.findings.failures.back().map = map_errors(sizes(), wrong, error);
  }

  /// Attaches the error map of an output that must be exact. `wrong` must be sorted.
  void draw_exact(const std::vector<int64_t>& wrong) {
    draw(wrong,
         [&](int64_t i) { return std::optional<double>(std::ranges::binary_search(wrong, i) ? NAN : 0); });
  }

  void report(Check check, const std::vector<int64_t>& wrong, std::string_view how, const Describe& describe,
              std::optional<double> error = std::nullopt, double tolerance = 0) {
    if (wrong.empty()) return result_.findings.pass(check);
    if (!noise_.explains) return result_.findings.fail(check, "");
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

/// Tries to fail a large output from a subset of its elements, which is enough if it is plainly wrong.
std::optional<Comparison> failure_of_sample(const Array& got, const Output& want, Noise noise) {
  if (noise.explains || std::ssize(got.real) <= 4 * sample_size || is_complex(got.dtype)) return std::nullopt;
  const auto sampled = [](const Array& array) {
    return Array{.dtype = array.dtype, .sizes = {sample_size}, .real = sample_of<double>(array.real)};
  };
  const std::vector<double> sensitivity = sample_of(noise.sensitivity);
  StepNoise steps;
  if (noise.steps != nullptr) {
    steps = {sample_of<double>(noise.steps->rms), sample_of<double>(noise.steps->peak)};
    noise.steps = &steps;
  }
  noise.sensitivity = sensitivity;
  const std::vector<double> margins = sample_of(noise.margins);
  noise.margins = margins;
  const std::vector<double> truncation = sample_of(noise.truncation);
  noise.truncation = truncation;
  const Output few{.value = sampled(want.value),
                   .cancels = sample_of<double>(want.cancels),
                   .leeway = sample_of<Leeway>(want.leeway)};
  Comparison comparison = Comparer(sampled(got), few, noise, "").noisy();
  // The subset's median is only approximate and its RMSE is unreliable, so require a clear element failure.
  const bool is_clear = comparison.worst > 1.25 * element_limit;
  return is_clear && comparison.hopeless ? std::optional(std::move(comparison)) : std::nullopt;
}

}  // namespace

Comparison compare(const Array& got, const Output& want, const Noise& noise, const std::string& label) {
  const DType dtype = want.value.dtype;
  if (is_floating(dtype) && want.leeway.empty() && noise.sensitivity.empty() && noise.margins.empty() &&
      noise.truncation.empty() && noise.steps == nullptr && !noise.precision) {
    const FastPathInput output{
        .got = {got.real.data()},
        .want = {want.value.real.data()},
        .count = std::ssize(got.real),
        .dtype = dtype,
        .cancels = want.cancels.empty() || !noise.counts_cancellation ? nullptr : want.cancels.data()};
    std::optional<Comparison> plain = noise.exact || want.exact
                                          ? compare_exact_fast(got.real, want.value.real, dtype)
                                          : compare_fast(output, noise);
    if (plain) return *std::move(plain);
  }
  const bool is_noisy = !is_whole(dtype) && !noise.exact && !want.exact;
  if (std::optional<Comparison> failure = is_noisy ? failure_of_sample(got, want, noise) : std::nullopt)
    return *std::move(failure);
  Comparer comparer(got, want, noise, label);
  comparer.check_kept();
  comparer.note_leeway();
  if (is_whole(want.value.dtype)) return comparer.whole();
  return is_noisy ? comparer.noisy() : comparer.exact();
}

std::string describe_places(const Shape& sizes, const std::vector<int64_t>& wrong, std::string_view how) {
  std::vector<std::string> ranges;
  bool together = false;
  const Shape strides = contiguous_strides(sizes);
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t first = sizes[dim];
    int64_t last = 0;
    // Scanning from both ends stops early when the whole output is wrong.
    for (std::size_t i = 0; i < wrong.size() && (first > 0 || last < sizes[dim] - 1); ++i) {
      const int64_t place = wrong[i % 2 == 0 ? i / 2 : wrong.size() - 1 - i / 2] / strides[dim] % sizes[dim];
      first = std::min(first, place);
      last = std::max(last, place);
    }
    const bool all = first == 0 && last == sizes[dim] - 1;
    together = together || !all;
    ranges.push_back(all ? ":" : first == last ? std::to_string(first) : text("{}:{}", first, last + 1));
  }
  const std::string count =
      text("{} of {} elements {} {}", wrong.size(), numel(sizes), wrong.size() == 1 ? "is" : "are", how);
  return together && wrong.size() > 1 ? text("{}, all in [{}]", count, join(ranges, ", ")) : count;
}

}  // namespace crossref::harness
