#include "opinfo/samples/thinning.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "opinfo/samples/adapt.h"

namespace crossref::inline opinfo {
namespace {

/// A rule that applies in the dtype under test, and the names that it picked from the samples.
struct ActiveRule {
  const Thinning::Rule* rule;
  std::set<std::string> picked;

  [[nodiscard]] bool matches(const Sample& sample) const {
    if (rule->axes.empty() && rule->prefixes.empty() && rule->test == nullptr && rule->pick == nullptr)
      return true;
    const auto starts_name = [&](std::string_view prefix) { return sample.name.starts_with(prefix); };
    return std::ranges::count(rule->axes, sample.axis) > 0 ||
           std::ranges::any_of(rule->prefixes, starts_name) ||
           (rule->test != nullptr && rule->test(sample)) || picked.contains(sample.name);
  }
};

std::vector<ActiveRule> active_rules(const Thinning& thinning, DType dtype,
                                     const std::vector<Sample>& samples) {
  std::vector<ActiveRule> active;
  for (const Thinning::Rule& rule : thinning.rules) {
    if (rule.dtypes.empty() || std::ranges::count(rule.dtypes, dtype) > 0)
      active.push_back({&rule, rule.pick != nullptr ? rule.pick(samples) : std::set<std::string>()});
  }
  return active;
}

/// The name of a mix up to its number, since the rest depends on the seed. Other names are returned whole.
std::string_view stable_name(const Sample& sample) {
  const std::string_view name = sample.name;
  for (std::size_t end = 0; sample.axis == Axis::mix && end + 1 < name.size(); ++end) {
    if (name[end] >= '0' && name[end] <= '9' && name[end + 1] == '/') return name.substr(0, end + 1);
  }
  return name;
}

bool is_in_share(const Sample& sample, DType dtype, uint64_t one_in, Thinning::Key key) {
  auto salt = static_cast<uint64_t>(dtype);
  if (key == Thinning::Key::stable_name_and_share) salt = salt * 8 + one_in;
  const std::string_view name = key == Thinning::Key::full_name ? sample.name : stable_name(sample);
  return hash_name(salt, name) % one_in == 0;
}

void limit_out_layouts(std::vector<Sample>& samples, DType dtype, const Thinning::OutLayouts& layouts) {
  if (std::ranges::count(layouts.unlimited_in, dtype) > 0) return;
  std::size_t count = 0;
  for (Sample& sample : samples) {
    if (sample.shows_layouts) sample.shows_layouts = count++ < layouts.limit;
  }
}

/// Whether a tensor's last element is a finite outlier. Such a sample tests indexing rather than arithmetic,
/// since it is there to show a dropped tail.
bool has_outlier(const Arguments& args) {
  bool found = false;
  args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
    const std::vector<Patch>& patches = tensor.fill.patches;
    found = found ||
            (patches.size() == 1 && patches[0].start == -1 && std::isfinite(as_double(patches[0].value)));
  });
  return found;
}

bool varies_geometry(const Sample& sample) {
  switch (sample.axis) {
    case Axis::layout:
    case Axis::mix:
      return true;
    case Axis::size:
      return !sample.repeat && !is_empty_size(sample);
    case Axis::values:
      return has_outlier(sample.args);
    default:
      return false;
  }
}

}  // namespace

void thin(std::vector<Sample>& samples, DType dtype, const Thinning& thinning) {
  const std::vector<ActiveRule> rules = active_rules(thinning, dtype, samples);
  std::map<Axis, uint64_t> positions;
  std::erase_if(samples, [&](const Sample& sample) {
    if (!sample.required.empty()) return false;
    const auto first =
        std::ranges::find_if(rules, [&](const ActiveRule& rule) { return rule.matches(sample); });
    const uint64_t one_in = first == rules.end() ? thinning.otherwise : first->rule->one_in;
    if (one_in == Thinning::never) return true;
    if (thinning.key == Thinning::Key::position) return positions[sample.axis]++ % one_in != 0;
    return !is_in_share(sample, dtype, one_in, thinning.key);
  });
  limit_out_layouts(samples, dtype, thinning.out_layouts);
}

Generator thinned(Generator base, Thinning thinning) {
  return [base = std::move(base), thinning = std::move(thinning)](Sampler& s) {
    std::vector<Sample> earlier = std::exchange(s.samples(), {});
    base(s);
    if (!thinning.keeps_all_when_crossing || s.request().crossings == 0)
      thin(s.samples(), s.dtype(), thinning);
    s.samples().insert(s.samples().begin(), std::move_iterator(earlier.begin()),
                       std::move_iterator(earlier.end()));
  };
}

Thinning by_geometry(uint64_t one_in) {
  return {.rules = {{.dtypes = {DType::float32}},
                    {.test = is_layout_base},
                    {.test = varies_geometry, .one_in = one_in}}};
}

bool is_layout_base(const Sample& sample) { return sample.shows_layouts; }

bool is_empty_size(const Sample& sample) {
  if (sample.axis != Axis::size) return false;
  bool found = false;
  sample.args.for_each_tensor(
      [&](const std::string&, const TensorSpec& tensor) { found = found || numel(tensor.sizes) == 0; });
  return found;
}

bool is_small(const Sample& sample) {
  int64_t largest = 0;
  sample.args.for_each_tensor(
      [&](const std::string&, const TensorSpec& t) { largest = std::max(largest, numel(t.sizes)); });
  return largest <= 1 << 15 && !sample.repeat;
}

Generator small_samples(Generator base, std::function<bool(Sample&)> adapt) {
  return adapted(std::move(base), [adapt = std::move(adapt)](Sample& sample) {
    return is_small(sample) && (!adapt || adapt(sample));
  });
}

}  // namespace crossref::inline opinfo
