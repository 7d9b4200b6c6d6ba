// Padding, and its gradients.
#include "reference/padding.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/adapt.h"
#include "opinfo/samples/thinning.h"
#include "opinfo/samples/windows.h"

namespace crossref::inline opinfo::padding_ops {
namespace {

using namespace window;
using reference::PadMode;

const std::vector<Values> copied_values = {Values::wide,
                                           Values::tiny,
                                           Values::huge,
                                           Values::nan_first,
                                           Values::nan_tail,
                                           Values::minus_inf,
                                           Values::integer_extremes};

struct EdgePad {
  PadMode mode = PadMode::replicate;
  int64_t dims = 2;
  bool backward = false;

  /// Makes a call that uses the first 2 * dims entries of `padding`, each limited to what the mode allows.
  [[nodiscard]] Arguments call(const Sampler& s, const Shape& sizes, Shape padding) const {
    padding.resize(2 * dims);
    Shape padded = sizes;
    for (int64_t side = 0; side < 2 * dims; ++side) {
      const std::size_t dim = sizes.size() - 1 - side / 2;
      if (mode != PadMode::replicate)
        padding[side] = std::min(padding[side], sizes[dim] - (mode == PadMode::reflect ? 1 : 0));
      padded[dim] += padding[side];
    }
    const Arguments forward = {{"self", s.tensor(sizes)}, {"padding", padding}};
    return backward ? Arguments{{"grad_output", summands(s, padded)}}.with(forward) : forward;
  }
};

const Shape uneven = {1, 2, 3, 0, 2, 1};

void edge_sizes(Sampler& s, const EdgePad& pad) {
  const auto call = [&](const Shape& sizes, const Shape& padding) {
    return pad.call(s, cut(sizes, pad.dims), padding);
  };
  const auto add = [&](const std::string& kind, const Shape& sizes, const Shape& padding) {
    const Arguments args = call(sizes, padding);
    s.add(text("{}/{}", kind, label(cut(sizes, pad.dims))),
          kind == "channels_last" ? all_channels_last(args) : args);
  };
  for (const int64_t width : {1, 2, 7, 16, 33, 257}) {
    add("size", {2, 3, 2, 4, width}, uneven);
    add("channels_last", {2, width + 1, 2, 3, 4}, uneven);
  }
  add("size", {1, 1, 1, 1}, {2, 1, 1, 2, 0, 3});
  add("empty", {0, 3, 3, 4, 5}, uneven);
  if (s.dtype() == DType::float32) {
    s.add("many_rows/batch", call({65537, 1, 1, 1, 2}, {1}));
    s.add("many_rows/channels", call({65537, 1, 1, 2}, {1}));
  }
  const std::vector<std::pair<std::string, Shape>> paddings = {{"none", {}},
                                                               {"even", {1, 1, 1, 1, 1, 1}},
                                                               {"wider_than_input", {9, 11, 7, 8, 5, 4}},
                                                               {"crop", {-1, -2, -1, -1, -2, 0}},
                                                               {"crop_left", {-2, 3, 1, -1, -1, 2}},
                                                               {"crop_right", {2, -3, -2, 1, 1, -2}}};
  for (const auto& [name, padding] : paddings) {
    s.add("padding/" + name, call({2, 3, 4, 5, 6}, padding));
    s.add("channels_last/padding/" + name, all_channels_last(call({2, 3, 4, 5, 6}, padding)));
  }
  // The crop removes the whole input, so the result is all padding.
  if (pad.mode != PadMode::circular) s.add("padding/crop_past_input", call({2, 3, 4, 5, 6}, {4, -7}));
}

void edge_samples(Sampler& s, const EdgePad& pad) {
  edge_sizes(s, pad);
  for (const Shape& sizes : {cut({2, 4, 3, 5, 6}, pad.dims), cut({3, 4, 1, 6}, pad.dims)})
    s.layouts(label(sizes), pad.call(s, sizes, uneven));
  add_smallest(s, pad.call(s, cut({2, 1, 2, 2, 2}, pad.dims), {1}));
  const Shape sizes = cut({2, 3, 4, 5}, pad.dims);
  const Arguments args = pad.call(s, sizes, {1, 2, 3, 1, 0, 2});
  if (pad.backward) {
    gradient_values(s, label(sizes), args);
    s.values(label(sizes), args, {"grad_output"}, {Values::tiny, Values::wide});
  } else {
    s.values(label(sizes), args, {"self"}, copied_values);
  }
  if (pad.backward && pad.mode == PadMode::replicate) {
    Arguments long_sum = pad.call(s, cut({2, 9, 1, 1, 2}, pad.dims), {700, 600});
    long_sum.tensor("grad_output").fill = fill::uniform(0.5, 1);
    add_in_both_formats(s, "long_sum", long_sum);
  }
  s.past_2_31(
      pad.call(s, cut({3, 5, 2, 61, 67}, pad.dims), uneven),
      pad.backward ? std::vector<std::string>{"self", "grad_output"} : std::vector<std::string>{"self"});
  s.mixes(6, {"self"}, [&](Random& random) {
    Shape drawn(random.between(pad.dims + 1, pad.dims + 2));
    for (int64_t& size : drawn) size = random.between(3, pad.dims == 3 ? 5 : 9);
    Shape padding(2 * pad.dims);
    for (int64_t& side : padding) side = random.between(pad.mode == PadMode::circular ? 0 : -1, 4);
    return pad.call(s, drawn, padding);
  });
}

void invalid_edge_pads(Sampler& s, const EdgePad& pad) {
  const Arguments valid = pad.call(s, cut({2, 3, 4, 5}, pad.dims), Shape(6, 1));
  Shape too_wide(2 * pad.dims, 1);
  too_wide[1] = pad.mode == PadMode::reflect ? 5 : 6;
  if (pad.backward) {
    Shape sizes = valid.tensor("grad_output").sizes;
    --sizes.back();
    s.add("gradient_too_short", valid.with({{"grad_output", s.tensor(sizes)}}));
    sizes = valid.tensor("grad_output").sizes;
    ++sizes[0];
    s.add("gradient_has_more_channels", valid.with({{"grad_output", s.tensor(sizes)}}));
    Arguments batched = pad.call(s, cut({2, 2, 3, 4, 5}, pad.dims), Shape(6, 1));
    ++batched.tensor("grad_output").sizes[0];
    s.add("gradient_has_a_larger_batch", batched);
    return;
  }
  if (pad.mode != PadMode::replicate) s.add("wider_than_input", valid.with({{"padding", too_wide}}));
  s.add("nothing_left", valid.with({{"padding", Shape(2 * pad.dims, -3)}}));
  if (pad.mode == PadMode::circular) return;
  s.add(pad.dims == 2 ? "two_dims" : "rank_too_low", pad.call(s, cut({3, 4, 5}, pad.dims), Shape(6, 1)));
  s.add("no_channels", pad.call(s, cut({2, 0, 3, 4, 5}, pad.dims), Shape(6, 1)));
  s.add(pad.dims == 1 ? "four_paddings" : "two_paddings",
        valid.with({{"padding", Shape(pad.dims == 1 ? 4 : 2, 1)}}));
}

Layout edge_layout(const LayoutQuestion& question) {
  Layout allowed = layout::memory_format_of({"self"})(question);
  // ATen has a channels-last kernel only on the CPU.
  if (question.device != "cpu") allowed.strides.push_back(contiguous_strides(question.sizes));
  return allowed;
}

OpInfo edge_record(const std::string& name, const std::string& out, const EdgePad& pad) {
  OpInfo op = {
      .name = name,
      .dtypes = with_complex(numeric_types()),
      .samples = [pad](Sampler& s) { edge_samples(s, pad); },
      .invalid = [pad](Sampler& s) { invalid_edge_pads(s, pad); },
      .reference = [pad](const Args& args) { return reference::edge_pad(args, pad.mode, pad.dims); },
      .layout = edge_layout,
      .accuracy = {.exact = always},
      .out = {out},
  };
  if (!pad.backward) return op;
  const auto terms = [pad](const Args& args) {
    return reference::edge_pad_backward_terms(args, pad.mode, pad.dims);
  };
  op.dtypes = with_complex(floating_types());
  op.reference = [pad](const Args& args) { return reference::edge_pad_backward(args, pad.mode, pad.dims); };
  op.accuracy = {.exact = [terms](const Args& args) { return terms(args) == 1; },
                 .reduces = terms,
                 .rounds_intermediate = window::adds_in_place};
  op.out = into_grad_input(out);
  op.nondeterministic = "GPU kernels add the gradients of an element's copies atomically";
  op.on_gpu.accumulates_in_half = true;
  return op;
}

void constant_samples(Sampler& s) {
  const Value seven = s.dtype() == DType::boolean ? Value(true) : Value(7);
  const auto call = [&](const Shape& sizes, const Shape& pad) {
    return Arguments{{"self", s.tensor(sizes)}, {"pad", pad}, {"value", seven}};
  };
  s.add("size/scalar", call({}, {}));
  s.add("size/6d", call({2, 1, 3, 2, 1, 2}, {1, 0, 0, 2, 1, 1, -1, 0, 0, 1, 1, 0}));
  for (const int64_t size : {1, 7, 16, 33, 257, 32771}) s.add("size/" + label({size}), call({size}, {3, 18}));
  s.add("empty/0x3", call({0, 3}, {1, 2}));
  s.add("empty/2x0/filled", call({2, 0}, {1, 2, 0, 1}));
  s.add("empty/cropped", call({2, 3}, {-1, -2}));
  s.add("empty/cropped_and_padded", call({2, 3}, {-1, -2, 1, 0}));
  const std::vector<std::pair<std::string, Shape>> paddings = {{"no_list", {}},
                                                               {"none", {0, 0}},
                                                               {"channels", {0, 0, 0, 0, 1, 2}},
                                                               {"every_dim", {1, 2, 3, 0, 0, 1, 2, 1}},
                                                               {"crop", {-1, -2, 0, -1}},
                                                               {"crop_left", {-2, 3, 1, -1}},
                                                               {"crop_right", {2, -3, -2, 1}},
                                                               {"crop_whole_input", {-6, 2}}};
  for (const auto& [name, pad] : paddings) add_in_both_formats(s, "padding/" + name, call({2, 3, 5, 6}, pad));
  s.layouts("2x4x5x6", call({2, 4, 5, 6}, {1, 2, -1, 3}));
  s.layouts("2x3x2x3x4", call({2, 3, 2, 3, 4}, uneven));
  s.layouts("3x1x6/crop", call({3, 1, 6}, {-1, -2}));
  const Arguments args = call({3, 19}, {17, 2, 1, 0});
  s.values("3x19", args, {"self"}, copied_values);
  s.add("value/default", omitting(args, {"value"}));
  const DTypeFacts& type = facts(s.dtype());
  std::vector<std::pair<std::string, Value>> values = {{"fraction", 2.7}, {"true", true}};
  if (is_whole(s.dtype())) {
    values.insert(values.end(), {{"lowest", type.lowest}, {"highest", type.highest}});
    // A double cannot hold it.
    if (type.bytes == 8) values.emplace_back("odd", (int64_t{1} << 53) + 1);
  } else {
    values.insert(values.end(), {{"nan", double{NAN}}, {"minus_inf", -HUGE_VAL}, {"lowest", -type.max}});
  }
  for (const auto& [name, value] : values) s.add("value/" + name, args.with({{"value", value}}));
  s.past_2_31(call({3, 5, 61, 67}, {1, 2, 3, 0}), {"self"});
  s.mixes(8, {"self"}, [&](Random& random) {
    Shape sizes(random.between(1, 5));
    for (int64_t& size : sizes) size = random.between(3, 5);
    Shape pad(2 * random.between(1, std::ssize(sizes)));
    for (int64_t& side : pad) side = random.between(-1, 2);
    return call(sizes, pad);
  });
}

void invalid_constant_pads(Sampler& s) {
  for (const auto& [name, pad] :
       {std::pair("odd_list", Shape{1, 1, 1}), std::pair("too_many_dims", Shape(6, 1)),
        std::pair("crops_too_much", Shape{-3, -3})})
    s.add(name, {{"self", s.tensor({4, 5})}, {"pad", pad}});
}

/// A call that only crops is a clone of a view.
Layout constant_layout(const LayoutQuestion& question) {
  if (std::ranges::any_of(question.args.integers("pad"), [](int64_t side) { return side > 0; }))
    return layout::memory_format_of({"self"})(question);
  const Args view = {
      {"self", Array{.sizes = question.sizes, .strides = question.args.tensor("self").strides}}};
  return layout::preserve("self")({view, 0, question.sizes, question.device});
}

/// Converts the samples of `generate`, in one to three dimensions, to calls of aten::_pad_circular.
Generator circular(void (*generate)(Sampler&, const EdgePad&)) {
  std::vector<Generator> each;
  for (const int64_t dims : {1, 2, 3}) {
    each.push_back(small_samples([=](Sampler& s) { generate(s, {PadMode::circular, dims}); },
                                 [=](Sample& sample) {
                                   sample.name += text("/{}d", dims);
                                   sample.args = {{"self", sample.args.tensor("self")},
                                                  {"pad", sample.args.integers("padding")}};
                                   return true;
                                 }));
  }
  return all_of(each);
}

const bool registered = register_ops(
    window_forms(),
    {
        window_op(edge_record("aten::reflection_pad1d", "aten::reflection_pad1d.out",
                              {.mode = PadMode::reflect, .dims = 1})),
        window_op(edge_record("aten::reflection_pad1d_backward", "aten::reflection_pad1d_backward.grad_input",
                              {.mode = PadMode::reflect, .dims = 1, .backward = true})),
        window_op(edge_record("aten::reflection_pad2d", "aten::reflection_pad2d.out",
                              {.mode = PadMode::reflect, .dims = 2})),
        window_op(edge_record("aten::reflection_pad2d_backward", "aten::reflection_pad2d_backward.grad_input",
                              {.mode = PadMode::reflect, .dims = 2, .backward = true})),
        window_op(edge_record("aten::reflection_pad3d", "aten::reflection_pad3d.out",
                              {.mode = PadMode::reflect, .dims = 3})),
        window_op(edge_record("aten::reflection_pad3d_backward", "aten::reflection_pad3d_backward.grad_input",
                              {.mode = PadMode::reflect, .dims = 3, .backward = true})),
        window_op(edge_record("aten::replication_pad1d", "aten::replication_pad1d.out",
                              {.mode = PadMode::replicate, .dims = 1})),
        window_op(edge_record("aten::replication_pad1d_backward",
                              "aten::replication_pad1d_backward.grad_input",
                              {.mode = PadMode::replicate, .dims = 1, .backward = true})),
        window_op(edge_record("aten::replication_pad2d", "aten::replication_pad2d.out",
                              {.mode = PadMode::replicate, .dims = 2})),
        window_op(edge_record("aten::replication_pad2d_backward",
                              "aten::replication_pad2d_backward.grad_input",
                              {.mode = PadMode::replicate, .dims = 2, .backward = true})),
        window_op(edge_record("aten::replication_pad3d", "aten::replication_pad3d.out",
                              {.mode = PadMode::replicate, .dims = 3})),
        window_op(edge_record("aten::replication_pad3d_backward",
                              "aten::replication_pad3d_backward.grad_input",
                              {.mode = PadMode::replicate, .dims = 3, .backward = true})),
        window_op({
            .name = "aten::constant_pad_nd",
            .dtypes = all_types(),
            .samples = constant_samples,
            .invalid = invalid_constant_pads,
            .reference = reference::constant_pad,
            .layout = constant_layout,
            .accuracy = {.exact = always},
        }),
        light_window_op({
            .name = "aten::_pad_circular",
            .dtypes = all_types(),
            .samples = circular(edge_samples),
            .invalid = circular(invalid_edge_pads),
            .reference = reference::circular_pad,
            .layout = layout::contiguous,
            .accuracy = {.exact = always},
        }),
    });

}  // namespace
}  // namespace crossref::inline opinfo::padding_ops
