// Convolution. opinfo/convolutions.cpp has its samples.
#include "reference/convolution.h"

#include <algorithm>

#include "opinfo/convolutions.h"
#include "opinfo/forms.h"

namespace crossref {
namespace {

/// Of the integer types, ATen's dilated and transposed kernels take only int64.
void drop_calls_without_a_kernel(Sampler& s) {
  if (s.floating() || s.dtype() == DType::int64) return;
  std::erase_if(s.samples(), [](const Sample& sample) {
    return sample.args.flag("transposed") || std::ranges::max(sample.args.integers("dilation")) > 1;
  });
}

Arguments plain(const Arguments& args) { return omitting(args, {"transposed", "output_padding"}); }

/// Those of `base` that are plain convolutions in `dims` dimensions.
Generator plain_samples(int64_t dims, Generator base) {
  return small_samples(all_of({std::move(base), drop_calls_without_a_kernel}), [dims](Sample& sample) {
    const bool fits =
        !sample.args.flag("transposed") && std::ssize(sample.args.tensor("weight").sizes) == dims + 2;
    sample.args = plain(sample.args);
    return fits;
  });
}

/// An input without a batch dimension, and a call that leaves out every optional argument.
Generator short_forms(const Convolution& conv) {
  return [conv](Sampler& s) {
    const TensorSpec input = s.tensor(Shape(conv.input.begin() + 1, conv.input.end()));
    const Arguments args = plain(conv.call(s)).with({{"input", input}});
    s.layouts("unbatched/" + conv.tag(), args);
    s.add("defaults/" + conv.tag(), omitting(conv.call(s), {"bias", "stride", "padding", "dilation",
                                                            "transposed", "output_padding", "groups"}));
  };
}

void invalid_conv1d(Sampler& s) {
  const Arguments args = plain(Convolution{{2, 4, 7}, 6, {3}}.call(s));
  s.add("channels_differ", args.with({{"input", s.tensor({2, 5, 7})}}));
  s.add("rank_too_high", plain(Convolution{{2, 4, 6, 7}, 6, {3}}.call(s)));
  s.add("bias_too_short", args.with({{"bias", s.tensor({5})}}));
  s.add("kernel_too_large", args.with({{"weight", s.tensor({6, 4, 8})}}));
  s.add("zero_stride", args.with({{"stride", Shape{0}}}));
  s.add("negative_padding", args.with({{"padding", Shape{-1}}}));
}

/// An input without a batch dimension is laid out as a batch of one.
Layout layout_in_any_batch(const LayoutQuestion& question) {
  const Array& input = question.args.tensor("input");
  const Array& weight = question.args.tensor("weight");
  if (input.rank() == weight.rank()) return convolution_layout(question);
  const auto prefixed = [](int64_t first, Shape rest) {
    rest.insert(rest.begin(), first);
    return rest;
  };
  const Args batched = {
      {"input", Array{.dtype = input.dtype,
                      .sizes = prefixed(1, input.sizes),
                      .strides = prefixed(input.sizes[0] * input.strides[0], input.strides)}},
      {"weight", Array{.sizes = weight.sizes, .strides = weight.strides}}};
  Layout layout = convolution_layout({batched, 0, prefixed(1, question.sizes), question.device});
  for (Shape& strides : layout.strides) strides.erase(strides.begin());
  return layout;
}

const bool registered = register_ops({
    {
        .name = "aten::convolution",
        .dtypes = numeric_types(),
        .samples = all_of({convolution_2d_samples, convolution_1d_and_3d_samples,
                           transposed_convolution_samples, drop_calls_without_a_kernel}),
        .invalid = invalid_convolutions,
        .reference = reference::convolution,
        .layout = convolution_layout,
        .accuracy = {.reduces = reference::convolution_terms, .matrix_product = true},
        .implied = implied_convolution_arguments(),
    },
    {
        .name = "aten::conv1d",
        .dtypes = numeric_types(),
        .samples =
            all_of({plain_samples(1, convolution_1d_and_3d_samples), short_forms({{1, 4, 23}, 6, {3}})}),
        .invalid = invalid_conv1d,
        .reference = reference::conv1d,
        .layout = layout_in_any_batch,
        .accuracy = {.reduces = reference::convolution_terms, .matrix_product = true},
    },
    {
        .name = "aten::conv2d",
        .dtypes = numeric_types(),
        .samples = all_of({plain_samples(2, convolution_2d_samples), short_forms({{1, 4, 7, 9}, 6, {3, 2}})}),
        .invalid = plain_samples(2, invalid_convolutions),
        .reference = reference::conv2d,
        .layout = layout_in_any_batch,
        .accuracy = {.reduces = reference::convolution_terms, .matrix_product = true},
    },
});

}  // namespace
}  // namespace crossref
