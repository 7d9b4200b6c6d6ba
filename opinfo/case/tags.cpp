#include "opinfo/case/tags.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "opinfo/case/strides.h"

namespace crossref::inline opinfo {
namespace {

/// The tag for values of about this magnitude, or `otherwise` if the magnitude is unremarkable.
ValuesTag by_magnitude(double size, ValuesTag otherwise) {
  if (size == 0) return ValuesTag::zeros;
  if (size <= 1e-4) return ValuesTag::tiny;
  if (size <= 1e-2) return ValuesTag::small;
  return size >= 2000 ? ValuesTag::huge : otherwise;
}

ValuesTag between(double low, double high, ValuesTag of_both_signs) {
  const double size = std::max(std::abs(low), std::abs(high));
  if (low == high) return by_magnitude(size, ValuesTag::constant);
  if (size >= 64 && high - low <= size / 8) return ValuesTag::large_mean;
  return by_magnitude(size, low > 0 ? ValuesTag::positive : high < 0 ? ValuesTag::negative : of_both_signs);
}

ValuesTag values_tag(const Fill& fill, int64_t count) {
  const auto number = [&](std::size_t i) { return as_double(fill.numbers[i]); };
  switch (fill.kind) {
    case Fill::Kind::normal:
      return between(number(0) - 2 * number(1), number(0) + 2 * number(1), ValuesTag::ordinary);
    case Fill::Kind::uniform:
      return between(number(0), number(1), ValuesTag::ordinary);
    case Fill::Kind::integers:
      return between(number(0) * number(2), number(1) * number(2), ValuesTag::ties);
    case Fill::Kind::exponents:
      return ValuesTag::wide;
    case Fill::Kind::ramp:
      return ValuesTag::ordinary;
    case Fill::Kind::unset:
      return ValuesTag::unset;
    case Fill::Kind::choice:
    case Fill::Kind::values:
      break;
  }
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Number& each : fill.numbers) {
    if (!std::isfinite(as_double(each))) continue;
    low = std::min(low, as_double(each));
    high = std::max(high, as_double(each));
  }
  if (low > high) return ValuesTag::ordinary;
  return between(low, high, std::ssize(fill.numbers) < count ? ValuesTag::ties : ValuesTag::ordinary);
}

std::string spelt(const Value& value) {
  if (const auto* flag = value.as<bool>()) return *flag ? "True" : "False";
  if (const auto* whole = value.as<int64_t>()) return std::to_string(*whole);
  if (const auto* real = value.as<double>()) return text("{}", *real);
  if (const auto* word = value.as<std::string>()) return *word;
  const auto* list = value.as<Value::List>();
  if (list == nullptr) return value.is_none() ? "None" : "Tensor";
  std::vector<std::string> items(list->size());
  std::ranges::transform(*list, items.begin(), spelt);
  return text("[{}]", join(items, ", "));
}

}  // namespace

LayoutTag layout_tag(const TensorSpec& tensor) {
  const LayoutTag dense = tensor.offset == 0 ? LayoutTag::contiguous : LayoutTag::offset;
  if (!tensor.strides) return dense;
  const Shape& sizes = tensor.sizes;
  const Shape& strides = *tensor.strides;
  const Shape plain = contiguous_strides(sizes);
  if (strides == plain || numel(sizes) == 0) return dense;
  if (same_strides(sizes, strides, plain)) return tensor.offset == 0 ? LayoutTag::odd_unit_strides : dense;
  if (is_expanded(sizes, strides)) return LayoutTag::expanded;
  if (is_dense(sizes, strides))
    return suggests_channels_last(sizes, strides) ? LayoutTag::channels_last : LayoutTag::transposed;
  if (tensor.storage_elements() > int64_t{1} << 31) return LayoutTag::far;
  return strides.back() == 1 ? LayoutTag::padded : LayoutTag::sliced;
}

TensorTags tags_of(const std::string& name, const TensorSpec& tensor) {
  TensorTags tags{
      .name = name, .sizes = tensor.sizes, .layout = layout_tag(tensor), .values = ValuesTag::given};
  if (tensor.stored || tensor.from) return tags;
  tags.values = values_tag(tensor.fill, numel(tensor.sizes));
  if (is_whole(tensor.dtype) && tags.values == ValuesTag::ties) tags.values = ValuesTag::ordinary;
  const auto note = [&](const Number& number) {
    const double value = as_double(number);
    tags.nan = tags.nan || std::isnan(value);
    tags.inf = tags.inf || value == HUGE_VAL;
    tags.minus_inf = tags.minus_inf || value == -HUGE_VAL;
  };
  std::ranges::for_each(tensor.fill.numbers, note);
  std::ranges::for_each(tensor.fill.patches, note, &Patch::value);
  return tags;
}

Tags tags_of(Axis axis, const Arguments& args) {
  Tags tags{.axis = axis};
  int64_t longest = 1;
  bool is_empty = false;
  args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    tags.tensors.push_back(tags_of(name, tensor));
    is_empty = is_empty || numel(tensor.sizes) == 0;
    for (const int64_t size : tensor.sizes) longest = std::max(longest, size);
  });
  tags.size = is_empty          ? SizeTag::empty
              : longest == 1    ? SizeTag::single
              : longest <= 128  ? SizeTag::small
              : longest < 1024  ? SizeTag::medium
              : longest < 16384 ? SizeTag::large
                                : SizeTag::very_large;
  for (const auto& [name, value] : args.items) {
    if (value.as<TensorSpec>() == nullptr) tags.arguments.push_back({name, spelt(value)});
  }
  return tags;
}

Axis axis_of_sample(std::string_view sample) {
  using enum Axis;
  static const std::map<std::string_view, Axis> starts = {{"size", size},
                                                          {"empty", size},
                                                          {"long_row", size},
                                                          {"many_rows", size},
                                                          {"channels", size},
                                                          {"past_2_31", size},
                                                          {"layout", layout},
                                                          {"positive", values},
                                                          {"negative", values},
                                                          {"large_mean", values},
                                                          {"large_negative", values},
                                                          {"small", values},
                                                          {"tiny", values},
                                                          {"huge", values},
                                                          {"wide", values},
                                                          {"binades", values},
                                                          {"ties", values},
                                                          {"halves", values},
                                                          {"zeros", values},
                                                          {"constant", values},
                                                          {"large_tail", values},
                                                          {"special_values", values},
                                                          {"integer_extremes", values},
                                                          {"range", values},
                                                          {"masked_row", values},
                                                          {"masked_prefix", values},
                                                          {"masked_suffix", values},
                                                          {"masked_by_lowest", values},
                                                          {"structure", structure},
                                                          {"state", state},
                                                          {"example", example},
                                                          {"mix", mix},
                                                          {"crossed", crossed},
                                                          {"invalid", invalid}};
  const auto found = starts.find(sample.substr(0, sample.find('/')));
  return found == starts.end() ? argument : found->second;
}

}  // namespace crossref::inline opinfo
