// Decides which samples a dtype, or an in-place or `out=` form, keeps. A kernel usually has the same indexing
// code for every dtype, so running every size and layout in each would cost time and find nothing more.
//
// A family of ops states its choice as a list of rules, and the first rule that matches a sample decides:
//
//   thinned(samples, {.rules = {{.dtypes = {DType::float32}},             // float32 keeps everything,
//                               {.axes = {Axis::layout}, .one_in = 4}}})  // other dtypes a quarter of the
//                                                                         // layouts, and all the rest.
//
// Each dtype keeps a different share, so together they run most samples more than once.
#pragma once

#include <cstdint>
#include <set>
#include <string_view>

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

struct Thinning {
  /// As a value of `one_in` or `otherwise`: no sample is kept.
  static constexpr uint64_t never = 0;

  /// A rule matches a sample if any of `axes`, `prefixes`, `test` and `pick` does. A rule that has none of
  /// the four matches every sample.
  struct Rule {
    std::vector<DType> dtypes;  ///< The dtypes under test in which the rule applies. Empty means all.
    std::vector<Axis> axes;
    std::vector<std::string_view> prefixes;  ///< Of sample names, for samples that no tag singles out.
    bool (*test)(const Sample&) = nullptr;
    /// Chooses sample names from the whole list, such as the first of each kind.
    std::set<std::string> (*pick)(const std::vector<Sample>&) = nullptr;
    uint64_t one_in = 1;  ///< The share of the matching samples that is kept.
  };

  /// What is hashed, with the dtype, to decide whether a sample is in the share.
  enum class Key : uint8_t {
    stable_name,  ///< The part of its name that does not depend on the seed.
    /// That part and `one_in`, so that two thinnings of the same samples choose independently.
    stable_name_and_share,
    full_name,  ///< Which random mixes are kept then depends on the seed.
    position,   ///< Nothing is hashed: each axis keeps its first sample, and then one in every `one_in`.
  };

  /// An `out=` form tries every layout of `out` on each sample that has `shows_layouts`. This limits how many
  /// samples keep that flag.
  struct OutLayouts {
    std::size_t limit = SIZE_MAX;
    std::vector<DType> unlimited_in;
  };

  std::vector<Rule> rules;
  uint64_t otherwise = 1;  ///< As `one_in`, for a sample that no rule matches.
  Key key = Key::stable_name;
  OutLayouts out_layouts;
  /// Whether a request with crossings, as under --thorough, is exempt.
  bool keeps_all_when_crossing = false;
};

/// Removes the samples that the thinning does not keep. One that the user asked for always stays.
void thin(std::vector<Sample>& samples, DType dtype, const Thinning& thinning);

/// The samples of `base` that the thinning keeps, in their order.
Generator thinned(Generator base, Thinning thinning);

/// float32 keeps every sample. Other dtypes keep one in `one_in` of the samples that vary sizes or layouts,
/// and all the others.
Thinning by_geometry(uint64_t one_in);

// Tests for rules.

/// Whether it is the contiguous call from which Sampler::layouts() makes the other layouts.
bool is_layout_base(const Sample& sample);
/// Whether it varies the sizes, and has a tensor without elements.
bool is_empty_size(const Sample& sample);
/// Whether each of its tensors has at most 2^15 elements.
bool is_small(const Sample& sample);

/// The small samples of `base`, for an op that calls the kernel of another op, which gets the large ones.
/// Each is changed by `adapt`, and left out if that returns false.
Generator small_samples(Generator base, std::function<bool(Sample&)> adapt = {});

}  // namespace crossref::inline opinfo
