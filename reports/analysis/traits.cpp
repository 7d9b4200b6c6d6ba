#include "reports/analysis/traits.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "reports/analysis/phrases.h"

namespace crossref::inline reports {
namespace {

using TensorTest = std::function<bool(const TensorTags&)>;
/// Negative where it does not apply.
using Measure = std::function<int64_t(const Tags&)>;

constexpr std::array<std::string_view, layout_tag_names.size()> layout_words = {
    "is contiguous and aligned",
    "starts at an offset into its storage",
    "has unusual strides on dimensions of size 1",
    "has gaps between its rows",
    "reaches 2^31 elements or more into its storage",
    "is channels-last",
    "is transposed",
    "has gaps within its rows",
    "is expanded"};

/// Empty for the kinds that explain nothing.
constexpr std::array<std::string_view, values_tag_names.size()> values_words = {
    "",
    "is positive throughout",
    "is negative throughout",
    "has a large mean",
    "has small values",
    "has tiny values",
    "has huge values",
    "has values of many magnitudes",
    "has ties",
    "is all zeros",
    "is constant",
    "",
    ""};

const TensorTags* find_tensor(const Tags& tags, const std::string& name) {
  const auto found = std::ranges::find(tags.tensors, name, &TensorTags::name);
  return found == tags.tensors.end() ? nullptr : &*found;
}

/// The product of all sizes but the last few. It saturates, since a stored report may hold any numbers.
int64_t product(const Shape& sizes, std::size_t left_out) {
  double all = 1;
  for (std::size_t i = 0; i + left_out < sizes.size(); ++i)
    all = std::clamp(all * static_cast<double>(sizes[i]), 0.0, 0x1p60);
  return static_cast<int64_t>(all);
}

class Candidates {
 public:
  Candidates(const Rows& marked, const Rows& others) : marked_(marked), others_(others) {}

  std::vector<Trait> all() && {
    constexpr std::size_t most_tensors = 12;
    std::vector<std::pair<std::string, std::size_t>> ranks;
    for (const Result* row : marked_) {
      for (const TensorTags& tensor : row->tags.value().tensors) {
        const auto known = std::ranges::find(ranks, tensor.name, &decltype(ranks)::value_type::first);
        if (known != ranks.end()) {
          known->second = std::max(known->second, tensor.sizes.size());
        } else if (ranks.size() < most_tensors) {
          ranks.emplace_back(tensor.name, tensor.sizes.size());
        }
      }
    }
    dtypes();
    for (const auto& [name, rank] : ranks) {
      contents(name);
      sizes(name, rank);
    }
    if (ranks.size() > 1) contents("");
    arguments();
    add("the kernel has been called before with the same tensors", 1,
        [](const Tags& tags) { return tags.axis == Axis::state; });
    add(
        "a tensor is empty", 1, [](const Tags& tags) { return tags.size == SizeTag::empty; },
        Exclusion::nonempty);
    add("the input is invalid", 1, [](const Tags& tags) { return tags.axis == Axis::invalid; });
    return std::move(traits_);
  }

 private:
  void add(std::string words, double cost, std::function<bool(const Tags&)> test,
           Exclusion exclusion = Exclusion::none) {
    auto holds = [test = std::move(test)](const Result& row) { return test(row.tags.value()); };
    const bool is_layout = exclusion == Exclusion::contiguous || exclusion == Exclusion::aligned;
    if (std::ranges::any_of(marked_, [&](const Result* row) { return holds(*row); }) &&
        !(is_layout && is_usual_and_harmless(holds)))
      traits_.push_back({std::move(words), std::move(holds), cost, exclusion});
  }

  /// Whether the samples that vary something else often have this layout, and then are mostly not marked. A
  /// fault that only such samples can show would otherwise seem to need the layout.
  [[nodiscard]] bool is_usual_and_harmless(const std::function<bool(const Result&)>& has_layout) const {
    const auto is_usual = [](const Result* row) {
      return row->tags.value().axis != Axis::layout && !is_mixed(row->tags.value());
    };
    const auto has_it = [&](const Result* row) { return is_usual(row) && has_layout(*row); };
    const auto harmless = std::ranges::count_if(others_, has_it);
    return 4 * harmless > std::ranges::count_if(others_, is_usual) &&
           harmless > std::ranges::count_if(marked_, has_it);
  }

  void dtypes() {
    std::set<std::string> all;
    for (const Result* row : marked_) all.insert(row->dtype);
    std::set<std::set<std::string>> choices = {all};
    for (const std::string& dtype : all) choices.insert({dtype});
    for (const std::set<std::string>& some : choices) {
      traits_.push_back({"the dtype is " + alternatives({some.begin(), some.end()}),
                         [some](const Result& row) { return some.contains(row.dtype); }, 1,
                         Exclusion::dtypes});
    }
  }

  /// If the name is empty, the traits are about any of the tensors.
  void contents(const std::string& name) {
    const auto add_test = [&](std::string_view words, double cost, const TensorTest& test,
                              Exclusion exclusion = Exclusion::none) {
      const auto has_it = [name, test](const TensorTags& tensor) {
        return (name.empty() || tensor.name == name) && test(tensor);
      };
      add(
          name.empty() ? text("an input {}", words) : text("`{}` {}", name, words),
          name.empty() ? cost + 0.1 : cost,
          [has_it](const Tags& tags) { return std::ranges::any_of(tags.tensors, has_it); }, exclusion);
    };
    add_test("is not contiguous", 0.5, std::not_fn(&TensorTags::is_contiguous), Exclusion::contiguous);
    add_test(
        "is not contiguous or not aligned", 1.5,
        [](const TensorTags& tensor) { return tensor.layout != LayoutTag::contiguous; }, Exclusion::aligned);
    for (std::size_t i = 1; i < layout_words.size(); ++i) {
      const auto layout = static_cast<LayoutTag>(i);
      add_test(
          layout_words[i], 1.5, [layout](const TensorTags& tensor) { return tensor.layout == layout; },
          layout == LayoutTag::far                ? Exclusion::none
          : layout <= LayoutTag::odd_unit_strides ? Exclusion::aligned
                                                  : Exclusion::contiguous);
    }
    add_test("holds NaN or an infinity", 1, std::not_fn(&TensorTags::is_finite), Exclusion::finite);
    add_test("holds NaN", 1.5, &TensorTags::nan, Exclusion::finite);
    add_test("holds +inf", 1.5, &TensorTags::inf, Exclusion::finite);
    add_test("holds -inf", 1.5, &TensorTags::minus_inf, Exclusion::finite);
    const auto is_among = [](std::set<ValuesTag> kinds) {
      return [kinds = std::move(kinds)](const TensorTags& tensor) { return kinds.contains(tensor.values); };
    };
    using enum ValuesTag;
    add_test("has large values", 2, is_among({large_mean, huge, wide}));
    add_test("has values near 0", 2, is_among({small, tiny, zeros}));
    add_test("has equal values", 2, is_among({ties, zeros, constant}));
    for (std::size_t i = 0; i < values_words.size(); ++i) {
      if (!values_words[i].empty()) add_test(values_words[i], 1.8, is_among({static_cast<ValuesTag>(i)}));
    }
  }

  void sizes(const std::string& name, std::size_t rank) {
    const auto measure = [&](std::function<int64_t(const Shape&)> of_sizes) -> Measure {
      return [name, of_sizes = std::move(of_sizes)](const Tags& tags) {
        const TensorTags* tensor = find_tensor(tags, name);
        return tensor == nullptr ? -1 : of_sizes(tensor->sizes);
      };
    };
    constexpr std::size_t most_dimensions = 5;
    for (std::size_t back = 1; back <= std::min(rank, most_dimensions); ++back) {
      compare(text("`{}.shape[-{}]`", name, back), 2.5,
              measure([back](const Shape& all) { return back <= all.size() ? all[all.size() - back] : -1; }));
    }
    compare(text("`{}.numel()`", name), 2.6, measure([](const Shape& all) { return product(all, 0); }));
    compare(text("the number of rows of `{}`", name), 2.7,
            measure([](const Shape& all) { return product(all, 1); }));
    compare(text("`{}.dim()`", name), 2.5, measure([](const Shape& all) { return std::ssize(all); }));
  }

  void compare(const std::string& what, double cost, const Measure& measure) {
    const auto add_test = [&](const std::string& words, double extra, const auto& test) {
      add(text("{} is {}", what, words), cost + extra, [measure, test](const Tags& tags) {
        const int64_t size = measure(tags);
        return size >= 0 && test(size);
      });
    };
    std::set<int64_t> own;
    std::set<int64_t> unmarked;
    for (const Result* row : marked_) own.insert(measure(row->tags.value()));
    for (const Result* row : others_) unmarked.insert(measure(row->tags.value()));
    own.erase(-1);
    if (own.empty()) return;
    // A bound is the nearest size that was tried on its other side. A round number is a likelier bound, so it
    // costs less.
    std::set<int64_t> bounds;
    for (const int64_t size : own) {
      const auto above = unmarked.lower_bound(size);
      if (above != unmarked.begin() && *std::prev(above) >= 0) bounds.insert(*std::prev(above));
    }
    for (const int64_t bound : bounds) {
      add_test("above " + counted(bound, ""), (bound & (bound - 1)) == 0 ? 0 : 0.5,
               [bound](int64_t size) { return size > bound; });
    }
    const int64_t most = *own.rbegin();
    add_test(
        own.size() == 1 ? counted(most, "") : "at most " + counted(most, ""), most == 1 ? 0 : 2,
        [least = own.size() == 1 ? most : 0, most](int64_t size) { return size >= least && size <= most; });
    constexpr int64_t widest_tile = 4096;
    for (int64_t tile = 2; tile <= std::min(widest_tile, 2 * std::min(most, widest_tile)); tile *= 2) {
      add_test(tile == 2 ? "odd" : "not a multiple of " + counted(tile, ""), 0.2,
               [tile](int64_t size) { return size % tile != 0; });
      add_test(tile == 2 ? "even" : "a multiple of " + counted(tile, ""), 1,
               [tile](int64_t size) { return size % tile == 0; });
    }
  }

  void arguments() {
    constexpr std::size_t most_values = 12;
    std::map<std::string, std::set<std::string>> values;
    for (const Rows* rows : {&marked_, &others_}) {
      for (const Result* row : *rows) {
        for (const ArgumentTag& argument : row->tags.value().arguments) {
          std::set<std::string>& known = values[argument.name];
          if (known.size() < (rows == &marked_ ? 1 : 2) * most_values) known.insert(argument.value);
        }
      }
    }
    for (const auto& [name, all] : values) {
      for (const std::string& value : all) {
        const auto has_it = [name, value](const Tags& tags) {
          const auto found = std::ranges::find(tags.arguments, name, &ArgumentTag::name);
          return found != tags.arguments.end() && found->value == value;
        };
        add(text("`{}` is {}", name, value), 1.5, has_it);
        add(text("`{}` is not {}", name, value), 1.6, std::not_fn(has_it));
      }
    }
  }

  const Rows& marked_;
  const Rows& others_;
  std::vector<Trait> traits_;
};

}  // namespace

std::vector<Trait> candidate_traits(const Rows& marked, const Rows& others) {
  return Candidates(marked, others).all();
}

}  // namespace crossref::inline reports
