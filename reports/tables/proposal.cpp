#include "reports/tables/proposal.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/pattern.h"
#include "base/text.h"
#include "opinfo/case/case.h"
#include "reports/render/render.h"
#include "reports/results/environment.h"
#include "reports/tables/table.h"
#include "reports/tables/tag_filter.h"

namespace crossref::inline reports {
namespace {

using Names = std::vector<std::string>;

/// The unexpected failures of one check, in one dtype or in several that fail alike.
struct Group {
  Names dtypes;
  std::set<std::string> samples;
  std::set<std::string> messages;
  std::optional<double> worst = 0;  ///< Nothing if one of them has no measure.
};

/// A sample's name may contain a wildcard, or have spaces at its ends, which the table reader would trim.
std::string literal(std::string name) {
  std::ranges::replace(name, '*', '?');
  if (name.starts_with(' ')) name.front() = '?';
  if (name.ends_with(' ')) name.back() = '?';
  return name.empty() ? "*" : name;
}

/// From the widest to the narrowest.
Names globs_for(const std::string& sample) {
  Names globs;
  for (std::size_t slash = sample.find('/'); slash != std::string::npos;
       slash = sample.find('/', slash + 1)) {
    globs.push_back(literal(sample.substr(0, slash)) + "/*");
    if (globs.size() == 1) globs.push_back("*/" + literal(sample.substr(sample.rfind('/') + 1)));
  }
  return globs;
}

/// A glob is used only if it matches several failing samples and no others, which is known only if all
/// samples ran.
Names select_samples(const Group& group, const OpSummary& summary) {
  std::set<std::string_view> sound;
  for (const Result* result : summary.results) {
    if (std::ranges::count(group.dtypes, result->dtype) > 0 && !group.samples.contains(result->sample))
      sound.insert(result->sample);
  }
  if (summary.run->all_samples && sound.empty()) return {};
  Names chosen;
  for (const std::string& sample : group.samples) {
    if (std::ranges::any_of(chosen, [&](const std::string& glob) { return glob_matches(glob, sample); }))
      continue;
    const Names globs = summary.run->all_samples ? globs_for(sample) : Names();
    const auto fitting = std::ranges::find_if(globs, [&](const std::string& glob) {
      const auto matches = [&](std::string_view other) { return glob_matches(glob, other); };
      return std::ranges::none_of(sound, matches) && std::ranges::count_if(group.samples, matches) > 1;
    });
    chosen.push_back(fitting == globs.end() ? literal(sample) : *fitting);
  }
  return chosen;
}

std::string listed(const Names& names) {
  Names quoted;
  for (const std::string& word : names) quoted.push_back(dump(word));
  return quoted.size() == 1 ? quoted[0] : "[" + join(quoted, ", ") + "]";
}

using Cases = std::vector<const Tags*>;

/// The one or two traits of one case that select the most of `failing`, and nothing of `sound`.
TagConditions best_cause(const Tags& one, const Cases& failing, const Cases& sound) {
  TagConditions best;
  // A trait that selects a single case is no better than that case's name.
  std::ptrdiff_t most = 1;
  const auto consider = [&](const TagConditions& conditions) {
    const auto holds = [&](const Tags* tags) { return all_hold(conditions, *tags); };
    const std::ptrdiff_t count = std::ranges::count_if(failing, holds);
    if (count <= most || std::ranges::any_of(sound, holds)) return;
    most = count;
    best = conditions;
  };
  const TagConditions traits = traits_of(one);
  for (const TagCondition& trait : traits) consider({trait});
  for (auto first = traits.begin(); first != traits.end(); ++first) {
    for (auto second = first + 1; second != traits.end(); ++second) {
      if (first->key() != second->key()) consider({*first, *second});
    }
  }
  return best;
}

/// Joins the conditions to an alternative that differs only in the words of its first key, if there is one.
void add_alternative(TagFilter& filter, const TagConditions& conditions) {
  const auto alike = std::ranges::find_if(filter.alternatives, [&](const TagConditions& other) {
    return other[0].key() == conditions[0].key() &&
           std::equal(other.begin() + 1, other.end(), conditions.begin() + 1, conditions.end());
  });
  if (alike == filter.alternatives.end()) return filter.alternatives.push_back(conditions);
  alike->front().words.push_back(conditions[0].words[0]);
}

/// The name of a crossed sample does not recur in other runs, and a fuzzing run does not list the cases that
/// pass. Each such failure is therefore described by all the tags that set it apart.
TagFilter describe_crossed(const Cases& failing) {
  TagFilter filter;
  for (const Tags* tags : failing) {
    if (filter.selects(*tags)) continue;
    TagConditions& conditions = filter.alternatives.emplace_back();
    for (const TagCondition& trait : traits_of(*tags)) {
      const bool is_vague =
          trait.facet == Facet::size || std::ranges::count(conditions, trait.key(), &TagCondition::key) > 0;
      if (!is_vague) conditions.push_back(trait);
    }
  }
  return filter;
}

/// A few tags that select as many of the failures as they can, and no case that passes the check. Unlike
/// names, they hold for the mixes of other seeds and for crossed samples.
TagFilter select_tags(const Group& group, Check check, const OpSummary& summary) {
  Cases failing;
  Cases sound;
  for (const Result* result : summary.results) {
    if (std::ranges::count(group.dtypes, result->dtype) == 0) continue;
    const bool fails = group.samples.contains(result->sample);
    if (!fails && !result->findings.passed(check) && !result->findings.failed(check)) continue;
    if (!result->tags) return {};
    (fails ? failing : sound).push_back(&*result->tags);
  }
  if (!summary.run->all_samples) {
    const bool are_crossed =
        std::ranges::all_of(failing, [](const Tags* tags) { return tags->axis == Axis::crossed; });
    return are_crossed && sound.empty() ? describe_crossed(failing) : TagFilter();
  }
  constexpr std::size_t most_alternatives = 4;
  constexpr int most_tries = 32;
  TagFilter filter;
  int tries = 0;
  for (const Tags* tags : failing) {
    if (filter.selects(*tags)) continue;
    if (++tries > most_tries || filter.alternatives.size() == most_alternatives) break;
    if (const TagConditions cause = best_cause(*tags, failing, sound); !cause.empty())
      add_alternative(filter, cause);
  }
  return filter;
}

/// The JSON member that selects cases, for each entry that the group needs: one by tags, and one by name for
/// the rest. It is empty if the dtypes alone select the failures.
Names selections(Group group, Check check, const OpSummary& summary) {
  if (select_samples(group, summary).empty()) return {""};
  Names members;
  if (const TagFilter tags = select_tags(group, check, summary); !tags.alternatives.empty()) {
    members.push_back(R"("tags": )" + tags.json());
    const std::set<std::string> failing = std::exchange(group.samples, {});
    for (const Result* result : summary.results) {
      if (std::ranges::count(group.dtypes, result->dtype) > 0 && failing.contains(result->sample) &&
          result->tags && !tags.selects(*result->tags))
        group.samples.insert(result->sample);
    }
  }
  if (!group.samples.empty()) members.push_back(R"("sample": )" + listed(select_samples(group, summary)));
  return members;
}

/// Twice the error, rounded up to two digits, so that it survives another processor and cannot grow far.
std::optional<double> cap_for(std::optional<double> worst) {
  if (!worst || !(*worst > 0 && *worst < 1e300)) return std::nullopt;
  const double step = std::pow(10, std::floor(std::log10(2 * *worst)) - 1);
  return std::stod(text("{:.2g}", std::ceil(2 * *worst / step) * step));
}

std::string env_member(const Report& report, const std::string& backend, const Names& wanted) {
  const Env fields = fields_for(report, backend);
  Names known;
  for (const auto& field : fields) known.push_back(field.first);
  Names limits;
  for (const std::string& field : wanted) {
    const auto found = fields.find(lowercase(field));
    if (found == fields.end()) throw InputError("--env: " + unknown_name("field", field, known));
    limits.push_back(text("{}: {}", dump(found->first), dump(found->second)));
  }
  return text(R"("env": {{{}}})", join(limits, ", "));
}

/// Groups the failures by their check and by whether they are flaky.
std::map<std::pair<Check, bool>, std::vector<Group>> group_failures(const OpSummary& summary) {
  std::map<std::pair<Check, bool>, std::map<std::string, Group>> by_dtype;
  for (const Result* result : summary.results) {
    for (const Failure& failure : result->findings.failures) {
      if (!failure.excuse.empty()) continue;
      Group& group = by_dtype[{failure.check, result->flaky}][result->dtype];
      group.dtypes = {result->dtype};
      group.samples.insert(result->sample);
      if (failure.check == Check::error) group.messages.insert(message_pattern(failure.message));
      group.worst = group.worst && failure.error ? std::max(group.worst, failure.error) : std::nullopt;
    }
  }
  std::map<std::pair<Check, bool>, std::vector<Group>> groups;
  for (auto& [kind, each] : by_dtype) {
    for (auto& item : each) {
      Group& own = item.second;
      // One cap for errors of different sizes would let the smaller grow.
      const auto alike = std::ranges::find_if(groups[kind], [&](const Group& other) {
        const auto [low, high] = std::minmax({own.worst.value_or(0), other.worst.value_or(0)});
        return other.samples == own.samples && other.messages == own.messages && high <= 2 * low;
      });
      if (alike == groups[kind].end()) {
        groups[kind].push_back(std::move(own));
      } else {
        alike->dtypes.push_back(item.first);
        alike->worst = std::max(alike->worst, own.worst);
      }
    }
  }
  return groups;
}

Names describe(const Group& group, Check check, bool flaky, const OpSummary& summary,
               const std::string& selection) {
  std::string first = text(R"("op": {}, "check": "{}")", dump(summary.run->op), name(check));
  if (std::ranges::all_of(group.dtypes,
                          [](const std::string& dtype) { return parse_dtype(dtype).has_value(); }))
    first += R"(, "dtype": )" + listed(group.dtypes);
  if (const std::optional<double> cap = cap_for(group.worst); cap && measures_error(check))
    first += text(R"(, "max_error": {})", *cap);
  if (flaky) first += R"(, "flaky": true)";
  Names lines = {first};
  if (!selection.empty()) lines.push_back(selection);
  constexpr std::size_t most_messages = 4;
  if (!group.messages.empty() && group.messages.size() <= most_messages)
    lines.push_back(R"("message": )" + dump(join({group.messages.begin(), group.messages.end()}, "|")));
  return lines;
}

}  // namespace

std::vector<Proposal> propose_entries(const Report& report, const Names& ops, const Wording& wording) {
  std::vector<Proposal> proposals;
  for (const OpSummary& summary : summarize(report)) {
    const OpRun& run = *summary.run;
    const auto selects = [&](const std::string& glob) { return glob_matches(canonical_op(glob), run.op); };
    if (!ops.empty() && std::ranges::none_of(ops, selects)) continue;
    for (const auto& [kind, groups] : group_failures(summary)) {
      for (const Group& group : groups) {
        for (const std::string& selection : selections(group, kind.first, summary)) {
          Names lines = describe(group, kind.first, kind.second, summary, selection);
          if (!wording.env.empty()) lines.push_back(env_member(report, run.backend, wording.env));
          lines.push_back(R"("reason": )" + dump(wording.reason));
          if (!wording.link.empty()) lines.push_back(R"("link": )" + dump(wording.link));
          proposals.push_back(
              {.backend = run.backend, .op = run.op, .check = kind.first, .lines = std::move(lines)});
        }
      }
    }
  }
  return proposals;
}

}  // namespace crossref::inline reports
