#include <algorithm>
#include <cmath>
#include <set>

#include "base/input_error.h"
#include "opinfo/case/domain.h"
#include "opinfo/samples/rowwise.h"
#include "opinfo/samples/thinning.h"
#include "opinfo/samples/user_samples.h"
#include "opinfo/spec/draft.h"
#include "opinfo/spec/structures.h"
#include "opinfo/spec/value_samples.h"

namespace crossref::inline opinfo {
namespace {

/// The width of a large language model's logits. Two such rows cost as much as all shorter samples together.
constexpr int64_t vocabulary = 128256;

class SpecSampler {
 public:
  SpecSampler(const Spec& spec, Sampler& s)
      : spec_(spec), s_(s), values_(spec, s), usual_{.sizes = usual_sizes(spec)} {
    s.restrict_layouts(takes_);
    for (const SpecArgument& arg : spec.args) {
      if (!arg.tensor) continue;
      const std::size_t rank = arg.tensor->sizes.size() + (arg.tensor->has_leading_dims ? 1 : 0);
      greatest_rank_ = std::max(greatest_rank_, rank);
      matrices_ += rank > 1 ? 1 : 0;
    }
  }

  void run() {
    vary_sizes();
    vary_around("usual", usual_);
    vary_rank();
    vary_tiles();
    outgrow_arguments();
    values_.aimed_kinds(usual_.sizes);
    vary_structures();
    const std::vector<Arguments> examples = examples_in_dtype();
    for (std::size_t i = 0; i < examples.size(); ++i) vary_near_example(i, examples[i]);
    // The first draws are the mixed samples. Later ones are the crossed samples, which may be larger.
    constexpr int mixes = 12;
    int draws = 0;
    s_.mixes(mixes, values_.mixable(),
             [&](Random& random) { return call(random_draft(random, ++draws > mixes)); });
    thin_if_large();
    values_.finish();
    for (std::size_t i = 0; i < examples.size(); ++i) {
      s_.add(text("example/{}", i), examples[i]);
      s_.samples().back().required = examples.size() == 1 ? "the example" : text("example {}", i);
    }
  }

 private:
  [[nodiscard]] Arguments call(const Draft& draft) const { return call_of(spec_, draft, s_.request()); }

  [[nodiscard]] std::optional<Draft> with(const Sizes& pinned, double budget = element_budget) const {
    const std::optional<Sizes> sizes = sizes_with(spec_, usual_.sizes, pinned, budget);
    return sizes ? std::optional(Draft{.sizes = *sizes}) : std::nullopt;
  }

  /// Sets each free size near `wanted(size)`. Where that is 0, the search chooses the size.
  template <class Wanted>
  [[nodiscard]] Sizes pinned_near(Wanted wanted) const {
    Sizes pinned;
    for (const SpecSize& size : spec_.sizes) {
      if (const int64_t value = wanted(size); value != 0) pinned[size.name] = allowed_near(size, value).at(0);
    }
    return pinned;
  }

  /// Keeps as many of the pinned sizes as the constraints allow, and gives up the outermost first.
  [[nodiscard]] std::optional<Draft> with_most_of(Sizes pinned) const {
    for (const SpecSize& size : spec_.sizes) {
      if (std::optional<Draft> draft = with(pinned, HUGE_VAL)) return draft;
      pinned.erase(size.name);
    }
    return std::nullopt;
  }

  void vary_sizes() {
    for (const SpecSize& size : spec_.sizes) {
      Shape wanted = {1, 2, 7, 16, 17, 33, 64, 65, 129, 257, 1025, 65537};
      if (is_innermost(spec_, size.name)) {
        wanted = edge_widths();
        wanted.insert(wanted.end(), {1023, 1024, 1025, 2049, 4096, 4099, 5120, 8192, 16385});
        if (greatest_rank_ < 4) wanted.push_back(vocabulary);
      } else {
        // Thousands of keys, as many as the work allows.
        wanted.push_back(with({{size.name, allowed_near(size, 4099).at(0)}}) ? 4099 : 2049);
      }
      wanted.insert(wanted.end(), {size.least, size.least + 1});
      if (size.most < INT64_MAX) wanted.push_back(size.most);
      std::set<int64_t> values(size.among.begin(), size.among.end());
      for (const int64_t each : wanted) {
        for (const int64_t value : allowed_near(size, each)) values.insert(value);
      }
      for (const int64_t value : values) add_size(size, value);
    }
    if (const std::optional<Draft> draft = with(pinned_near([](const SpecSize&) { return 1; })))
      s_.add("size/least", call(*draft));
    const Sizes listed =
        pinned_near([](const SpecSize& size) { return size.among.size() > 1 ? largest_size : 0; });
    if (const auto draft = listed.size() > 1 ? with(listed, 8 * element_budget) : std::nullopt)
      s_.add("size/largest_listed", call(*draft));
  }

  void add_size(const SpecSize& size, int64_t value) {
    const std::string label = size_label(size, value);
    const bool is_listed = !size.among.empty();
    std::optional<Draft> draft = with({{size.name, value}});
    const bool is_cheap = draft && size.among.size() != 1;
    // A size that the user has listed always runs, so the budget grows until the other sizes fit.
    for (double budget = element_budget; is_listed && !draft && budget < 0x1p60; budget *= 8)
      draft = with({{size.name, value}}, budget);
    if (!draft && is_listed) {
      throw InputError(
          text("{}: sizes.{}: no other sizes were found that meet the constraints where it is {}", spec_.path,
               size.name, value));
    }
    if (!draft) return;
    const bool is_long = value >= 1000 && is_innermost(spec_, size.name);
    const char* kind = value == 0 ? "empty" : is_long ? "long_row" : value > 65535 ? "many_rows" : "size";
    if (is_listed || !is_long || value < vocabulary) s_.add(text("{}/{}", kind, label), call(*draft));
    if (is_listed) s_.samples().back().required = label;
    if (is_long && is_cheap) s_.add("large_tail/" + label, values_.with_heavy_tails(call(*draft)));
  }

  void vary_rank() {
    if (!usual_.sizes.contains(leading_dims)) return;
    for (const auto& [rank, rows] : {std::pair{0, 1}, {2, 10}, {3, 24}}) {
      std::optional<Draft> draft = with({{leading_dims, rows}});
      if (!draft) continue;
      draft->leading_rank = rank;
      const std::string name = text("leading_dims={}", rank);
      rank == 3 ? s_.layouts(name, call(*draft)) : s_.add("size/" + name, call(*draft));
    }
  }

  /// Varies every layout, kind of values and argument at these sizes, unless that was done before.
  void vary_around(const std::string& tag, const Draft& draft) {
    if (!anchors_.insert(draft.sizes).second) return;
    const Arguments args = call(draft);
    s_.layouts(tag, args);
    add_aligned_gaps(s_, tag, args, takes_);
    add_far_strides(s_, tag, args, takes_);
    add_refills(s_, tag, args);
    values_.every_kind(tag, args);
    vary_arguments(tag == "usual" ? "" : "/" + tag, draft);
  }

  /// Kernels have a fast path for whole tiles, and other code for all tiles but the first.
  void vary_tiles() {
    const double small = 0x1p13 * std::max(matrices_, 1);
    const auto anchor = [&](const std::string& tag, int64_t inner, int64_t outer) {
      const auto wanted = [&](const SpecSize& size) {
        return is_innermost(spec_, size.name) ? inner : outer;
      };
      if (const std::optional<Draft> draft = with_most_of(pinned_near(wanted)))
        vary_around(tag, {.sizes = halved_to(spec_, draft->sizes, small)});
    };
    const auto innermost = std::ranges::count_if(
        spec_.sizes, [&](const SpecSize& size) { return is_innermost(spec_, size.name); });
    anchor("aligned", greatest_rank_ < 4 && innermost == 1 ? 256 : 128, 128);
    const auto is_aligned = [&](const SpecSize& size) {
      return is_innermost(spec_, size.name) && size.among.empty() && size.multiple % 8 != 0 &&
             usual_.sizes.at(size.name) % 8 == 0;
    };
    if (std::ranges::any_of(spec_.sizes, is_aligned)) anchor("odd", 37, 5);

    // The sizes all differ, and none is a multiple of the tile.
    for (const int64_t tile : {512, 256, 128, 64, 32, 16}) {
      int64_t extra = 0;
      const auto draft =
          with(pinned_near([&](const SpecSize&) { return tile + (extra += 2) - 1; }), 2 * element_budget);
      if (!draft || (tile == 512 && elements_at(spec_, draft->sizes) > element_budget / 4)) continue;
      add_tiled(text("all_past_{}", tile), *draft);
      if (tile >= 128) return;
      break;
    }
    constexpr int most_pairs = 15;
    int pairs = 0;
    for (auto second = spec_.sizes.rbegin(); second != spec_.sizes.rend(); ++second) {
      for (auto first = second + 1; first != spec_.sizes.rend() && pairs < most_pairs; ++first) {
        const int64_t one = allowed_near(*first, 131).at(0);
        const int64_t other = allowed_near(*second, 137).at(0);
        const auto draft =
            std::min(one, other) > 128 ? with({{first->name, one}, {second->name, other}}) : std::nullopt;
        if (!draft) continue;
        add_tiled(text("{},{}", size_label(*first, one), size_label(*second, other)), *draft);
        ++pairs;
      }
    }
  }

  /// Also varies the arguments that are not floats, since a flag such as `causal` or a window decides what
  /// happens in the tiles off the diagonal.
  void add_tiled(const std::string& tag, const Draft& draft) {
    s_.add("size/" + tag, call(draft));
    for (const SpecArgument& arg : spec_.args) {
      if (arg.choices.size() < 2 || arg.choices[1].as<double>() != nullptr) continue;
      Draft changed = draft.with_pattern(spec_, "padding");
      changed.choices[arg.name] = 1;
      s_.add(text("argument/{}:1/{}", arg.name, tag), call(changed));
    }
  }

  /// Adds sizes above each large integer argument, since a `k` or a window has no effect below that.
  void outgrow_arguments() {
    for (const SpecArgument& arg : spec_.args) {
      for (std::size_t i = 1; i < arg.choices.size(); ++i) {
        const auto* value = arg.choices[i].as<int64_t>();
        if (value == nullptr || *value < 256 || *value > 8192) continue;
        for (const SpecSize& size : spec_.sizes) {
          const int64_t larger = allowed_near(size, *value + *value / 4).at(0);
          std::optional<Draft> draft = larger > *value ? with({{size.name, larger}}) : std::nullopt;
          if (!draft) continue;
          draft->choices[arg.name] = i;
          s_.add(text("argument/{}:{}/{}", arg.name, i, size_label(size, larger)), call(*draft));
        }
      }
    }
  }

  void vary_arguments(const std::string& suffix, const Draft& draft) {
    for (const SpecArgument& arg : spec_.args) {
      for (std::size_t i = 1; i < arg.choices.size(); ++i) {
        // An `ignore_index` has an effect only if there is padding, and an `eps` only if the values are
        // small.
        Draft changed = draft.with_pattern(spec_, "padding");
        changed.choices[arg.name] = i;
        const std::string name = text("argument/{}:{}{}", arg.name, i, suffix);
        s_.add(name, call(changed));
        s_.values(name, call(changed), values_.mixable(), {Values::small});
      }
      if (!arg.tensor) continue;
      if (arg.tensor->optional)
        s_.add(text("absent/{}{}", arg.name, suffix), call(draft).with({{arg.name, none}}));
      add_patterns(arg, suffix, draft);
    }
  }

  void add_patterns(const SpecArgument& arg, const std::string& suffix, const Draft& draft) {
    if (arg.tensor->structure && !arg.tensor->structure->same_as.empty()) return;
    for (const std::string& pattern : patterns_of(spec_, arg))
      s_.add(text("structure/{}:{}{}", arg.name, pattern, suffix),
             call({.sizes = draft.sizes, .patterns = {{arg.name, pattern}}}));
  }

  void vary_structures() {
    const std::vector<const SpecArgument*> structured = structured_arguments(spec_);
    if (structured.empty()) return;
    // Both calls have the same longest length, which another argument may state.
    const Arguments now = call(usual_.with_pattern(spec_, "last_long"));
    const Arguments before = call(usual_.with_pattern(spec_, "first_long").with_pattern(spec_, "descending"));
    s_.add("state/usual/structures:refilled", now);
    for (const SpecArgument* arg : structured)
      s_.samples().back().earlier.set(arg->name, before.tensor(arg->name));

    // Several sequences that each span several tiles.
    const Sizes pinned =
        pinned_near([&](const SpecSize& size) { return bounds_lengths(spec_, size.name) ? 700 : 0; });
    const std::optional<Draft> draft = pinned.empty() ? std::nullopt : with(pinned, 4 * element_budget);
    if (!draft) return;
    s_.add("structure/long", call(*draft));
    for (const SpecArgument* arg : structured) {
      if (holds_lengths(*arg->tensor->structure)) add_patterns(*arg, "/long", *draft);
    }
  }

  /// The spec's examples in the dtype under test. If there are none, all examples, with ordinary values in
  /// place of the stored ones.
  [[nodiscard]] std::vector<Arguments> examples_in_dtype() const {
    const auto follows = [&](const std::string& name) {
      return spec_.tensor(name) != nullptr && !spec_.tensor(name)->dtype;
    };
    const auto has_dtype = [&](const Arguments& example) {
      bool same = true;
      example.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
        same = same && (!follows(name) || tensor.dtype == s_.dtype());
      });
      return same;
    };
    std::vector<Arguments> examples = spec_.examples;
    if (std::ranges::any_of(examples, has_dtype)) std::erase_if(examples, std::not_fn(has_dtype));
    for (Arguments& example : examples) {
      example.for_each_tensor([&](const std::string& name, TensorSpec& tensor) {
        const Role role = spec_.tensor(name) != nullptr ? spec_.tensor(name)->role : Role::input;
        const bool is_unset = role == Role::output || role == Role::scratch;
        const DType dtype = follows(name) ? s_.dtype() : tensor.dtype;
        if (is_unset || (dtype != tensor.dtype && tensor.stored)) {
          tensor.stored.reset();
          tensor.fill = is_unset ? fill::unset() : ordinary(dtype);
        }
        tensor.dtype = dtype;
      });
    }
    return examples;
  }

  /// Tries every layout and kind of values at the example's own widths, with fewer rows if it is large.
  void vary_near_example(std::size_t number, const Arguments& example) {
    const std::optional<Draft> whole = with_most_of(sizes_of_example(spec_, example));
    if (!whole) return;
    const std::string tag = text("near_example{}", number);
    const Draft draft{.sizes = halved_to(spec_, whole->sizes, 0x1p14 * std::max(matrices_, 1))};
    vary_around(tag, draft);
    for (const SpecSize& size : spec_.sizes) {
      const int64_t own = whole->sizes.at(size.name);
      for (const int64_t wanted : {own - size.multiple, own + size.multiple}) {
        Sizes pinned = draft.sizes;
        const int64_t value = pinned[size.name] = allowed_near(size, wanted).at(0);
        if (const std::optional<Draft> near = value == wanted ? with(pinned) : std::nullopt)
          s_.add(text("size/{}/{}", tag, size_label(size, value)), call(*near));
      }
    }
  }

  /// Where fixed sizes make every call large, as a module's weights do, each axis keeps a share of its
  /// samples.
  void thin_if_large() {
    const auto one_in = static_cast<uint64_t>(std::min(elements_at(spec_, usual_.sizes) / 0x1p20, 32.0));
    if (one_in > 1) thin(s_.samples(), s_.dtype(), {.otherwise = one_in, .key = Thinning::Key::position});
  }

  [[nodiscard]] Draft random_draft(Random& random, bool goes_far) const {
    Draft draft = usual_;
    for (int tries = 0; tries < 8 && draft.sizes == usual_.sizes; ++tries) {
      Sizes pinned;
      for (const SpecSize& size : spec_.sizes) {
        const int64_t usual = is_innermost(spec_, size.name) || bounds_lengths(spec_, size.name) ? 150 : 20;
        const int64_t wanted = random.between(1, goes_far ? usual * random.pick({1, 1, 2, 4, 16}) : usual);
        const int64_t value = size.among.empty() ? allowed_near(size, wanted).at(0) : random.pick(size.among);
        if (random.between(0, 3) > 0) pinned[size.name] = value;
      }
      draft = with(pinned).value_or(usual_);
    }
    for (const SpecArgument& arg : spec_.args) {
      if (!arg.choices.empty()) draft.choices[arg.name] = random.between(0, std::ssize(arg.choices) - 1);
      if (arg.tensor && arg.tensor->structure && random.coin())
        draft.patterns[arg.name] = random.pick(patterns(*arg.tensor->structure));
    }
    return draft;
  }

  const Spec& spec_;
  Sampler& s_;
  ValueSampler values_;
  Draft usual_;
  std::set<Sizes> anchors_;
  std::size_t greatest_rank_ = 0;
  int matrices_ = 0;  ///< The tensors of two or more dimensions.
  TakesLayout takes_ = [&spec = spec_](const std::string& name, const TensorSpec& tensor) {
    const SpecTensor& rule = *spec.tensor(name);
    // A layout whose elements share memory would break a tensor's structure, and cannot be written to.
    const bool has_own_elements =
        rule.structure || !rule.values.empty() || rule.rows != Rows::any || rule.role != Role::input;
    return !(has_own_elements && is_expanded(tensor.sizes, tensor.actual_strides())) &&
           allows(std::max(rule.layouts, spec.accepts.layouts), tensor);
  };
};

}  // namespace

void spec_samples(const Spec& spec, Sampler& s) { SpecSampler(spec, s).run(); }

}  // namespace crossref::inline opinfo
