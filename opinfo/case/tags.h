// Tags: typed descriptions of a case. They are used to match table entries, thin out samples, choose cases
// for the gradient check and group failures. All tags except the axis are computed from the case's arguments,
// so crossed, shrunk and captured cases have them too.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

enum class LayoutTag : uint8_t {
  contiguous,
  offset,            ///< Contiguous, but not at the start of its storage.
  odd_unit_strides,  ///< Contiguous, with unusual strides on dimensions of size 1.
  padded,            ///< Dense rows with gaps between them.
  far,               ///< Some element lies 2^31 or more elements into its storage.
  channels_last,
  transposed,  ///< Dense, in any other order.
  sliced,      ///< Gaps within a row.
  expanded,
};

enum class ValuesTag : uint8_t {
  ordinary,
  positive,
  negative,
  large_mean,  ///< A large mean of either sign, with a small spread.
  small,
  tiny,
  huge,
  wide,
  ties,  ///< A few values, so that many elements are equal.
  zeros,
  constant,
  given,  ///< From a file, or another op's result.
  unset,
};

/// Classifies a case by the longest dimension of any tensor: `single` is 1, `small` is up to 128, `medium` is
/// below 1,024, and `large` is below 16,384.
enum class SizeTag : uint8_t { empty, single, small, medium, large, very_large };

inline constexpr std::array<std::string_view, 10> axis_names = {
    "argument", "size", "layout", "values", "structure", "state", "example", "mix", "crossed", "invalid"};
inline constexpr std::array<std::string_view, 9> layout_tag_names = {
    "contiguous",    "offset",     "odd_unit_strides", "padded",  "far",
    "channels_last", "transposed", "sliced",           "expanded"};
inline constexpr std::array<std::string_view, 13> values_tag_names = {
    "ordinary", "positive", "negative", "large_mean", "small", "tiny", "huge",
    "wide",     "ties",     "zeros",    "constant",   "given", "unset"};
inline constexpr std::array<std::string_view, 6> size_tag_names = {"empty",  "single", "small",
                                                                   "medium", "large",  "very_large"};

constexpr std::string_view name(Axis axis) { return axis_names[static_cast<std::size_t>(axis)]; }
constexpr std::string_view name(LayoutTag tag) { return layout_tag_names[static_cast<std::size_t>(tag)]; }
constexpr std::string_view name(ValuesTag tag) { return values_tag_names[static_cast<std::size_t>(tag)]; }
constexpr std::string_view name(SizeTag tag) { return size_tag_names[static_cast<std::size_t>(tag)]; }

struct TensorTags {
  std::string name;
  Shape sizes;
  LayoutTag layout = LayoutTag::contiguous;
  ValuesTag values = ValuesTag::ordinary;
  // Whether it also holds these special values.
  bool nan = false;
  bool inf = false;
  bool minus_inf = false;

  [[nodiscard]] bool is_contiguous() const { return layout <= LayoutTag::odd_unit_strides; }
  [[nodiscard]] bool is_finite() const { return !nan && !inf && !minus_inf; }
};

/// An argument that is not a tensor.
struct ArgumentTag {
  std::string name;
  std::string value;  ///< As Python spells it.
};

struct Tags {
  Axis axis = Axis::argument;
  SizeTag size = SizeTag::single;
  std::vector<TensorTags> tensors;
  std::vector<ArgumentTag> arguments;

  [[nodiscard]] bool has_values(ValuesTag kind) const {
    return std::ranges::find(tensors, kind, &TensorTags::values) != tensors.end();
  }
};

LayoutTag layout_tag(const TensorSpec& tensor);
TensorTags tags_of(const std::string& name, const TensorSpec& tensor);
Tags tags_of(Axis axis, const Arguments& args);
inline Tags tags_of(const Case& call) { return tags_of(call.axis, call.args); }

/// The axis that the first part of a sample's name stands for. A case file stores the name but not the axis.
Axis axis_of_sample(std::string_view sample);

}  // namespace crossref::inline opinfo
