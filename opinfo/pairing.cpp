#include "opinfo/pairing.h"

#include <algorithm>
#include <sstream>

namespace crossref::inline opinfo {
namespace {

/// Where a synonym counts: as a whole name, as one word of a name under NameMatch::any_word, or as both.
enum class SynonymUse : uint8_t { both, name, word };

struct Synonym {
  std::string_view spelling;
  std::string_view usual;
  SynonymUse use = SynonymUse::both;
};

constexpr auto synonyms = std::to_array<Synonym>({
    {"axes", "dim"},
    {"axis", "dim"},
    {"class_weights", "weight"},
    {"epsilon", "eps"},
    {"gamma", "weight"},
    {"ids", "indices"},
    {"ignore_id", "ignore_index"},
    {"ignore_idx", "ignore_index"},
    {"ignore_label", "ignore_index"},
    {"labels", "target"},
    {"mu", "mean"},
    {"w", "weight"},
    {"weights", "weight"},
    // In an op's schema, order is the better guide for these: `b` in (a, b) is the weight of `linear`.
    {"b", "bias", SynonymUse::name},
    {"beta", "bias", SynonymUse::name},
    // Between two functions of the user's, `tokens` may be hidden states or a count, and `table` any look-up.
    {"table", "weight", SynonymUse::word},
    {"tokens", "indices", SynonymUse::word},
});

std::string usual_spelling(const std::string& spelling, SynonymUse use) {
  const auto* found = std::ranges::find(synonyms, spelling, &Synonym::spelling);
  const bool counts = found != synonyms.end() && (found->use == SynonymUse::both || found->use == use);
  return counts ? std::string(found->usual) : spelling;
}

std::string last_word(const std::string& name) { return name.substr(name.rfind('_') + 1); }

/// The words of a parameter's name that say what it is, in ATen's terms.
std::vector<std::string> telling_words(const std::string& name) {
  constexpr std::array<std::string_view, 6> vague = {"input", "mat", "out", "output", "running", "size"};
  std::vector<std::string> found;
  std::istringstream stream(name);
  for (std::string word; std::getline(stream, word, '_');) {
    word = usual_spelling(word, SynonymUse::word);
    if (word.size() >= 3 && std::ranges::count(vague, word) == 0) found.push_back(word);
  }
  return found;
}

bool share_a_word(const std::string& a, const std::string& b) {
  for (const std::string& one : telling_words(a)) {
    for (const std::string& other : telling_words(b)) {
      if (one.starts_with(other) || other.starts_with(one)) return true;
    }
  }
  return false;
}

}  // namespace

std::string usual_name(const std::string& name) { return usual_spelling(name, SynonymUse::name); }

bool names_match(NameMatch match, const std::string& ours, const std::string& theirs) {
  switch (match) {
    case NameMatch::equal:
      return ours == theirs;
    case NameMatch::synonym:
      return ours.size() > 1 && theirs.size() > 1 && usual_name(ours) == usual_name(theirs);
    case NameMatch::last_word: {
      // Too many unrelated names end in "size".
      const std::string word = last_word(theirs);
      return word != "size" && (word == last_word(usual_name(ours)) || word == ours);
    }
    case NameMatch::any_word:
      return share_a_word(ours, theirs);
    case NameMatch::any:
      break;
  }
  return true;
}

bool is_paired(const std::string& ours, const ParameterPairs& pairs) {
  return std::ranges::any_of(pairs, [&](const auto& pair) { return pair.second == ours; });
}

void pair_parameters(const std::vector<std::string>& ours, const std::vector<std::string>& theirs,
                     NameMatch match, const std::function<bool(std::size_t our, std::size_t their)>& fits,
                     ParameterPairs& pairs) {
  for (std::size_t our = 0; our < ours.size(); ++our) {
    if (is_paired(ours[our], pairs)) continue;
    for (std::size_t their = 0; their < theirs.size(); ++their) {
      if (pairs.contains(theirs[their]) || !names_match(match, ours[our], theirs[their]) || !fits(our, their))
        continue;
      pairs[theirs[their]] = ours[our];
      break;
    }
  }
}

}  // namespace crossref::inline opinfo
