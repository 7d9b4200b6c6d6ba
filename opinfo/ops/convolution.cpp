// Convolution, and its gradients. opinfo/samples/convolution.cpp has the forward samples.
#include "reference/convolution.h"

#include <algorithm>

#include "opinfo/samples/adapt.h"
#include "opinfo/samples/convolution.h"
#include "opinfo/samples/products.h"
#include "opinfo/samples/thinning.h"
#include "opinfo/samples/windows.h"

namespace crossref::inline opinfo::convolution_ops {
namespace {

using namespace window;

/// Of the integer types, ATen's dilated and transposed kernels take only int64.
void drop_calls_without_a_kernel(Sampler& s) {
  if (!is_whole(s.dtype()) || s.dtype() == DType::int64) return;
  std::erase_if(s.samples(), [](const Sample& sample) {
    return sample.args.flag("transposed") || std::ranges::max(sample.args.integers("dilation")) > 1;
  });
}

std::vector<DType> floating_and_int64() {
  std::vector<DType> types = floating_types();
  types.push_back(DType::int64);
  return types;
}

/// The kind of convolution that an op computes.
struct Kind {
  int64_t dims = 2;
  bool transposed = false;

  /// Converts the arguments of aten::convolution to those of an op such as aten::conv2d.
  [[nodiscard]] Arguments spelt(const Arguments& args) const {
    return omitting(args, {"transposed", transposed ? "" : "output_padding"});
  }

  [[nodiscard]] Generator among(Generator base) const {
    return small_samples(all_of({std::move(base), drop_calls_without_a_kernel}), [*this](Sample& sample) {
      const bool fits = sample.args.flag("transposed") == transposed &&
                        std::ssize(sample.args.tensor("weight").sizes) == dims + 2;
      sample.args = spelt(sample.args);
      return fits;
    });
  }

  [[nodiscard]] Generator samples() const {
    if (transposed) return among(transposed_convolution_samples);
    return among(dims == 2 ? convolution_2d_samples : convolution_1d_and_3d_samples);
  }

  /// A convolution of this kind with a batch size of 1.
  [[nodiscard]] Convolution single() const {
    Convolution conv = dims == 1 ? Convolution{{1, 4, 23}, 6, {3}}
                                 : Convolution{cut({1, 4, 3, 7, 9}, dims), 6, cut({2, 3, 2}, dims)};
    conv.transposed = transposed;
    return conv;
  }

  /// An input without a batch dimension, and a call that leaves out every optional argument.
  [[nodiscard]] Generator short_forms() const {
    return [*this](Sampler& s) {
      const Convolution conv = single();
      const Arguments args = spelt(conv.call(s));
      s.layouts("unbatched/" + conv.tag(),
                args.with({{"input", s.tensor(Shape(conv.input.begin() + 1, conv.input.end()))}}));
      s.add("defaults/" + conv.tag(),
            omitting(args, {"bias", "stride", "padding", "dilation", "output_padding", "groups"}));
    };
  }

  /// NaN and infinity in each tensor. The channel counts are even, so that no kernel pads them.
  [[nodiscard]] Generator nonfinite() const {
    return [*this](Sampler& s) {
      s.values(single().tag(), spelt(single().call(s)), {"input", "weight", "bias"},
               {Values::nan_body, Values::inf_body});
    };
  }

  [[nodiscard]] Generator invalid() const {
    return [*this](Sampler& s) {
      Convolution conv = single();
      conv.input[0] = 2;
      const Arguments args = spelt(conv.call(s));
      s.add("channels_differ", args.with({{"input", s.tensor(cut({2, 5, 3, 7, 9}, dims))}}));
      s.add("rank_too_high", args.with({{"input", s.tensor(Shape(dims + 3, 4))}}));
      s.add("bias_too_short", args.with({{"bias", s.tensor({5})}}));
      s.add("zero_stride", args.with({{"stride", Shape(dims, 0)}}));
      s.add("negative_padding", args.with({{"padding", Shape(dims, -1)}}));
      if (transposed) {
        s.add("output_padding_too_large", args.with({{"output_padding", Shape(dims, 1)}}));
      } else {
        s.add("kernel_too_large", args.with({{"weight", s.tensor(cut({6, 4, 2, 3, 24}, dims))}}));
      }
    };
  }
};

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

OnGpu through_cudnn(bool may_be_transposed) {
  return {.refuses =
              [](const Args& args) {
                return is_whole(args.tensor("input").dtype) ? "cuDNN finds no engine for integers" : "";
              },
          .nondeterministic =
              may_be_transposed
                  ? "cuDNN transposes a convolution by its backward algorithms, some of which add atomically"
                  : ""};
}

OpInfo conv(const std::string& name, const Kind& kind) {
  const Formula formula = [kind](const Args& args) {
    return (kind.transposed ? reference::conv_transpose : reference::conv)(args, kind.dims);
  };
  const auto terms = [kind](const Args& args) {
    return reference::convolution_terms(kind.transposed ? args.with({{"transposed", true}}) : args);
  };
  return {
      .name = name,
      .dtypes = with_complex(kind.transposed ? floating_and_int64() : numeric_types()),
      .samples = all_of({kind.samples(), kind.short_forms(), kind.nonfinite()}),
      .invalid = kind.dims == 2 && !kind.transposed ? kind.among(invalid_convolutions) : kind.invalid(),
      .reference = formula,
      .layout = layout_in_any_batch,
      .accuracy = {.reduces = terms, .matrix_product = true},
      .on_gpu = through_cudnn(kind.transposed),
  };
}

/// The overload whose padding is "same" or "valid". With an even kernel size, one side is padded more than
/// the other.
OpInfo conv_with_named_padding(const std::string& name, int64_t dims) {
  const Kind kind = {dims};
  const auto call = [kind](const Sampler& s, const Convolution& conv, const char* padding) {
    return kind.spelt(conv.call(s)).with({{"padding", padding}});
  };
  const Shape input = cut({2, 4, 4, 6, 9}, dims);
  const Convolution lopsided = {input, 6, cut({2, 3, 4}, dims)};
  OpInfo op = conv(name, kind);
  op.dtypes = with_complex(floating_and_int64());
  op.samples = [=](Sampler& s) {
    for (const Convolution& conv :
         {Convolution{input, 6, {3}}, {input, 6, {2}, {}, {}, cut({1, 2, 3}, dims), 2}}) {
      s.add("padding/same/" + conv.tag(), call(s, conv, "same"));
      s.add("padding/valid/" + conv.tag(), call(s, conv, "valid"));
    }
    s.add("padding/same/kernel_past_input", call(s, {input, 3, cut({1, 7, 12}, dims)}, "same"));
    s.add("padding/valid/stride", call(s, {input, 6, {3}, {2}}, "valid"));
    s.add("defaults", omitting(call(s, lopsided, ""), {"bias", "stride", "padding", "dilation", "groups"}));
    s.layouts(lopsided.tag(), call(s, lopsided, "same"));
    s.values(lopsided.tag(), call(s, lopsided, "same"), {"input", "weight", "bias"},
             {Values::ties, Values::nan_body, Values::inf_body});
  };
  op.invalid = [=](Sampler& s) {
    s.add("unknown_padding", call(s, lopsided, "full"));
    s.add("same_with_stride", call(s, {input, 6, {3}, {2}}, "same"));
  };
  // Uneven padding is applied to a copy of the input, and the result follows that copy's layout.
  op.layout = [](const LayoutQuestion& question) {
    Layout layout = layout_in_any_batch(question);
    layout.strides.push_back(contiguous_strides(question.sizes));
    return layout;
  };
  return op;
}

/// The samples of `base` that one of ATen's slow_conv kernels accepts, converted to that kernel's argument
/// names.
Generator slow_calls(Generator base, bool dilates) {
  return small_samples(std::move(base), [dilates](Sample& sample) {
    const Arguments args = sample.args;
    const Shape& weight = args.tensor("weight").sizes;
    const Shape dilation = args.integers("dilation");
    sample.args =
        omitting(args, {"input", "groups", "transposed", "bias_sizes", dilates ? "" : "dilation"})
            .with({{"self", args.tensor("input")}, {"kernel_size", Shape(weight.begin() + 2, weight.end())}});
    if (const std::size_t at = sample.name.find("input:"); at != std::string::npos)
      sample.name.replace(at, std::string_view("input").size(), "self");
    return (!args.has("groups") || args.integer("groups") == 1) &&
           (dilates || dilation == Shape(dilation.size(), 1)) && sample.name != "negative_padding" &&
           !sample.name.starts_with("lists_of_one");
  });
}

/// ATen's own kernels have a channels-last path only in two dimensions.
Layout slow_layout(const LayoutQuestion& question) {
  if (question.args.tensor("self").rank() != 4 || question.args.tensor("weight").rank() != 4)
    return layout::contiguous(question);
  Layout allowed = layout::memory_format_of({"self", "weight"})(question);
  if (question.device != "cpu") allowed.strides.push_back(contiguous_strides(question.sizes));
  return allowed;
}

OpInfo slow_conv(const std::string& name, const Kind& kind, bool dilates, OutForm out = {}) {
  const auto as_convolution = [kind](const Args& args) {
    return reference::from_slow_convolution(args, kind.transposed);
  };
  const Generator smallest = [kind](Sampler& s) {
    const Convolution conv = {.input = cut({2, 2, 1, 2, 2}, kind.dims),
                              .out_channels = 2,
                              .kernel = {1},
                              .transposed = kind.transposed};
    add_smallest(s, kind.spelt(conv.call(s)));
  };
  return {
      .name = name,
      .dtypes = dilates ? floating_and_int64() : numeric_types(),
      .samples = slow_calls(all_of({kind.samples(), kind.nonfinite(),
                                    dilates ? all_of({kind.short_forms(), smallest}) : smallest}),
                            dilates),
      .invalid = slow_calls(kind.invalid(), dilates),
      .reference =
          [=](const Args& args) {
            Outputs results = reference::conv(as_convolution(args), kind.dims);
            // aten::convolution never passes these kernels an empty or unbatched input, so they may reject
            // one.
            results[0].may_raise =
                args.tensor("self").numel() == 0 || (!dilates && args.tensor("self").rank() == kind.dims + 1);
            return results;
          },
      .layout = slow_layout,
      .accuracy = {.reduces =
                       [=](const Args& args) { return reference::convolution_terms(as_convolution(args)); },
                   .matrix_product = true},
      .out = std::move(out),
  };
}

Value mask(int bits) { return Value::List{(bits & 4) != 0, (bits & 2) != 0, (bits & 1) != 0}; }

/// Makes the backward call of a valid forward call, requesting every gradient.
Arguments backward(const Sampler& s, const Arguments& forward) {
  const Shape sizes = s.result_of("aten::convolution", forward, 0).sizes;
  const bool has_bias = forward.has("bias");
  return Arguments{{"grad_output", s.tensor(sizes)}}
      .with(omitting(forward, {"bias"}))
      .with({{"bias_sizes", has_bias ? Value(Shape{sizes[1]}) : none},
             {"output_mask", mask(has_bias ? 7 : 6)}});
}

/// Converts a forward sample to a backward one. Samples of layouts and values are dropped, because they would
/// not vary `grad_output`.
bool add_gradient(const Sampler& s, Sample& sample) {
  const std::string_view kind = std::string_view(sample.name).substr(0, sample.name.find('/'));
  const auto is_kind = [&](Values values) { return name(values).starts_with(kind); };
  if (kind == "layout" || kind == "crossed" || std::ranges::any_of(all_values(), is_kind)) return false;
  sample.args = backward(s, sample.args);
  return true;
}

const Generator every_convolution =
    all_of({convolution_2d_samples, convolution_1d_and_3d_samples, transposed_convolution_samples});

void backward_samples(Sampler& s) {
  small_samples(every_convolution, [&](Sample& sample) { return add_gradient(s, sample); })(s);
  const Convolution image = {{2, 4, 7, 9}, 6, {3, 2}, {}, {1}};
  const Convolution depthwise = {{2, 9, 5, 6}, 9, {3}, {2}, {1}, {}, 9};
  const Convolution transposed = {{2, 4, 5, 6}, 6, {3}, {2}, {1}, {}, 1, true};
  using enum Values;
  for (const Convolution& conv : {image,
                                  depthwise,
                                  transposed,
                                  {{2, 4, 23}, 6, {3}, {2}},
                                  {{2, 3, 4, 5, 6}, 4, {2, 3, 2}},
                                  {{1, 3, 6, 7}, 5, {2}, {}, {}, {2}}}) {
    const Arguments args = backward(s, conv.call(s));
    s.layouts(conv.tag(), args);
    for (int bits = 1; bits < 7; ++bits)
      s.add(text("output_mask/{:03b}/{}", bits, conv.tag()), args.with({{"output_mask", mask(bits)}}));
    s.values(conv.tag(), args, {"grad_output", "input", "weight"}, {ties, nan_body, inf_tail});
  }
  product_values(s, image.tag(), backward(s, image.call(s)), {"grad_output", "input", "weight"});
  // The weight's gradient sums over the batch and the positions, and the input's over channels and taps.
  for (const Convolution& conv : {Convolution{{1100, 2, 2, 2}, 3, {2}},
                                  {{1, 2, 34, 35}, 3, {2}},
                                  {{1, 2, 3, 4}, 1027, {2}},
                                  {{1, 1, 36, 36}, 2, {19}},
                                  {{1100, 2, 3, 3}, 3, {2}, {}, {}, {2}},
                                  {{300, 2, 2, 2, 3}, 3, {2}},
                                  {{300, 2, 2, 2}, 3, {2}, {}, {}, {}, 1, true}}) {
    s.values("long_sum/" + conv.tag(), backward(s, conv.call(s)), {"grad_output", "input", "weight"},
             {positive, ties});
  }
  drop_repeats(s);
}

void invalid_backward(Sampler& s) {
  const Arguments args = backward(s, Convolution{{2, 4, 6, 7}, 6, {3}}.call(s));
  s.add("gradient_too_short", args.with({{"grad_output", s.tensor({2, 6, 4, 4})}}));
  s.add("gradient_has_more_channels", args.with({{"grad_output", s.tensor({2, 7, 4, 5})}}));
  s.add("channels_differ", args.with({{"input", s.tensor({2, 5, 6, 7})}}));
  s.add("zero_stride", args.with({{"stride", Shape{1, 0}}}));
}

/// The gradient of the bias is a vector, and the others have the format of the forward result.
LayoutRule gradient_layouts(const LayoutRule& forward) {
  return layout::each({forward, forward, layout::contiguous});
}

std::vector<Implied> implied_backward_arguments() {
  std::vector<Implied> implied = implied_convolution_arguments();
  implied.push_back({"output_mask", [](const Arguments&) { return mask(7); }});
  return implied;
}

constexpr const char* atomic = "cuDNN has backward algorithms that add atomically";

OpInfo slow_conv2d_backward() {
  const auto as_convolution = [](const Args& args) { return reference::from_slow_convolution(args, false); };
  return {
      .name = "aten::_slow_conv2d_backward.output_mask",
      .dtypes = floating_types(),
      .samples = slow_calls(Kind{}.among(backward_samples), false),
      .invalid = slow_calls(Kind{}.among(invalid_backward), false),
      .reference = [=](const Args& args) { return reference::convolution_backward(as_convolution(args)); },
      .layout = gradient_layouts(slow_layout),
      .accuracy = {.reduces =
                       [=](const Args& args) {
                         return reference::convolution_backward_terms(as_convolution(args));
                       },
                   .matrix_product = true},
  };
}

const bool registered = register_ops(
    window_forms(),
    {
        window_op({
            .name = "aten::convolution",
            .dtypes = numeric_types(),
            .samples = all_of({every_convolution, drop_calls_without_a_kernel}),
            .invalid = invalid_convolutions,
            .reference = reference::convolution,
            .layout = convolution_layout,
            .accuracy = {.reduces = reference::convolution_terms, .matrix_product = true},
            .implied = implied_convolution_arguments(),
            .on_gpu = through_cudnn(/*may_be_transposed=*/true),
        }),
        window_op({
            .name = "aten::convolution_backward",
            .dtypes = floating_types(),
            .samples = backward_samples,
            .invalid = invalid_backward,
            .reference = reference::convolution_backward,
            .layout = gradient_layouts(convolution_layout),
            .accuracy = {.reduces = reference::convolution_backward_terms, .matrix_product = true},
            .nondeterministic = atomic,
            .implied = implied_backward_arguments(),
        }),
        light_window_op(conv("aten::conv1d", {1})),
        window_op(conv("aten::conv2d", {2})),
        light_window_op(conv("aten::conv3d", {3})),
        light_window_op(conv("aten::conv_transpose1d", {1, true})),
        light_window_op(conv("aten::conv_transpose2d.input", {2, true})),
        light_window_op(conv("aten::conv_transpose3d.input", {3, true})),
        light_window_op(conv_with_named_padding("aten::conv1d.padding", 1)),
        light_window_op(conv_with_named_padding("aten::conv2d.padding", 2)),
        light_window_op(conv_with_named_padding("aten::conv3d.padding", 3)),
        light_window_op(slow_conv("aten::_slow_conv2d_forward", {2}, false,
                                  {"aten::_slow_conv2d_forward.output", {"output"}})),
        light_window_op(slow_conv("aten::slow_conv3d_forward", {3}, false,
                                  {"aten::slow_conv3d_forward.output", {"output"}})),
        light_window_op(slow_conv("aten::slow_conv_dilated2d", {2}, true)),
        light_window_op(slow_conv("aten::slow_conv_dilated3d", {3}, true)),
        light_window_op(
            slow_conv("aten::slow_conv_transpose2d", {2, true}, true, {"aten::slow_conv_transpose2d.out"})),
        light_window_op(
            slow_conv("aten::slow_conv_transpose3d", {3, true}, true, {"aten::slow_conv_transpose3d.out"})),
        light_window_op(slow_conv2d_backward()),
    });

}  // namespace
}  // namespace crossref::inline opinfo::convolution_ops
