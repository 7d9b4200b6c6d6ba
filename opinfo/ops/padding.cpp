// Padding.
#include "reference/padding.h"

#include "opinfo/op_info.h"

namespace crossref {
namespace {

Arguments pad_call(const TensorSpec& self, const Shape& padding) {
  return {{"self", self}, {"padding", padding}};
}

void pad_samples(Sampler& s) {
  const Shape uneven = {1, 2, 3, 0};
  for (const int64_t width : {1, 2, 7, 16, 33, 257}) {
    s.add(text("size/2x3x4x{}", width), pad_call(s.tensor({2, 3, 4, width}), uneven));
    const TensorSpec image = s.tensor({2, width + 1, 3, 4});
    s.add("channels_last/" + label(image.sizes),
          pad_call(*arranged(image, Arrangement::channels_last), uneven));
  }
  s.add("size/1x1x1", pad_call(s.tensor({1, 1, 1}), {2, 1, 1, 2}));
  s.add("empty/0x3x4x5", pad_call(s.tensor({0, 3, 4, 5}), uneven));
  if (s.dtype() == DType::float32) {
    s.add("many_rows/batch", pad_call(s.tensor({65537, 1, 1, 2}), {1, 0, 0, 0}));
    s.add("many_rows/channels", pad_call(s.tensor({65537, 1, 2}), {1, 0, 0, 0}));
  }
  const std::vector<std::pair<std::string, Shape>> paddings = {
      {"none", {0, 0, 0, 0}},     {"even", {1, 1, 1, 1}},        {"wider_than_input", {9, 11, 7, 8}},
      {"crop", {-1, -2, -1, -1}}, {"crop_left", {-2, 3, 1, -1}}, {"crop_right", {2, -3, -2, 1}}};
  for (const auto& [name, padding] : paddings) {
    const TensorSpec image = s.tensor({2, 3, 5, 6});
    s.add("padding/" + name, pad_call(image, padding));
    s.add("channels_last/padding/" + name, pad_call(*arranged(image, Arrangement::channels_last), padding));
  }
  s.layouts("2x4x5x6", pad_call(s.tensor({2, 4, 5, 6}), uneven));
  s.layouts("3x1x6", pad_call(s.tensor({3, 1, 6}), uneven));
  using enum Values;
  s.values("2x4x5", pad_call(s.tensor({2, 4, 5}), {1, 2, 3, 1}), {"self"},
           {wide, tiny, huge, nan_first, nan_tail, minus_inf, integer_extremes});
  s.past_2_31(pad_call(s.tensor({3, 5, 61, 67}), uneven), {"self"});
  s.mixes(6, {"self"}, [&](Random& random) {
    Shape sizes(random.between(3, 4));
    for (int64_t& size : sizes) size = random.between(3, 9);
    Shape padding(4);
    for (int64_t& side : padding) side = random.between(-1, 4);
    return pad_call(s.tensor(sizes), padding);
  });
}

void wrong_padding(Sampler& s) {
  s.add("two_dims", pad_call(s.tensor({4, 5}), {1, 1, 1, 1}));
  s.add("no_channels", pad_call(s.tensor({2, 0, 4, 5}), {1, 1, 1, 1}));
  s.add("two_paddings", pad_call(s.tensor({2, 4, 5}), {1, 1}));
  s.add("nothing_left", pad_call(s.tensor({2, 4, 5}), {-3, -3, -3, -3}));
}

Layout pad_layout(const LayoutQuestion& question) {
  Layout allowed = layout::memory_format_of({"self"})(question);
  // ATen has a channels-last kernel only on the CPU.
  if (question.device != "cpu") allowed.strides.push_back(contiguous_strides(question.sizes));
  return allowed;
}

const bool registered = register_ops({
    {
        .name = "aten::replication_pad2d",
        .dtypes = numeric_types(),
        .samples = pad_samples,
        .invalid = wrong_padding,
        .reference = reference::replication_pad2d,
        .layout = pad_layout,
        .accuracy = {.exact = always},
    },
});

}  // namespace
}  // namespace crossref
