#include "harness/checks/order.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <set>

#include "base/random.h"
#include "harness/checks/accuracy.h"
#include "harness/checks/sensitivity.h"

namespace crossref::harness {
namespace {

/// A number that sorts as the key does, and that a tolerance can be added to.
double finite_key(double key) { return std::isnan(key) ? 2e300 : std::clamp(key, -1e300, 1e300); }

/// Stably sorts the indices in `places` by their elements in `values`.
void sort_by(const Array& values, Shape& places) {
  std::ranges::stable_sort(places, {}, [&](int64_t i) { return finite_key(values.at(i)); });
}

void move_element(const Output& source, int64_t from, int64_t to, Output& target) {
  if (is_whole(source.value.dtype)) {
    target.value.whole[to] = source.value.whole[from];
  } else {
    target.value.real[to] = source.value.real[from];
  }
  if (!source.leeway.empty()) target.allow(to, source.leeway[from]);
}

Shape places_from(int64_t first, int64_t count) {
  Shape places(count);
  std::iota(places.begin(), places.end(), first);
  return places;
}

/// Each draw tries another way to break ties. Draws below `first_draws` are systematic, those below
/// `first_turn` are random, and the rest rotate the tied keys.
constexpr int first_draws = 4;
constexpr int first_turn = 24;
constexpr int all_draws = 32;

/// One call of a sorting or selecting op in the reference, and what is known of the kernel's choice there.
struct Call {
  Ranking own;
  std::vector<double> noise;     ///< The noise of each key. Empty until it is measured.
  const Shape* shown = nullptr;  ///< The kernel's indices, if it returns them as one of its outputs.

  [[nodiscard]] bool fits(const Ranking& other) const {
    return other.keys.size() == own.keys.size() && other.indices.size() == own.indices.size();
  }

  /// How far a kernel's key may be from this one.
  [[nodiscard]] double tolerance(const Ranking& ranking, int64_t at) const {
    constexpr double flushed = 1e-37;
    if (ranking.is_whole) return 0.25;
    return 1e-13 * std::abs(finite_key(ranking.keys[at])) + flushed + (noise.empty() ? 0 : noise[at]);
  }

  [[nodiscard]] bool tie(const Ranking& ranking, int64_t a, int64_t b) const {
    return std::abs(finite_key(ranking.keys[a]) - finite_key(ranking.keys[b])) <=
           tolerance(ranking, a) + tolerance(ranking, b);
  }

  /// The positions in `keys` that these indices select in a lane, or nullopt if an index is out of range.
  static std::optional<Shape> keys_named(const Ranking& ranking, const Shape& indices, int64_t lane) {
    Shape keys;
    for (int64_t place = 0; place < ranking.taken; ++place) {
      const int64_t index = indices[ranking.index_at(lane, place)];
      if (index < 0 || index >= ranking.length) return std::nullopt;
      keys.push_back(ranking.key_at(lane, index));
    }
    return keys;
  }

  [[nodiscard]] bool is_valid(const Ranking& ranking, int64_t lane) const {
    std::optional<Shape> theirs = keys_named(ranking, *shown, lane);
    std::optional<Shape> right = keys_named(ranking, ranking.indices, lane);
    if (!theirs || !right) return false;
    if (theirs == right) return true;
    const auto key = [&](int64_t at) { return finite_key(ranking.keys[at]); };
    const auto is_unstable = [&](int64_t a, int64_t b) { return key(a) == key(b) && a > b; };
    if (ranking.is_stable && std::ranges::adjacent_find(*theirs, is_unstable) != theirs->end()) return false;
    if (!ranking.is_sorted) {
      std::ranges::sort(*theirs, {}, key);
      std::ranges::sort(*right, {}, key);
    }
    if (!std::ranges::equal(*theirs, *right, [&](int64_t a, int64_t b) { return tie(ranking, a, b); }))
      return false;
    std::ranges::sort(*theirs);
    return std::ranges::adjacent_find(*theirs) == theirs->end();
  }

  /// Adopts the kernel's indices in each lane where they are valid. Returns whether they are valid in all
  /// lanes.
  bool follow(Ranking& ranking) const {
    bool all = true;
    for (int64_t lane = 0; lane < ranking.lanes(); ++lane) {
      if (!is_valid(ranking, lane)) {
        all = false;
        continue;
      }
      for (int64_t place = 0; place < ranking.taken; ++place)
        ranking.indices[ranking.index_at(lane, place)] = (*shown)[ranking.index_at(lane, place)];
    }
    return all;
  }

  /// Rotates each run of keys that tie, so that a few turns bring each of them to each rank.
  [[nodiscard]] Shape turned(const Ranking& ranking, Shape sorted, int turn) const {
    for (auto begin = sorted.begin(); begin != sorted.end();) {
      const auto end =
          std::find_if(begin + 1, sorted.end(), [&](int64_t at) { return !tie(ranking, *begin, at); });
      std::rotate(begin, begin + turn % (end - begin), end);
      begin = end;
    }
    return sorted;
  }

  /// Replaces the indices with another valid choice. Each odd draw is the opposite of the one before. Draws 0
  /// and 1 move the chosen keys past all keys that tie with them, draws 2 and 3 past their neighbours, and
  /// later draws move keys at random. From `first_turn` on, tied keys are rotated.
  void shuffle(Ranking& ranking, int draw) const {
    const Random random(draw / 2, "order");
    const auto jitter = [&](int64_t at) { return (2 * random.uniform(at) - 1) * (draw % 2 == 0 ? 1 : -1); };
    const auto key = [&](int64_t at) { return finite_key(ranking.keys[at]); };
    std::vector<double> push(ranking.length);
    const auto moved = [&](int64_t at) {
      // Under a stable sort, equal keys move as one.
      const double share = ranking.is_stable ? jitter(std::bit_cast<int64_t>(key(at) + 0.0))
                           : draw < first_draws
                               ? push[at / ranking.inner % ranking.length] * (draw % 2 == 0 ? 1 : -1)
                               : jitter(at);
      return key(at) + share * tolerance(ranking, at);
    };
    for (int64_t lane = 0; lane < ranking.lanes(); ++lane) {
      Shape chosen = keys_named(ranking, ranking.indices, lane).value();
      std::ranges::fill(push, -1);
      for (int64_t place = 0; place < ranking.taken; ++place)
        push[ranking.indices[ranking.index_at(lane, place)]] = draw < 2 || place % 2 == 0 ? 1 : -1;
      const auto [least, greatest] = std::ranges::minmax(chosen, {}, key);
      Shape rivals;
      for (int64_t index = 0; index < ranking.length; ++index) {
        const int64_t at = ranking.key_at(lane, index);
        if ((key(at) >= key(least) && key(at) <= key(greatest)) || tie(ranking, at, least) ||
            tie(ranking, at, greatest))
          rivals.push_back(at);
      }
      Shape reordered = rivals;
      std::ranges::stable_sort(rivals, {}, key);
      if (draw >= first_turn && !ranking.is_stable) {
        reordered = turned(ranking, rivals, 1 + draw - first_turn);
      } else {
        std::ranges::stable_sort(reordered, {}, moved);
      }
      for (int64_t& at : chosen) {
        const auto rank = std::ranges::lower_bound(rivals, std::pair(key(at), at), {},
                                                   [&](int64_t each) { return std::pair(key(each), each); });
        at = reordered[rank - rivals.begin()];
      }
      if (!ranking.is_sorted) std::ranges::sort(chosen, {}, jitter);
      for (int64_t place = 0; place < ranking.taken; ++place)
        ranking.indices[ranking.index_at(lane, place)] = chosen[place] / ranking.inner % ranking.length;
    }
  }
};

/// Tracks how one output changes when the choices that the kernel does not reveal are varied.
class Alternatives {
 public:
  explicit Alternatives(const Array& base) : base_(base), changed_(base.numel()) {
    for (const double element : base.real) {
      if (std::isfinite(element)) rounding_ = std::max(rounding_, 1e-12 * std::abs(element));
    }
  }

  void add(const Array& other) {
    if (other.sizes != base_.sizes || is_complex(base_.dtype)) return;
    bool differs = false;
    for (int64_t i = 0; i < std::ssize(changed_); ++i) {
      // Ignore changes in the last bits, which come from the order of a sum.
      if (std::abs(finite_key(other.at(i)) - finite_key(base_.at(i))) > rounding_) {
        differs = changed_[i] = true;
        for (const double element : {base_.at(i), other.at(i)}) {
          if (std::isinf(element)) infinities_.insert(element);
        }
      }
    }
    if (differs) others_.push_back(other);
  }

  /// Whether the output changes, and either holds integers or is only permuted.
  [[nodiscard]] bool is_discrete() const {
    return !others_.empty() && (is_whole(base_.dtype) ||
                                changing(others_[0], 0, base_.numel()) == changing(base_, 0, base_.numel()));
  }

  /// Whether only part of some row has changed. The rest may be unchanged by chance, as sums of a few small
  /// integers can be.
  [[nodiscard]] bool is_partial() const {
    const int64_t width = base_.rank() > 0 && base_.sizes.back() > 1 ? base_.sizes.back() : base_.numel();
    for (auto row = changed_.begin(); row != changed_.end(); row += width) {
      if (std::find(row, row + width, !*row) != row + width) return true;
    }
    return false;
  }

  /// If the output has one element for each key, as a top-k mask does, marks all tied keys as changing when
  /// one of them does. A few draws cannot show every one of them changing.
  void spread_over_ties(const Call& call) {
    const Ranking& ranking = call.own;
    if (others_.empty() || ranking.is_stable || ranking.is_listing ||
        ranking.keys.size() != changed_.size() || facts(base_.dtype).category == Category::integer ||
        ranking.inner != 1 || base_.rank() == 0 || base_.sizes.back() != ranking.length)
      return;
    for (int64_t first = 0; first < base_.numel(); first += ranking.length) {
      Shape places = places_from(first, ranking.length);
      std::ranges::sort(places, {}, [&](int64_t i) { return finite_key(ranking.keys[i]); });
      for (auto begin = places.begin(); begin != places.end();) {
        const auto end =
            std::find_if(begin + 1, places.end(), [&](int64_t i) { return !call.tie(ranking, *begin, i); });
        if (std::any_of(begin, end, [&](int64_t i) -> bool { return changed_[i]; }))
          std::for_each(begin, end, [&](int64_t i) { changed_[i] = true; });
        begin = end;
      }
    }
  }

  /// Adapts `want` to the kernel's choice. Elements that only swap places must all be present within their
  /// group. Any other changing element need only be finite, or an infinity that some choice produces.
  void settle(const Array& got, Output& want) const {
    if (others_.empty()) return;
    const Output own = want;
    const int64_t count = base_.numel();
    const int64_t width = base_.rank() == 0 ? 1 : base_.sizes.back();
    const bool within_rows = std::ranges::all_of(
        places_from(0, count / width), [&](int64_t row) { return is_permuted(row * width, width); });
    const int64_t span = within_rows || !is_permuted(0, count) ? width : count;
    for (int64_t first = 0; first < count; first += span) {
      if (is_permuted(first, span)) {
        for (Shape& group : groups(first, span)) {
          Shape theirs = group;
          sort_by(base_, group);
          sort_by(got, theirs);
          for (std::size_t k = 0; k < group.size(); ++k) move_element(own, group[k], theirs[k], want);
        }
        continue;
      }
      for (int64_t i = first; i < first + span; ++i) {
        if (changed_[i] &&
            (std::isfinite(got.at(i)) || (std::isinf(got.at(i)) && infinities_.contains(got.at(i)))))
          want.allow(i, Leeway::any);
      }
    }
  }

 private:
  [[nodiscard]] std::vector<double> changing(const Array& array, int64_t first, int64_t count) const {
    std::vector<double> values;
    for (int64_t i = first; i < first + count; ++i) {
      if (changed_[i]) values.push_back(finite_key(array.at(i)));
    }
    std::ranges::sort(values);
    return values;
  }

  [[nodiscard]] bool is_permuted(int64_t first, int64_t count) const {
    const std::vector<double> own = changing(base_, first, count);
    return std::ranges::all_of(others_,
                               [&](const Array& other) { return changing(other, first, count) == own; });
  }

  /// Groups the changing positions, joining two whenever they have held the same value.
  [[nodiscard]] std::vector<Shape> groups(int64_t first, int64_t count) const {
    const std::vector<double> values = changing(base_, first, count);
    Shape parent = places_from(0, std::ssize(values));
    const auto root = [&](double value) {
      int64_t at = std::ranges::lower_bound(values, finite_key(value)) - values.begin();
      while (parent[at] != at) at = parent[at] = parent[parent[at]];
      return at;
    };
    for (const Array& other : others_) {
      for (int64_t i = first; i < first + count; ++i) {
        if (!changed_[i]) continue;
        const int64_t own = root(base_.at(i));
        parent[root(other.at(i))] = own;
      }
    }
    std::vector<Shape> found(values.size());
    for (int64_t i = first; i < first + count; ++i) {
      if (changed_[i]) found[root(base_.at(i))].push_back(i);
    }
    std::erase(found, Shape());
    return found;
  }

  const Array& base_;
  double rounding_ = 0;
  std::vector<bool> changed_;
  std::vector<Array> others_;
  std::set<double> infinities_;  ///< The infinities seen in elements that change.
};

class OrderSettler {
 public:
  OrderSettler(const Stepwise& reference, const Args& args, const std::vector<const Array*>& got)
      : reference_(reference), args_(args), got_(got) {
    own_ = reference.evaluate(
        args, {.steer = [&](std::size_t, Ranking& ranking) { calls_.push_back({.own = ranking}); }});
    if (!fits(own_)) throw Uncovered("the reference differs from call to call");
    const Composition composition = reference.composition();
    int shown = 0;
    for (std::size_t output = 0; output < own_.size(); ++output) {
      if (got[output] == nullptr || own_[output].value.whole.empty()) continue;
      const auto call = std::ranges::find_if(calls_.rbegin(), calls_.rend(), [&](const Call& each) {
        return each.shown == nullptr && !each.own.is_listing && each.own.indices == own_[output].value.whole;
      });
      if (call == calls_.rend()) continue;
      call->shown = &got[output]->whole;
      ++shown;
    }
    // A single `nonzero` must keep its documented order. Several of them sort elements into groups, which a
    // kernel may fill in any order with atomics.
    frees_listings_ = composition.listings > 1;
    has_hidden_ = shown < composition.choices || frees_listings_;
  }

  std::optional<Ordered> settle(const std::optional<Rounding>& rounding) {
    const auto agrees = [](const Call& call) {
      return call.shown == nullptr || *call.shown == call.own.indices;
    };
    if (!has_hidden_ && std::ranges::all_of(calls_, agrees))
      return Ordered{holding(own_choices()), own_, own_};
    const auto is_exactly_valid = [](const Call& call) {
      Ranking ranking = call.own;
      return call.shown == nullptr || call.follow(ranking);
    };
    if (has_hidden_ || !std::ranges::all_of(calls_, is_exactly_valid)) measure_noise(rounding);

    const auto choices = std::make_shared<std::vector<Shape>>();
    Ordered ordered{.reference = holding(choices)};
    ordered.base = reference_.evaluate(args_, {.steer = [&](std::size_t call, Ranking& ranking) {
                                         steer(call, ranking, std::nullopt);
                                         choices->push_back(ranking.indices);
                                       }});
    if (!fits(ordered.base)) return std::nullopt;
    ordered.want = ordered.base;
    if (has_hidden_) vary_hidden(ordered, rounding);
    return ordered;
  }

 private:
  [[nodiscard]] bool fits(const Outputs& outputs) const {
    return std::ranges::equal(outputs, got_, [](const Output& output, const Array* got) {
      return got == nullptr || got->sizes == output.value.sizes;
    });
  }

  /// The reference, forced to use these indices however noise changes its keys.
  [[nodiscard]] Stepwise holding(const std::shared_ptr<const std::vector<Shape>>& choices) const {
    return {.evaluate =
                [choices, evaluate = reference_.evaluate](const Args& args, StepOptions treatment) {
                  treatment.steer = [&, also = treatment.steer](std::size_t call, Ranking& ranking) {
                    const auto is_in_range = [&](int64_t index) { return index < ranking.length; };
                    if (call < choices->size() && (*choices)[call].size() == ranking.indices.size() &&
                        std::ranges::all_of((*choices)[call], is_in_range))
                      ranking.indices = (*choices)[call];
                    if (also) also(call, ranking);
                  };
                  return evaluate(args, treatment);
                },
            .composition = reference_.composition,
            .means_float64 = reference_.means_float64};
  }

  [[nodiscard]] std::shared_ptr<const std::vector<Shape>> own_choices() const {
    const auto choices = std::make_shared<std::vector<Shape>>();
    for (const Call& call : calls_) choices->push_back(call.own.indices);
    return choices;
  }

  void measure_noise(std::optional<Rounding> rounding) {
    constexpr int draws = 4;
    constexpr double margin = 3;
    if (std::ranges::all_of(calls_, [](const Call& call) { return call.own.is_whole; })) return;
    for (Call& call : calls_) call.noise.resize(call.own.keys.size());
    const auto note = [&](std::size_t number, const Ranking& ranking) {
      if (number >= calls_.size() || !calls_[number].fits(ranking)) return;
      Call& call = calls_[number];
      for (std::size_t i = 0; i < ranking.keys.size(); ++i) {
        const double change = std::abs(ranking.keys[i] - call.own.keys[i]);
        if (std::isfinite(change)) call.noise[i] = std::max(call.noise[i], margin * change);
      }
    };
    double step = 0;
    args_.for_each_tensor([&](const std::string&, const Array& input) {
      if (!is_whole(input.dtype)) step = std::max(step, 8 * accumulator_roundoff(input.dtype));
    });
    const Stepwise held = holding(own_choices());
    const Formula formula = [&](const Args& moved) { return held.evaluate(moved, {.steer = note}); };
    for (int draw = 0; draw < draws / 2; ++draw) evaluate_draw(formula, args_, {draw, step});
    for (int draw = 0; draw < draws && rounding; ++draw) {
      rounding->draw = draw;
      rounding->gain = draw == 0 ? 0 : 1;
      held.evaluate(args_, {.rounding = rounding, .steer = note});
    }
  }

  void steer(std::size_t number, Ranking& ranking, std::optional<int> draw) const {
    if (ranking.is_listing) {
      if (draw && frees_listings_) Call().shuffle(ranking, *draw);
    } else if (number < calls_.size() && calls_[number].fits(ranking)) {
      const Call& call = calls_[number];
      if (call.shown != nullptr) call.follow(ranking);
      if (call.shown == nullptr && draw) call.shuffle(ranking, *draw);
    }
  }

  /// The relative error of a running sum over a lane, as top-p sampling compares with its threshold.
  [[nodiscard]] double threshold_noise(const std::optional<Rounding>& rounding) const {
    int64_t length = 1;
    for (const Call& call : calls_) length = std::max(length, call.own.length);
    double noise = 0;
    args_.for_each_tensor([&](const std::string&, const Array& input) {
      if (!is_whole(input.dtype)) noise = std::max(noise, noise_scale(input.dtype, length).growth);
    });
    return 2 * (noise + (rounding ? unit_roundoff(rounding->dtype) : 0));
  }

  void vary_hidden(Ordered& ordered, const std::optional<Rounding>& rounding) const {
    const double slip = threshold_noise(rounding);
    std::vector<Alternatives> all;
    for (const Output& output : ordered.base) all.emplace_back(output.value);
    const auto add = [&](int draw) {
      const Outputs other = reference_.evaluate(
          args_, {.threshold_factor = draw % 2 == 0 ? 1 + slip : 1 - slip,
                  .steer = [&](std::size_t call, Ranking& ranking) { steer(call, ranking, draw); }});
      for (std::size_t i = 0; i < all.size() && other.size() == all.size(); ++i) all[i].add(other[i].value);
    };
    // A sum over the chosen elements reveals almost any change, but a count or a permutation needs more
    // draws.
    for (int draw = 0;
         draw < first_turn && (draw < first_draws || std::ranges::any_of(all, &Alternatives::is_discrete));
         ++draw)
      add(draw);
    for (int draw = first_turn; draw < all_draws && std::ranges::any_of(all, &Alternatives::is_partial);
         ++draw)
      add(draw);
    for (std::size_t i = 0; i < all.size(); ++i) {
      for (const Call& call : calls_) {
        if (call.shown == nullptr) all[i].spread_over_ties(call);
      }
      if (got_[i] != nullptr) all[i].settle(*got_[i], ordered.want[i]);
    }
  }

  const Stepwise& reference_;
  const Args& args_;
  const std::vector<const Array*>& got_;
  std::vector<Call> calls_;
  Outputs own_;
  bool frees_listings_ = false;
  bool has_hidden_ = false;  ///< Whether a choice matters whose indices the kernel does not return.
};

}  // namespace

std::optional<Ordered> settle_order(const Stepwise& reference, const Args& args,
                                    const std::optional<Rounding>& rounding,
                                    const std::vector<const Array*>& got) {
  try {
    return OrderSettler(reference, args, got).settle(rounding);
  } catch (const Uncovered&) {
    return std::nullopt;
  }
}

void settle_unordered(const std::vector<std::size_t>& outputs, const std::vector<Array>& got, Outputs& want) {
  if (outputs.empty()) return;
  const Outputs own = want;
  for (const std::size_t output : outputs) {
    const Array& value = own[output].value;
    if (own[output].absent || value.rank() == 0 || is_complex(value.dtype)) continue;
    // Integers can be matched exactly, so an integer output decides the order if there is one.
    const auto leader = std::ranges::find_if(outputs, [&](std::size_t other) {
      return own[other].value.sizes == value.sizes && is_whole(own[other].value.dtype);
    });
    const std::size_t key = leader == outputs.end() ? output : *leader;
    for (int64_t first = 0; first < value.numel(); first += value.sizes.back()) {
      Shape from = places_from(first, value.sizes.back());
      Shape to = from;
      for (const std::size_t by : {output, key}) {
        sort_by(own[by].value, from);
        sort_by(got[by], to);
      }
      for (std::size_t k = 0; k < from.size(); ++k) move_element(own[output], from[k], to[k], want[output]);
    }
  }
}

}  // namespace crossref::harness
