#include "opinfo/samples/convolution.h"

#include <algorithm>

#include "opinfo/samples/products.h"
#include "opinfo/samples/windows.h"

namespace crossref::inline opinfo {
namespace {

using Convolutions = std::vector<Convolution>;
using TensorNames = std::vector<std::string>;

Shape in_full(const Shape& list, std::size_t dims, int64_t usual) {
  return list.size() > 1 ? list : Shape(dims, list.empty() ? usual : list[0]);
}

Arguments channels_last(Arguments args, const TensorNames& names) {
  for (const std::string& name : names) {
    TensorSpec& tensor = args.tensor(name);
    tensor.strides = channels_last_strides(tensor.sizes);
  }
  return args;
}

void add(Sampler& s, std::string_view kind, const Convolutions& list) {
  for (const Convolution& conv : list) s.add(text("{}/{}", kind, conv.tag()), conv.call(s));
}

/// Libraries choose a kernel by shape and by memory format together, and the input or the weight alone
/// decides the format.
void add_in_each_format(Sampler& s, std::string_view kind, const Convolutions& list) {
  add(s, kind, list);
  for (const Convolution& conv : list) {
    for (const TensorNames& names :
         {TensorNames{"input"}, TensorNames{"weight"}, TensorNames{"input", "weight"}}) {
      s.add(text("{}/{}/{}:channels_last", kind, conv.tag(), join(names, ":channels_last,")),
            channels_last(conv.call(s), names));
    }
  }
}

void add_values(Sampler& s, const Convolution& conv) {
  product_values(s, conv.tag(), conv.call(s), {"input", "weight", "bias"});
}

/// A low-precision accumulator stops growing on many terms of one sign, and a sum that is exact shows any
/// lost term.
void add_long_sums(Sampler& s, const Convolutions& list) {
  add(s, "long_sum", list);
  for (const Convolution& conv : list)
    s.values(conv.tag(), conv.call(s), {"input", "weight"}, {Values::positive, Values::ties});
}

void add_mixes(Sampler& s, int count, std::size_t dims, bool transposed) {
  const std::size_t first = s.samples().size();
  s.mixes(count, {"input", "weight"}, [&](Random& random) {
    Convolution conv = {.groups = random.pick({1, 1, 2, 3}), .transposed = transposed, .bias = random.coin()};
    conv.input = {random.between(1, 3), conv.groups * random.between(1, 5)};
    conv.out_channels = conv.groups * random.between(2, 6);
    for (std::size_t d = 0; d < dims; ++d) {
      conv.kernel.push_back(random.between(1, dims == 3 ? 3 : 4));
      conv.stride.push_back(random.pick({1, 1, 2, 3}));
      conv.dilation.push_back(random.pick({1, 1, 1, 2}));
      conv.padding.push_back(random.between(0, conv.kernel[d] / 2));
      conv.output_padding.push_back(transposed ? random.between(0, conv.stride[d] - 1) : 0);
      const int64_t least = transposed ? 3 : (conv.kernel[d] - 1) * conv.dilation[d] + conv.stride[d] + 1;
      conv.input.push_back(least + random.between(0, dims == 3 ? 2 : 8));
    }
    return conv.call(s);
  });
  // The name gets the same prefix as in tag(), so that a table can select one kind of convolution.
  for (std::size_t i = first; i < s.samples().size(); ++i) {
    std::string& name = s.samples()[i].name;
    name.insert(name.find('/') + 1, text("{}{}d/", transposed ? "transposed" : "", dims));
  }
}

void sizes_2d(Sampler& s) {
  add(s, "empty", {{{0, 3, 6, 7}, 4, {3}}});
  add(s, "size",
      {{.input = {1, 1, 1, 1}, .kernel = {1}, .bias = false},
       {{1, 1, 6, 7}, 1, {3}},
       {{2, 3, 4, 5}, 9, {4, 5}},
       {{2, 3, 1, 2}, 5, {3}, {}, {1}},
       {{2, 3, 19, 1}, 4, {3, 1}},
       {{17, 3, 6, 5}, 4, {3}, {}, {1}},
       {{1, 3, 30, 34}, 16, {7}, {2}, {3}},
       {{2, 3, 16, 24}, 12, {8}, {8}},
       {{1, 2, 20, 21}, 3, {11}, {}, {5}},
       {{1, 6, 67, 65}, 4, {3}, {}, {1}}});
  for (const int64_t size : {1, 7, 8, 9, 16, 17, 31, 32, 33, 64, 65, 129}) {
    add(s, "channels", {{{2, size, 4, 5}, 3, {3}, {}, {1}}, {{2, 5, 4, 5}, size, {3}, {}, {1}}});
    add(s, "width", {{{2, 2, 3, size}, 3, {3}, {}, {1}}});
  }
  add_long_sums(s, {{{2, 257, 4, 5}, 3, {3}}, {{2, 2051, 2, 3}, 3, {1}}});
  add(s, "many_batches", {{{65537, 1, 1, 1}, 1, {1}}});
  add(s, "many_rows", {{{1, 1, 65539, 1}, 1, {3, 1}}});
  s.past_2_31(Convolution{{7, 3, 31, 33}, 1, {2}, {2}}.call(s), {"input"});
}

void arguments_2d(Sampler& s) {
  const Shape input = {2, 4, 9, 11};
  add(s, "kernel", {{input, 6, {2}}, {input, 6, {1, 3}}, {input, 6, {4, 2}}, {input, 6, {5}, {}, {2}}});
  add(s, "stride",
      {{input, 6, {3}, {2}}, {input, 6, {3}, {1, 2}}, {input, 6, {2}, {3, 4}}, {input, 6, {3}, {12}}});
  add(s, "padding",
      {{input, 6, {3}, {}, {0, 1}},
       {input, 6, {3}, {2}, {2, 1}},
       {input, 6, {2}, {}, {3}},
       {input, 6, {1}, {}, {1}}});
  add(s, "dilation",
      {{input, 6, {3}, {}, {}, {2}},
       {input, 6, {3}, {}, {1}, {1, 3}},
       {input, 6, {3, 2}, {2, 3}, {1, 2}, {3, 2}},
       {input, 6, {3}, {}, {12}, {12}}});
  add(s, "no_bias",
      {{.input = input, .out_channels = 6, .kernel = {3}, .bias = false},
       {.input = input, .out_channels = 6, .kernel = {3}, .stride = {2}, .padding = {1}, .bias = false},
       {.input = input, .out_channels = 4, .kernel = {3}, .groups = 4, .bias = false}});
  const Convolution spelt = {input, 6, {3}, {2}, {1}, {2}};
  const Arguments lists_of_one = {
      {"stride", Shape{2}}, {"padding", Shape{1}}, {"dilation", Shape{2}}, {"output_padding", Shape{0}}};
  s.add("lists_of_one/" + spelt.tag(), spelt.call(s).with(lists_of_one));
  add_in_each_format(s, "format",
                     {{{1, 4, 6, 7}, 5, {3}, {}, {1}},
                      {{2, 16, 8, 8}, 32, {3}, {}, {1}},
                      {{2, 19, 7, 6}, 21, {3, 2}, {2, 1}, {1, 0}},
                      {input, 6, {3}, {}, {2}, {2}},
                      {{2, 1, 6, 7}, 5, {3}},
                      {{2, 5, 1, 1}, 9, {3}, {}, {1}}});
  add_in_each_format(s, "pointwise", {{{2, 24, 5, 6}, 17, {1}}, {{2, 8, 7, 6}, 16, {1}, {2}}});
  add_in_each_format(s, "groups",
                     {{input, 6, {3}, {}, {1}, {}, 2}, {{2, 24, 5, 6}, 48, {3}, {2}, {1}, {}, 3}});
  add_in_each_format(s, "depthwise",
                     {{{2, 19, 7, 9}, 19, {3}, {}, {1}, {}, 19},
                      {{2, 32, 8, 7}, 32, {5}, {2}, {2}, {}, 32},
                      {input, 12, {3}, {}, {2}, {2}, 4}});
}

}  // namespace

Arguments Convolution::call(const Sampler& s) const {
  const std::size_t dims = input.size() - 2;
  Shape weight = transposed ? Shape{input[1], out_channels / groups} : Shape{out_channels, input[1] / groups};
  for (const int64_t size : in_full(kernel, dims, 1)) weight.push_back(size);
  return {{"input", s.tensor(input)},
          {"weight", s.tensor(weight)},
          {"bias", bias ? Value(s.tensor({out_channels})) : Value(none)},
          {"stride", in_full(stride, dims, 1)},
          {"padding", in_full(padding, dims, 0)},
          {"dilation", in_full(dilation, dims, 1)},
          {"transposed", transposed},
          {"output_padding", in_full(output_padding, dims, 0)},
          {"groups", groups}};
}

std::string Convolution::tag() const {
  std::string tag = text("{}{}d/{}/o{}/k{}", transposed ? "transposed" : "", input.size() - 2, label(input),
                         out_channels, label(kernel));
  if (!stride.empty()) tag += "/s" + label(stride);
  if (!padding.empty()) tag += "/p" + label(padding);
  if (!dilation.empty()) tag += "/d" + label(dilation);
  if (groups != 1) tag += text("/g{}", groups);
  if (!output_padding.empty()) tag += "/op" + label(output_padding);
  return tag;
}

void convolution_2d_samples(Sampler& s) {
  sizes_2d(s);
  arguments_2d(s);
  for (const Convolution& conv :
       Convolutions{{{2, 4, 7, 9}, 6, {3, 2}}, {{1, 3, 1, 12}, 5, {1, 3}, {}, {0, 1}}})
    s.layouts(conv.tag(), conv.call(s));
  add_values(s, {{2, 5, 6, 9}, 7, {3}, {}, {1}});
  using enum Values;
  for (const Convolution& conv :
       Convolutions{{{2, 9, 5, 6}, 10, {3}, {}, {1}}, {{2, 9, 5, 6}, 9, {3}, {}, {1}, {}, 9}}) {
    s.values(conv.tag() + "/channels_last", channels_last(conv.call(s), {"input", "weight"}),
             {"input", "weight"}, {positive, nan_body, inf_tail});
  }
  add_mixes(s, 14, 2, false);
}

void convolution_1d_and_3d_samples(Sampler& s) {
  const Shape line = {2, 4, 23};
  const Shape volume = {2, 4, 5, 6, 7};
  add(s, "empty", {{{0, 3, 9}, 4, {3}}, {{0, 2, 3, 4, 5}, 4, {2}}});
  add(s, "size",
      {{line, 6, {1}}, {{1, 17, 130}, 9, {5}, {}, {2}}, {volume, 6, {1}}, {{1, 3, 1, 5, 6}, 4, {1, 3, 3}}});
  add(s, "stride", {{line, 6, {4}, {3}}, {volume, 6, {2}, {1, 2, 3}}});
  add(s, "padding", {{line, 6, {3}, {}, {4}}, {volume, 6, {3}, {}, {2, 0, 1}}});
  add(s, "dilation", {{line, 6, {3}, {2}, {1}, {4}}, {volume, 6, {2}, {}, {1}, {3, 1, 2}}});
  add(s, "no_bias",
      {{.input = line, .out_channels = 6, .kernel = {3}, .bias = false},
       {.input = volume, .out_channels = 6, .kernel = {2}, .bias = false}});
  add_in_each_format(s, "groups", {{line, 6, {3}, {}, {}, {}, 2}, {volume, 6, {2}, {}, {}, {}, 2}});
  add_in_each_format(s, "depthwise",
                     {{{2, 18, 21}, 18, {4}, {}, {3}, {}, 18}, {volume, 4, {3}, {}, {1}, {}, 4}});
  add_in_each_format(s, "format", {{{1, 3, 4, 5, 6}, 5, {2}}, {{2, 16, 4, 4, 5}, 17, {3}, {}, {1}}});
  add_long_sums(s, {{{2, 2, 1035}, 3, {1025}}, {{1, 67, 4, 4, 5}, 3, {3}}});
  using enum Values;
  for (const Convolution& conv :
       Convolutions{{line, 6, {3}, {}, {1}}, {{2, 3, 4, 5, 6}, 4, {2, 3, 2}, {}, {1}}}) {
    s.layouts(conv.tag(), conv.call(s));
    s.values(conv.tag(), conv.call(s), {"input", "weight"}, {nan_body, inf_tail, integer_extremes});
  }
  add_mixes(s, 4, 1, false);
  add_mixes(s, 4, 3, false);
}

void transposed_convolution_samples(Sampler& s) {
  const auto transposed = [](Convolution conv, const Shape& output_padding = {}) {
    conv.transposed = true;
    conv.output_padding = output_padding;
    return conv;
  };
  const Shape line = {2, 4, 11};
  const Shape image = {2, 4, 5, 6};
  const Shape volume = {2, 4, 3, 4, 5};
  add(s, "empty", {transposed({{0, 4, 5, 6}, 3, {3}})});
  add(s, "size",
      {transposed({line, 6, {3}}), transposed({image, 4, {3, 2}}), transposed({volume, 6, {2}}),
       transposed({{2, 7, 1, 1}, 5, {4}}), transposed({{1, 33, 9, 17}, 18, {4}, {2}, {1}})});
  add(s, "kernel", {transposed({line, 6, {7}, {2}})});
  // A stride past the kernel leaves results that have nothing but the bias.
  add(s, "stride",
      {transposed({line, 6, {2}, {5}}), transposed({image, 6, {2}, {2}}),
       transposed({image, 6, {1, 2}, {2, 3}}), transposed({volume, 6, {2}, {1, 2, 3}})});
  add(s, "padding", {transposed({image, 6, {3}, {}, {1, 0}}), transposed({image, 6, {2}, {3}, {3, 2}})});
  add(s, "dilation",
      {transposed({line, 6, {3}, {2}, {1}, {2}}), transposed({image, 6, {3}, {2}, {1}, {2, 3}}),
       transposed({volume, 3, {2}, {}, {}, {3, 1, 2}})});
  add(s, "output_padding",
      {transposed({line, 6, {3}, {3}}, {2}), transposed({image, 6, {3}, {2}, {1}}, {1}),
       transposed({image, 6, {2}, {3}}, {0, 2}), transposed({image, 6, {2}, {}, {}, {3}}, {2, 1}),
       transposed({volume, 3, {2}, {2, 2, 3}, {1}}, {1, 0, 2})});
  add(s, "no_bias",
      {transposed({.input = image, .out_channels = 6, .kernel = {2}, .stride = {3}, .bias = false})});
  add_in_each_format(s, "format", {transposed({volume, 6, {2}, {2}})});
  add_in_each_format(
      s, "groups",
      {transposed({line, 6, {3}, {2}, {}, {}, 2}), transposed({image, 6, {3}, {2}, {1}, {}, 2})});
  add_in_each_format(s, "depthwise", {transposed({{2, 17, 4, 5}, 17, {4}, {2}, {1}, {}, 17})});
  add_long_sums(s, {transposed({{2, 1027, 2, 3}, 3, {2}, {2}}), transposed({{1, 1, 20, 20}, 2, {19}})});
  const Convolution plain = transposed({image, 6, {3}, {2}, {1}});
  s.layouts(plain.tag(), plain.call(s));
  using enum Values;
  s.values(plain.tag(), plain.call(s), {"input", "weight"}, {ties, nan_body, inf_tail, integer_extremes});
  for (const std::size_t dims : {1, 2, 3}) add_mixes(s, 3, dims, true);
}

void invalid_convolutions(Sampler& s) {
  const Arguments args = Convolution{{2, 4, 6, 7}, 6, {3}}.call(s);
  s.add("channels_differ", args.with({{"input", s.tensor({2, 5, 6, 7})}}));
  s.add("ranks_differ", args.with({{"input", s.tensor({2, 4, 6, 7, 3})}}));
  s.add("bias_too_short", args.with({{"bias", s.tensor({5})}}));
  s.add("kernel_too_large", args.with({{"weight", s.tensor({6, 4, 8, 3})}}));
  s.add("zero_stride", args.with({{"stride", Shape{1, 0}}}));
  s.add("negative_padding", args.with({{"padding", Shape{-1, 0}}}));
  s.add("zero_dilation", args.with({{"dilation", Shape{0, 1}}}));
  s.add("zero_groups", args.with({{"groups", 0}}));
  s.add("groups_do_not_divide", args.with({{"weight", s.tensor({6, 1, 3, 3})}, {"groups", 4}}));
  const Convolution extra = {
      .input = {2, 4, 5, 6}, .kernel = {3}, .stride = {2}, .transposed = true, .output_padding = {2}};
  s.add("output_padding_too_large", extra.call(s));
}

Layout convolution_layout(const LayoutQuestion& question) {
  const Array& input = question.args.tensor("input");
  const Array& weight = question.args.tensor("weight");
  const Shape contiguous = contiguous_strides(question.sizes);
  if (input.rank() == 3) {
    // A 3-d tensor has no channels-last format, but ATen runs it through the 2-d kernel, which may detect
    // one.
    using window::suggests_channels_last_1d;
    if (!suggests_channels_last_1d(input) && !suggests_channels_last_1d(weight)) return {{contiguous}};
    return {{contiguous, channels_last_strides(question.sizes)}};
  }
  Layout layout = layout::memory_format_of({"input", "weight"})(question);
  // Only oneDNN has 3-d channels-last kernels for the CPU, and cuDNN has none for float64.
  if (question.device == "cpu" ? input.rank() == 5 : input.dtype == DType::float64) {
    if (layout.strides[0] != contiguous) layout.strides.push_back(contiguous);
  }
  return layout;
}

std::vector<Implied> implied_convolution_arguments() {
  const auto in_each_dimension = [](int64_t usual) {
    return [usual](const Arguments& others) -> Value {
      return Shape(std::max<std::size_t>(others.tensor("weight").sizes.size(), 3) - 2, usual);
    };
  };
  return {{"stride", in_each_dimension(1)},
          {"padding", in_each_dimension(0)},
          {"dilation", in_each_dimension(1)},
          {"output_padding", in_each_dimension(0)},
          {"groups", [](const Arguments&) { return Value(1); }}};
}

}  // namespace crossref::inline opinfo
