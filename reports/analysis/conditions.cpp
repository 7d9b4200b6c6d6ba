// A condition is a conjunction of traits, chosen by minimum description length. The description of the marked
// cases consists of the traits' costs, the choice of the marked cases among those that meet the condition,
// and the choice among those that do not. A trait that fits a few cases by chance therefore costs more than
// it saves.
#include "reports/analysis/conditions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/text.h"

namespace crossref::inline reports {
namespace {

constexpr std::size_t most_traits = 3;
constexpr std::size_t most_parts = 4;
/// How many conjunctions the beam search keeps at each length.
constexpr std::size_t beam_width = 12;
/// A condition explains its cases if this share of those that meet it are marked.
constexpr double convincing = 0.75;

/// A set of rows, by their positions.
class Subset {
 public:
  explicit Subset(std::size_t rows) : words_((rows + 63) / 64) {}

  void add(std::size_t row) { words_[row / 64] |= uint64_t{1} << (row % 64); }
  [[nodiscard]] bool has(std::size_t row) const { return (words_[row / 64] >> (row % 64) & 1) != 0; }

  [[nodiscard]] int64_t count() const { return count_shared(*this); }
  [[nodiscard]] int64_t count_shared(const Subset& other) const {
    int64_t all = 0;
    for (std::size_t i = 0; i < words_.size(); ++i) all += std::popcount(words_[i] & other.words_[i]);
    return all;
  }

  [[nodiscard]] Subset where(const Subset& other, bool is_in = true) const {
    Subset result = *this;
    for (std::size_t i = 0; i < words_.size(); ++i)
      result.words_[i] &= is_in ? other.words_[i] : ~other.words_[i];
    return result;
  }

  bool operator==(const Subset&) const = default;

 private:
  std::vector<uint64_t> words_;
};

/// The logarithm of the number of ways to choose `some` of `all`.
double choice(int64_t all, int64_t some) {
  const auto log_factorial = [](int64_t n) { return std::lgamma(static_cast<double>(n + 1)); };
  return log_factorial(all) - log_factorial(some) - log_factorial(all - some);
}

/// A sample that mixes many variations is unusual in many ways at once, so some trait will single it out by
/// chance.
bool is_one_mixed_sample(const Rows& rows) {
  return std::ranges::all_of(rows, [&](const Result* row) {
    return row->sample == rows[0]->sample && row->tags && is_mixed(*row->tags);
  });
}

struct Rule {
  std::vector<std::size_t> traits;
  Subset marked;  ///< The cases that meet it.
  Subset others;
  double cost = 0;
  double length = 0;  ///< Of the whole description.

  [[nodiscard]] double share() const {
    return static_cast<double>(marked.count()) / static_cast<double>(marked.count() + others.count());
  }
};

class Search {
 public:
  Search(const Rows& marked, const Rows& others)
      : marked_(marked), traits_(candidate_traits(marked, others)), whole_(rule_of({}, marked, others)) {
    meeting_.reserve(traits_.size());
    for (const Trait& trait : traits_) meeting_.push_back(rule_of(trait, marked, others));
    std::set<std::string_view> samples;
    for (const Result* row : marked) samples.insert(row->sample);
    weight_ = static_cast<double>(samples.size()) / static_cast<double>(marked.size());
  }

  [[nodiscard]] std::vector<Explained> parts() const {
    const Rule single = best(whole_.marked, /*covers_all=*/true);
    if (single.share() >= 0.9) return {explained(single)};
    std::vector<Explained> found;
    Subset left = whole_.marked;
    double length = 0;
    while (left.count() > 0) {
      Rule rule = best(left, /*covers_all=*/found.size() + 1 == most_parts);
      if (rule.share() < convincing) rule = best(left, /*covers_all=*/true);
      length += rule.cost + part_cost +
                weight_ * choice(rule.marked.count() + rule.others.count(), rule.marked.count());
      left = left.where(rule.marked, false);
      add_part(explained(rule), found);
    }
    // A split must save a lot, or one fault that strikes at random would be reported as several.
    return length < 0.6 * single.length ? found : std::vector{explained(single)};
  }

 private:
  static constexpr double part_cost = 1;

  /// Parts that the same option would exclude are merged into one, such as transposed and channels-last
  /// inputs.
  static void add_part(Explained part, std::vector<Explained>& parts) {
    const auto twin = std::ranges::find(parts, part.condition.exclusion,
                                        [](const Explained& each) { return each.condition.exclusion; });
    if (twin == parts.end() || part.condition.exclusion == Exclusion::none)
      return parts.push_back(std::move(part));
    twin->cases.insert(twin->cases.end(), part.cases.begin(), part.cases.end());
    twin->condition.words += ", or " + part.condition.words;
    twin->condition.others += part.condition.others;
  }

  /// An empty trait holds for every case.
  static Rule rule_of(const Trait& trait, const Rows& marked, const Rows& others) {
    const auto meeting = [&](const Rows& rows) {
      Subset subset(rows.size());
      for (std::size_t i = 0; i < rows.size(); ++i) {
        if (!trait.holds || trait.holds(*rows[i])) subset.add(i);
      }
      return subset;
    };
    return {.marked = meeting(marked), .others = meeting(others)};
  }

  [[nodiscard]] Rule best(const Subset& marked, bool covers_all) const {
    const int64_t all_marked = marked.count();
    const int64_t all_others = whole_.others.count();
    Rule winner{.marked = marked, .others = whole_.others};
    winner.length = weight_ * choice(all_marked + all_others, all_marked);
    std::vector<Rule> beam = {winner};
    for (std::size_t depth = 0; depth < most_traits; ++depth) {
      std::vector<Rule> longer;
      for (const Rule& rule : beam) {
        const int64_t others_before = rule.others.count();
        for (std::size_t i = 0; i < traits_.size(); ++i) {
          const int64_t own = rule.marked.count_shared(meeting_[i].marked);
          const int64_t others = rule.others.count_shared(meeting_[i].others);
          if ((covers_all && own < all_marked) || others == others_before ||
              own * all_others <= others * all_marked)
            continue;
          // Each further trait is one more guess.
          const double cost = rule.cost + traits_[i].cost + static_cast<double>(depth);
          const double length =
              cost + weight_ * (choice(own + others, own) +
                                choice(all_marked - own + all_others - others, all_marked - own));
          if (longer.size() == beam_width && length >= longer.back().length) continue;
          Rule next{rule.traits, rule.marked.where(meeting_[i].marked), rule.others.where(meeting_[i].others),
                    cost, length};
          next.traits.push_back(i);
          keep(std::move(next), longer);
        }
      }
      if (!longer.empty() && longer[0].length < winner.length) winner = longer[0];
      beam = std::move(longer);
    }
    return winner;
  }

  /// The beam is sorted, and has one rule for each set of cases.
  static void keep(Rule rule, std::vector<Rule>& beam) {
    const auto twin = std::ranges::find_if(
        beam, [&](const Rule& other) { return other.marked == rule.marked && other.others == rule.others; });
    if (twin != beam.end() && twin->length <= rule.length) return;
    if (twin != beam.end()) beam.erase(twin);
    const auto place = std::ranges::upper_bound(beam, rule.length, {}, &Rule::length);
    beam.insert(place, std::move(rule));
    if (beam.size() > beam_width) beam.pop_back();
  }

  [[nodiscard]] Explained explained(const Rule& rule) const {
    Explained part{.condition = {.others = rule.others.count()}};
    for (std::size_t i = 0; i < marked_.size(); ++i) {
      if (rule.marked.has(i)) part.cases.push_back(marked_[i]);
    }
    // It would mislead to name a condition that most cases meet, and under which most pass.
    const bool is_too_wide = rule.share() < 0.5 && 2 * rule.others.count() > whole_.others.count();
    if (is_too_wide || is_one_mixed_sample(part.cases))
      return {part.cases, {.others = whole_.others.count()}};
    std::vector<std::string> words;
    for (const std::size_t i : rule.traits) {
      words.push_back(traits_[i].words);
      // A kernel that is wrong on only some cases of a dtype still supports that dtype.
      const bool excludes =
          traits_[i].exclusion != Exclusion::dtypes || (rule.traits.size() == 1 && rule.share() >= 0.5);
      if (excludes && part.condition.exclusion == Exclusion::none)
        part.condition.exclusion = traits_[i].exclusion;
    }
    part.condition.words = join(words, " and ");
    return part;
  }

  const Rows& marked_;
  std::vector<Trait> traits_;
  Rule whole_;
  std::vector<Rule> meeting_;  ///< For each trait.
  double weight_ = 1;  ///< Of one case as evidence. A sample that is marked in three dtypes counts once.
};

}  // namespace

std::vector<Explained> explain(const Rows& marked, const Rows& others) {
  const auto has_tags = [](const Result* row) { return row->tags.has_value(); };
  if (marked.empty()) return {};
  if (others.empty() || !std::ranges::all_of(marked, has_tags) || !std::ranges::all_of(others, has_tags))
    return {{marked, {.others = std::ssize(others)}}};
  return Search(marked, others).parts();
}

}  // namespace crossref::inline reports
