#include "opinfo/samples/draws.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <unordered_map>

#include "base/random.h"
#include "base/shape.h"
#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

/// The multiples of 1/16, and powers of two far into each tail.
std::vector<double> quantiles() {
  std::vector<double> all;
  for (int power = 20; power > 4; --power) all.push_back(std::ldexp(1.0, -power));
  for (int part = 1; part < 16; ++part) all.push_back(part / 16.0);
  for (int power = 5; power <= 20; ++power) all.push_back(1 - std::ldexp(1.0, -power));
  return all;
}

std::string uneven(std::span<const DrawnValue> draws, double slack, std::string_view which) {
  static const std::vector<double> marks = quantiles();
  // For each quantile, the number of draws for which it is the first that is certainly above them, and the
  // first that may be.
  std::vector<int64_t> surely(marks.size() + 1);
  std::vector<int64_t> maybe(marks.size() + 1);
  for (const DrawnValue& draw : draws) {
    ++surely[std::ranges::upper_bound(marks, draw.high) - marks.begin()];
    ++maybe[std::ranges::lower_bound(marks, draw.low) - marks.begin()];
  }
  const int64_t count = std::ssize(draws);
  int64_t least = 0;
  int64_t most = 0;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    least += surely[i];
    most += maybe[i];
    const bool many = too_many(least, count, marks[i] + slack);
    if (!many && !too_few(most, count, marks[i] - slack)) continue;
    return text("{} of {} {} draws lie below the {:.7g} quantile, want about {:.0f}", many ? least : most,
                which, count, marks[i], marks[i] * count);
  }
  return "";
}

/// Independent draws lie on the same side of their medians as often as fair coins agree.
std::string correlated(const std::vector<DrawnValue>& draws, double slack, int64_t lag) {
  const int64_t pairs = std::ssize(draws) - lag;
  if (lag < 1 || pairs < 1) return "";
  const auto side = [&](const DrawnValue& draw) {
    return draw.high < 0.5 - slack ? -1 : draw.low > 0.5 + slack ? 1 : 0;
  };
  int64_t same = 0;
  int64_t opposite = 0;
  for (int64_t i = 0; i < pairs; ++i) {
    const int product = side(draws[i]) * side(draws[i + lag]);
    same += product > 0 ? 1 : 0;
    opposite += product < 0 ? 1 : 0;
  }
  if (!too_many(std::max(same, opposite), pairs, 0.5 + slack)) return "";
  return text("draws {} apart are not independent: {} of {} pairs lie on {} of the median", lag,
              std::max(same, opposite), pairs, same > opposite ? "the same side" : "opposite sides");
}

/// Looks for a run of draws that is too unlikely to occur twice, as when threads or blocks share a seed.
std::string repeated(const std::vector<DrawnValue>& draws, int64_t length) {
  const int64_t count = std::ssize(draws);
  if (count <= length) return "";
  // Rolling hashes of every run.
  constexpr uint64_t base = 0x9e3779b97f4a7c15;
  const auto bits = [&](int64_t i) { return scramble(std::bit_cast<uint64_t>(draws[i].value)); };
  std::vector<uint64_t> hashes(count - length + 1);
  uint64_t hash = 0;
  uint64_t leaving = 1;
  for (int64_t i = 0; i < length; ++i) leaving *= base;
  for (int64_t i = 0; i < count; ++i) {
    hash = hash * base + bits(i) - (i >= length ? leaving * bits(i - length) : 0);
    if (i + 1 >= length) hashes[i + 1 - length] = hash;
  }
  // Some runs, counted from the end, are each compared with all earlier ones.
  constexpr int64_t most_runs = 256;
  const int64_t step = std::max(length, count / most_runs);
  const int64_t runs = count / step + 1;
  const double limit = std::exp(-surprise_limit) / count / runs;
  std::unordered_map<uint64_t, int64_t> unlikely;
  for (int64_t start = count - length; start > 0; start -= step) {
    double mass = 1;
    for (int64_t i = start; i < start + length; ++i) mass *= draws[i].mass;
    if (mass < limit) unlikely.try_emplace(hashes[start], start);
  }
  for (int64_t start = 0; !unlikely.empty() && start < std::ssize(hashes); ++start) {
    const auto found = unlikely.find(hashes[start]);
    if (found == unlikely.end() || found->second <= start) continue;
    const auto run = [&](int64_t first) { return std::span(draws).subspan(first, length); };
    if (std::ranges::equal(run(start), run(found->second), {}, &DrawnValue::value, &DrawnValue::value))
      return text("the {} draws from number {} on repeat those from number {} on", length, found->second,
                  start);
  }
  return "";
}

}  // namespace

DrawnValue discrete_draw(int64_t index, double value, double below, double mass) {
  // A uniform choice within the value's step of the CDF makes a discrete draw uniform in [0, 1].
  static const Random within(0, "place");
  const double place = below + mass * within.uniform(index);
  return {.value = value, .low = place, .high = place, .mass = mass};
}

bool too_many(int64_t count, int64_t trials, double probability) {
  if (count == 0 || count <= probability * trials) return false;
  const double share = static_cast<double>(count) / trials;
  const double rest = count < trials ? (1 - share) * std::log((1 - share) / (1 - probability)) : 0;
  return trials * (share * std::log(share / probability) + rest) > surprise_limit;
}

bool too_few(int64_t count, int64_t trials, double probability) {
  return too_many(trials - count, trials, 1 - probability);
}

std::string misfit(const std::vector<DrawnValue>& draws, double slack, int64_t row) {
  const int64_t count = std::ssize(draws);
  std::string why = uneven(draws, slack, "all");
  // A kernel's tail often has code of its own.
  for (const int64_t last : {8, 64, 1024}) {
    if (why.empty() && last < count) why = uneven(std::span(draws).last(last), slack, "the last");
  }
  for (const int64_t lag : Shape{1, 2, 4, 8, 16, 32, row, count / 2}) {
    if (why.empty()) why = correlated(draws, slack, lag);
  }
  for (const int64_t length : {3, 16, 128}) {
    if (why.empty()) why = repeated(draws, length);
  }
  return why;
}

}  // namespace crossref::inline opinfo
