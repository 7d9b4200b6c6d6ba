#include "opinfo/samples/distributions.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "opinfo/samples/draws.h"
#include "reference/creation.h"
#include "reference/random.h"

namespace crossref::inline opinfo::distribution {
namespace {

/// A kernel may make any draw from as few random bits as a float32 has.
constexpr double float32_slack = 0x1p-23;

double number_or(const Args& args, std::string_view name, double otherwise) {
  return args.has(name) ? args.number(name) : otherwise;
}

int64_t row_of(const Array& x) { return x.rank() == 0 ? 1 : x.sizes.back(); }

int64_t result_count(const Args& args) {
  return args.has("self") ? args.tensor("self").numel() : numel(args.integers("size"));
}

DType result_dtype(const Args& args) {
  return reference::created_dtype(args, args.has("self") ? args.tensor("self").dtype : DType::float32);
}

/// A bound on the spacing of a floating dtype at a number of this size. Kernels may flush what is subnormal.
double spacing_at(DType dtype, double size) {
  const DTypeFacts& type = facts(dtype);
  const int flushed = type.min_exponent - (dtype == DType::float16 ? type.precision - 1 : 0);
  return std::ldexp(size, 1 - type.precision) + std::ldexp(1.0, flushed);
}

/// Whether the draws spread over so many values that two calls are sure to differ.
bool spreads(const Args& args, double scale, double centre) {
  return result_count(args) >= 32 && scale > 16 * spacing_at(result_dtype(args), std::abs(centre) + scale);
}

std::string impossible(const Array& x, int64_t i, std::string_view want) {
  const int64_t element = is_complex(x.dtype) ? i / 2 : i;
  return text("element {} is {}, want {}", bracketed(coordinates(x.sizes, element)),
              is_whole(x.dtype) ? std::to_string(x.whole[i]) : text("{}", x.real[i]), want);
}

struct Continuous {
  std::function<double(double)> cumulative;
  double least = 0;  ///< No draw lies below this, nor above `most`.
  double most = 0;
  double operand = 0;  ///< The size of a number that is rounded on the way to each draw.
  double slack = float32_slack;
};

std::string continuous_misfit(const Array& x, const Continuous& law) {
  const double least_mass = std::ldexp(4.0, -std::min(facts(x.dtype).precision, 24));
  const double floor = spacing_at(x.dtype, 0);
  const double relative = spacing_at(x.dtype, 1) - floor;
  std::vector<DrawnValue> draws;
  draws.reserve(x.real.size());
  for (int64_t i = 0; i < std::ssize(x.real); ++i) {
    const double value = x.real[i];
    if (!(value >= law.least && value <= law.most))
      return impossible(x, i, text("a number in [{}, {}]", law.least, law.most));
    const double error = relative * std::abs(value) + relative * law.operand + floor;
    const double low = law.cumulative(value - error);
    const double high = law.cumulative(value + error);
    draws.push_back({value, low, high, std::max(high - low + 2 * law.slack, least_mass)});
  }
  return misfit(draws, law.slack, row_of(x));
}

std::string uniform_misfit(const Args& args, const std::vector<Array>& got) {
  const Array& x = got[0];
  const double from = number_or(args, "from", 0);
  const double to = number_or(args, "to", 1);
  const double size = std::max(std::abs(from), std::abs(to));
  // The upper bound is excluded, unless it rounds to the lower.
  const double most =
      std::max(std::nextafter(std::max(to, round_to(x.dtype, to)), -HUGE_VAL), round_to(x.dtype, from));
  const auto cumulative = [&](double value) {
    return value < from ? 0 : value >= to ? 1 : (value / 2 - from / 2) / (to / 2 - from / 2);
  };
  // Kernels turn a draw that rounds to the upper bound into the lower.
  const double moved = from < to ? std::min(spacing_at(x.dtype, size) / 2 / (to / 2 - from / 2), 1.0) : 1;
  return continuous_misfit(x, {.cumulative = cumulative,
                               .least = std::min(from, round_to(x.dtype, from)),
                               .most = most,
                               .operand = size,
                               .slack = moved + float32_slack});
}

std::string normal_misfit(const Args& args, const std::vector<Array>& got) {
  const Array& x = got[0];
  const double mean = number_or(args, "mean", 0);
  if (is_complex(x.dtype) && mean != 0) throw Uncovered("PyTorch does not say which parts the mean moves");
  const double deviation = number_or(args, "std", 1) / (is_complex(x.dtype) ? std::numbers::sqrt2 : 1);
  const double reach = 10 * deviation + spacing_at(x.dtype, std::abs(mean));
  const auto cumulative = [&](double value) {
    return std::erfc((mean - value) / deviation / std::numbers::sqrt2) / 2;
  };
  return continuous_misfit(
      x, {.cumulative = cumulative, .least = mean - reach, .most = mean + reach, .operand = std::abs(mean)});
}

std::string exponential_misfit(const Args& args, const std::vector<Array>& got) {
  const double rate = args.number("lambd");
  const auto cumulative = [&](double value) { return -std::expm1(-rate * std::max(value, 0.0)); };
  return continuous_misfit(got[0],
                           {.cumulative = cumulative, .most = 50 / rate + spacing_at(got[0].dtype, 0)});
}

/// Element `i`, if it is a whole number from `low` up to but not including `high`.
std::optional<int64_t> whole_within(const Array& x, int64_t i, int64_t low, int64_t high) {
  if (!is_whole(x.dtype) && !(std::abs(x.real[i]) < 0x1p63 && x.real[i] == std::trunc(x.real[i])))
    return std::nullopt;
  const int64_t value = is_whole(x.dtype) ? x.whole[i] : static_cast<int64_t>(x.real[i]);
  return value >= low && value < high ? std::optional(value) : std::nullopt;
}

uint64_t gap(int64_t low, int64_t high) { return static_cast<uint64_t>(high) - static_cast<uint64_t>(low); }

std::string integers_misfit(const Args& args, const std::vector<Array>& got) {
  const Array& x = got[0];
  const int64_t low = args.integer("low");
  const int64_t high = args.integer("high");
  const int64_t count = x.numel();
  const double mass = 1 / static_cast<double>(gap(low, high));
  std::vector<DrawnValue> draws;
  int64_t odd = 0;
  for (int64_t i = 0; i < count; ++i) {
    const std::optional<int64_t> value = whole_within(x, i, low, high);
    if (!value) return impossible(x, i, text("a whole number in [{}, {})", low, high));
    const auto rank = static_cast<double>(gap(low, *value));
    draws.push_back(discrete_draw(i, rank, rank * mass, mass));
    draws.back().mass = std::max(mass, float32_slack);
    odd += static_cast<int64_t>(gap(low, *value) % 2);
  }
  // A kernel that scales a random floating number up to the range leaves the low bits zero.
  const double odd_share = static_cast<double>(gap(low, high) >> 1) * mass;
  if (too_many(odd, count, odd_share + float32_slack) || too_few(odd, count, odd_share - float32_slack))
    return text("{} of {} draws are an odd distance from low, want about {:.0f}", odd, count,
                odd_share * count);
  return misfit(draws, float32_slack, row_of(x));
}

std::string permutation_misfit(const Args& /*args*/, const std::vector<Array>& got) {
  const Array& x = got[0];
  const int64_t count = x.numel();
  std::vector<bool> seen(count);
  int64_t fixed = 0;
  int64_t descents = 0;
  for (int64_t i = 0; i < count; ++i) {
    const std::optional<int64_t> value = whole_within(x, i, 0, count);
    if (!value || seen[*value]) return impossible(x, i, text("a whole number below {} that is new", count));
    seen[*value] = true;
    fixed += *value == i ? 1 : 0;
    descents += i > 0 && x.at(i) < x.at(i - 1) ? 1 : 0;
  }
  // The probability that this many numbers stay in place is below 1 / fixed!.
  if (std::lgamma(fixed + 1) > surprise_limit) return text("{} of {} numbers stay in place", fixed, count);
  // The counts below are not binomial, but each is a sum of independent trials, so the Chernoff bound still
  // holds.
  const auto is_off = [](int64_t found, int64_t trials, double share) {
    return too_many(found, trials, share) || too_few(found, trials, share);
  };
  if (count > 1 && is_off(descents, count - 1, 0.5))
    return text("{} of {} numbers are below the one before, want about half", descents, count);
  for (int64_t part = count / 2; part > 0; part /= 2) {
    int64_t early = 0;
    int64_t late = 0;
    for (int64_t i = 0; i < part; ++i) {
      early += x.at(i) < part ? 1 : 0;
      late += x.at(count - 1 - i) >= count - part ? 1 : 0;
    }
    const double share = static_cast<double>(part) / count;
    if (is_off(early, part, share) || is_off(late, part, share)) {
      return text("{} of the first and {} of the last {} numbers stay among those, want about {:.0f}", early,
                  late, part, share * part);
    }
  }
  return "";
}

std::string coins_misfit(const Array& x, const std::vector<double>& chances) {
  std::vector<DrawnValue> draws;
  for (int64_t i = 0; i < std::ssize(chances); ++i) {
    const double value = x.at(i);
    const double mass = value == 1 ? chances[i] : value == 0 ? 1 - chances[i] : 0;
    if (mass == 0)
      return impossible(x, i, text("a draw that is 1 with probability {}, and else 0", chances[i]));
    draws.push_back(discrete_draw(i, value, value == 1 ? 1 - mass : 0, mass));
    draws.back().mass = std::max(mass, float32_slack);
  }
  return misfit(draws, float32_slack, row_of(x));
}

bool coins_vary(const std::vector<double>& chances) {
  double surprise = 0;
  for (const double p : chances) surprise -= std::log(p * p + (1 - p) * (1 - p));
  return surprise > surprise_limit;
}

std::vector<double> keep_chances(const Args& args) {
  std::vector<double> chances(args.tensor("input").numel(), reference::keep_probability(args));
  return chances;
}

/// Each row of `self` divided by its largest weight, so that its sum cannot overflow.
std::vector<std::vector<double>> weight_rows(const Args& args) {
  const Array& weights = args.tensor("self");
  std::vector<std::vector<double>> rows;
  for (auto first = weights.real.begin(); first != weights.real.end(); first += row_of(weights)) {
    std::vector<double>& row = rows.emplace_back(first, first + row_of(weights));
    const double largest = std::ranges::max(row);
    for (double& weight : row) weight /= largest;
  }
  return rows;
}

std::string multinomial_misfit(const Args& args, const std::vector<Array>& got) {
  const Array& x = got[0];
  const bool replaces = args.flag("replacement");
  const int64_t width = row_of(args.tensor("self"));
  std::vector<DrawnValue> draws;
  std::vector<double> sums(width);
  int64_t i = 0;
  for (std::vector<double>& weights : weight_rows(args)) {
    for (int64_t sample = 0; sample < row_of(x); ++sample, ++i) {
      if (sample == 0 || !replaces) std::partial_sum(weights.begin(), weights.end(), sums.begin());
      const std::optional<int64_t> index = whole_within(x, i, 0, width);
      if (!index || weights[*index] == 0)
        return impossible(x, i,
                          replaces ? "a category of positive weight" : "a new category of positive weight");
      const double mass = weights[*index] / sums.back();
      draws.push_back(discrete_draw(i, x.at(i), sums[*index] / sums.back() - mass, mass));
      draws.back().mass = std::max(mass, float32_slack);
      if (!replaces) weights[*index] = 0;
    }
  }
  // Kernels sum the weights in float32.
  return misfit(draws, float32_slack * (4 + std::sqrt(width)), row_of(x));
}

bool multinomial_varies(const Args& args) {
  double surprise = 0;
  for (const std::vector<double>& row : weight_rows(args))
    surprise += std::log(std::reduce(row.begin(), row.end()));
  return surprise * (args.flag("replacement") ? args.integer("num_samples") : 1) > surprise_limit;
}

}  // namespace

Randomness uniform() {
  return {uniform_misfit, [](const Args& args) {
            const double from = number_or(args, "from", 0);
            return spreads(args, number_or(args, "to", 1) - from, from);
          }};
}

Randomness normal() {
  return {normal_misfit, [](const Args& args) {
            return spreads(args, number_or(args, "std", 1), number_or(args, "mean", 0));
          }};
}

Randomness exponential() {
  return {exponential_misfit, [](const Args& args) { return spreads(args, 1 / args.number("lambd"), 0); }};
}

Randomness integers() {
  return {integers_misfit, [](const Args& args) {
            const auto choices = static_cast<double>(gap(args.integer("low"), args.integer("high")));
            return result_count(args) * std::log(std::min(choices, 1 / float32_slack)) > surprise_limit;
          }};
}

Randomness permutation() {
  return {permutation_misfit,
          [](const Args& args) { return std::lgamma(args.number("n") + 1) > surprise_limit; }};
}

Randomness bernoulli() {
  return {[](const Args& args, const std::vector<Array>& got) {
            return coins_misfit(got[0], reference::bernoulli_probabilities(args));
          },
          [](const Args& args) { return coins_vary(reference::bernoulli_probabilities(args)); }};
}

Randomness multinomial() { return {multinomial_misfit, multinomial_varies}; }

Randomness dropout_mask() {
  return {[](const Args& args, const std::vector<Array>& got) {
            if (got.size() < 2) throw Uncovered("the op gives no mask");
            return coins_misfit(got[1], keep_chances(args));
          },
          [](const Args& args) { return coins_vary(keep_chances(args)); }};
}

Choice dropped_by_mask() {
  return {.reason = "the kernel draws the mask",
          .settle = [](const Args& args, const std::vector<Array>& got, Outputs& want) {
            const Array& x = args.tensor("input");
            for (int64_t i = 0; i < std::ssize(x.real); ++i) {
              if (got.size() > 1 ? got[1].whole[i] != 0 : got[0].real[i] != 0) continue;
              want[0].value.real[i] = 0;
              // Kernels multiply by the mask.
              if (!std::isfinite(x.real[i])) want[0].allow(i, Leeway::nonfinite);
            }
          }};
}

}  // namespace crossref::inline opinfo::distribution
