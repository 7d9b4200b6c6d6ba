#include "reports/tables/tag_filter.h"

#include <algorithm>
#include <array>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/pattern.h"
#include "base/text.h"
#include "opinfo/samples/sampler.h"

namespace crossref::inline reports {
namespace {

using Words = std::vector<std::string>;

constexpr std::array<std::string_view, 9> facet_names = {"axis",  "size", "layout",   "values", "holds",
                                                         "sizes", "rank", "elements", "is"};
/// Stands for every layout for which PyTorch's is_contiguous() is false.
constexpr const char* noncontiguous = "noncontiguous";

bool describes_case(Facet facet) { return facet <= Facet::size; }
bool is_number(Facet facet) { return facet == Facet::rank || facet == Facet::elements; }

/// The values that the tag can have. Empty if it can have any.
Words known_words(Facet facet) {
  Words words;
  if (facet == Facet::axis) words.assign(axis_names.begin(), axis_names.end());
  if (facet == Facet::size) words.assign(size_tag_names.begin(), size_tag_names.end());
  if (facet == Facet::values) words.assign(values_tag_names.begin(), values_tag_names.end());
  if (facet == Facet::holds) words = {"nan", "inf", "-inf"};
  if (facet == Facet::layout) {
    words.assign(layout_tag_names.begin(), layout_tag_names.end());
    words.emplace_back(noncontiguous);
  }
  return words;
}

/// The values of this tag that describe the tensor.
Words words_for(Facet facet, const TensorTags& tensor) {
  Words words;
  if (facet == Facet::layout) words.emplace_back(name(tensor.layout));
  if (facet == Facet::layout && !tensor.is_contiguous()) words.emplace_back(noncontiguous);
  if (facet == Facet::values) words.emplace_back(name(tensor.values));
  if (facet == Facet::holds && tensor.nan) words.emplace_back("nan");
  if (facet == Facet::holds && tensor.inf) words.emplace_back("inf");
  if (facet == Facet::holds && tensor.minus_inf) words.emplace_back("-inf");
  if (facet == Facet::sizes) words.push_back(label(tensor.sizes));
  if (facet == Facet::rank) words.push_back(std::to_string(tensor.sizes.size()));
  if (facet == Facet::elements) {
    // A report may state any sizes, and bounds are compared as 32-bit integers.
    double count = 1;
    for (const int64_t size : tensor.sizes)
      count = std::clamp<double>(count * static_cast<double>(size), 0, INT32_MAX);
    words.push_back(std::to_string(static_cast<int>(count)));
  }
  return words;
}

bool accepts(const TagCondition& condition, const Words& actual) {
  const auto matches = [&](std::string_view word) {
    return std::ranges::any_of(actual, [&](const std::string& one) {
      return is_number(condition.facet) ? meets(word, one, "") : glob_matches(word, one);
    });
  };
  bool is_wanted = false;
  bool only_excludes = true;
  for (const std::string_view word : condition.words) {
    const bool excludes = word.starts_with('!') && !is_number(condition.facet);
    if (excludes && matches(word.substr(1))) return false;
    is_wanted = is_wanted || (!excludes && matches(word));
    only_excludes = only_excludes && excludes;
  }
  return is_wanted || only_excludes;
}

std::string read_word(Facet facet, const Field& field) {
  const Json& json = field.json();
  std::string word = json.is_null()      ? "None"
                     : json.is_boolean() ? (field.flag() ? "True" : "False")
                     : json.is_number()  ? text("{}", field.number())
                                         : field.word();
  if (json.is_number_integer()) word = dump(json);
  if (is_number(facet)) {
    if (word.empty() || word.find_first_not_of("0123456789<>=!, ") != std::string::npos)
      field.fail(text(R"(expected a number or bounds such as ">=64", got "{}")", word));
    meets(word, "", field.place());
  }
  const Words known = known_words(facet);
  if (known.empty()) return word;
  word = lowercase(word);
  const std::string plain = word.substr(word.starts_with('!') ? 1 : 0);
  if (std::ranges::count(known, plain) == 0) field.fail(unknown_name("tag", plain, known));
  return word;
}

TagCondition read_condition(const std::string& key, const Field& field) {
  const std::size_t dot = key.rfind('.');
  const bool names_argument = dot != std::string::npos && dot > 0;
  const auto* found = std::ranges::find(facet_names, lowercase(key.substr(names_argument ? dot + 1 : 0)));
  TagCondition condition{.facet = static_cast<Facet>(found - facet_names.begin()),
                         .argument = names_argument ? key.substr(0, dot) : ""};
  if (found == facet_names.end() || describes_case(condition.facet) == names_argument) {
    field.fail(
        R"(expected "axis", "size", or an argument's name followed by ".layout", ".values", ".holds", )"
        R"(".sizes", ".rank", ".elements" or ".is")");
  }
  for (const Field& item : field.one_or_many()) condition.words.push_back(read_word(condition.facet, item));
  if (condition.words.empty()) field.fail("the list is empty; leave the key out to select all");
  return condition;
}

std::string listed_words(const Words& items) {
  return items.size() == 1 ? items[0] : text("[{}]", join(items, ", "));
}

}  // namespace

std::string TagCondition::key() const {
  const std::string own(facet_names[static_cast<std::size_t>(facet)]);
  return describes_case(facet) ? own : text("{}.{}", argument, own);
}

bool TagCondition::holds_for(const Tags& tags) const {
  if (describes_case(facet))
    return accepts(*this, {std::string(facet == Facet::axis ? name(tags.axis) : name(tags.size))});
  if (facet == Facet::is) {
    return std::ranges::any_of(tags.arguments, [&](const ArgumentTag& other) {
      return glob_matches(argument, other.name) && accepts(*this, {other.value});
    });
  }
  return std::ranges::any_of(tags.tensors, [&](const TensorTags& tensor) {
    return glob_matches(argument, tensor.name) && accepts(*this, words_for(facet, tensor));
  });
}

bool all_hold(const TagConditions& conditions, const Tags& tags) {
  return std::ranges::all_of(conditions,
                             [&](const TagCondition& condition) { return condition.holds_for(tags); });
}

bool TagFilter::selects(const Tags& tags) const {
  return std::ranges::any_of(alternatives,
                             [&](const TagConditions& conditions) { return all_hold(conditions, tags); });
}

std::string TagFilter::json() const {
  Words objects;
  for (const TagConditions& conditions : alternatives) {
    Words members;
    for (const TagCondition& condition : conditions) {
      Words quoted;
      for (const std::string& word : condition.words) quoted.push_back(dump(word));
      members.push_back(text("{}: {}", dump(condition.key()), listed_words(quoted)));
    }
    objects.push_back(text("{{{}}}", join(members, ", ")));
  }
  return listed_words(objects);
}

TagFilter read_tag_filter(const Field& field) {
  TagFilter filter;
  for (const Field& object : field.one_or_many()) {
    TagConditions& conditions = filter.alternatives.emplace_back();
    for (const auto& [key, value] : object.entries()) conditions.push_back(read_condition(key, value));
    if (conditions.empty()) object.fail("it names no tag; leave \"tags\" out to select all");
  }
  if (filter.alternatives.empty()) field.fail("the list is empty; leave the key out to select all");
  return filter;
}

TagConditions traits_of(const Tags& tags) {
  TagConditions traits;
  for (const Facet facet : {Facet::layout, Facet::holds, Facet::values}) {
    for (const TensorTags& tensor : tags.tensors) {
      for (const std::string& word : words_for(facet, tensor)) {
        if (word != name(LayoutTag::contiguous) && word != name(ValuesTag::ordinary))
          traits.push_back({facet, tensor.name, {word}});
      }
    }
  }
  for (const ArgumentTag& argument : tags.arguments) {
    if (!is_glob(argument.value) && !argument.value.starts_with('!'))
      traits.push_back({Facet::is, argument.name, {argument.value}});
  }
  traits.push_back({Facet::size, "", {std::string(name(tags.size))}});
  traits.push_back({Facet::axis, "", {std::string(name(tags.axis))}});
  return traits;
}

}  // namespace crossref::inline reports
