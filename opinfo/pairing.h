// Pairs the parameters of two functions: an op with the op that it is --like, or a Python kernel with its
// reference. A caller goes through several passes, from the closest match of names to the loosest.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace crossref::inline opinfo {

/// How close two names must be to be paired.
enum class NameMatch : uint8_t {
  equal,
  /// `axis` and `dim`. A name of one letter says too little to count.
  synonym,
  /// Their name ends in the same word as the usual spelling of ours: `causal` and `is_causal`.
  last_word,
  /// The names have any word in common, or its start, or a synonym: `eps_value` and `epsilon`. This is so
  /// loose that it needs the types of both parameters to agree.
  any_word,
  /// Names are ignored, so the parameters are paired in order.
  any,
};

/// In the order of NameMatch.
inline constexpr std::array<std::string_view, 5> name_match_names = {"equal", "synonym", "last_word",
                                                                     "any_word", "any"};

/// ATen's name for a parameter that users often call something else, such as `weight` for `gamma`.
std::string usual_name(const std::string& name);

bool names_match(NameMatch match, const std::string& ours, const std::string& theirs);

/// From the name of each of their parameters to the name of ours.
using ParameterPairs = std::map<std::string, std::string>;

/// One pass. Each of our parameters that has no pair yet takes the first free one of theirs whose name
/// matches and which `fits` accepts. `fits` gets their positions, and may read `pairs` as it grows.
void pair_parameters(const std::vector<std::string>& ours, const std::vector<std::string>& theirs,
                     NameMatch match, const std::function<bool(std::size_t our, std::size_t their)>& fits,
                     ParameterPairs& pairs);

bool is_paired(const std::string& ours, const ParameterPairs& pairs);

}  // namespace crossref::inline opinfo
