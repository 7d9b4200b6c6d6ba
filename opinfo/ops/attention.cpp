// Attention. opinfo/samples/attention.cpp has the samples that its ops share.
#include "reference/attention.h"

#include <algorithm>
#include <cmath>

#include "opinfo/samples/attention.h"
#include "opinfo/samples/thinning.h"

namespace crossref::inline opinfo::attention_ops {
namespace {

/// Shapes that only scaled_dot_product_attention accepts. Most of these calls take its unfused path.
void general_shapes(Sampler& s) {
  const auto call = [&](const Shape& query, const Shape& key, const Shape& value) -> Arguments {
    return {{"query", s.tensor(query)}, {"key", s.tensor(key)}, {"value", s.tensor(value)}};
  };
  for (const Shape& batch : {Shape{}, {3}, {2, 2, 3}}) {
    const auto batched = [&](int64_t rows) {
      Shape sizes = batch;
      sizes.insert(sizes.end(), {rows, 16});
      return sizes;
    };
    const Arguments args = call(batched(5), batched(9), batched(9));
    s.add(text("rank/{}", batch.size() + 2), args);
    s.add(text("rank/{}/causal", batch.size() + 2), args.with({{"is_causal", true}}));
  }
  s.add("broadcast/batch", call({2, 3, 5, 16}, {1, 3, 9, 16}, {1, 3, 9, 16}));
  s.add("broadcast/heads", call({2, 3, 5, 16}, {2, 1, 9, 16}, {2, 1, 9, 16}));
  s.add("broadcast/mask_of_rank_3",
        Attention{2, 3, 5, 9, 16}.call(s).with({{"attn_mask", s.tensor({3, 5, 9})}}));
  for (const int64_t width : {1, 8, 40}) {
    const Arguments args = call({2, 3, 5, 16}, {2, 3, 9, 16}, {2, 3, 9, width});
    s.add(text("value_width/{}", width), args);
    s.add(text("value_width/{}/causal", width), args.with({{"is_causal", true}}));
  }
  const Fill second_row = fill::constant(1.0).patched({.start = 9, .count = 9, .value = 0.0});
  s.add("masked_row/bool_mask/value_width/8",
        call({2, 3, 5, 16}, {2, 3, 9, 16}, {2, 3, 9, 8})
            .with({{"attn_mask", TensorSpec{.dtype = DType::boolean, .sizes = {5, 9}, .fill = second_row}}}));
}

void uneven_groups(Sampler& s, const Arguments& extra) {
  const TensorSpec shared = s.tensor({2, 3, 7, 16});
  s.add("heads_do_not_divide",
        Attention{2, 4, 5, 7, 16}.call(s).with({{"key", shared}, {"value", shared}}).with(extra));
}

/// Strides for sizes [batch, heads, queries, ...] that put each query's heads side by side in memory.
Shape heads_inside_queries(const Shape& sizes) {
  return strides_in_order(sizes, sizes.size() == 4 ? Shape{3, 1, 2, 0} : Shape{1, 2, 0});
}

/// The op picks a backend: the unfused one gives a contiguous result, and fused ones follow the query or keep
/// each query's heads together.
Layout any_backends_layout(const LayoutQuestion& question) {
  if (question.device != "cpu" && is_half(question.args.tensor("query").dtype) &&
      question.sizes.back() % 8 != 0)
    return {.open = "flash attention pads the width to a multiple of 8, and returns a slice"};
  Layout layout = layout::contiguous(question);
  if (question.args.tensor("query").sizes == question.sizes)
    layout.strides.push_back(layout::preserve("query")(question).strides[0]);
  if (question.sizes.size() == 4) layout.strides.push_back(heads_inside_queries(question.sizes));
  // A GPU's fused kernels also take heads without a batch.
  const Shape& sizes = question.sizes;
  if (sizes.size() == 3 && question.device != "cpu")
    layout.strides.push_back({sizes[2], sizes[0] * sizes[2], 1});
  return layout;
}

Value usual_scale(const Arguments& others) {
  const Shape& sizes = others.tensor("query").sizes;
  return 1 / std::sqrt(static_cast<double>(sizes.empty() ? 1 : std::max<int64_t>(sizes.back(), 1)));
}

Layout heads_together(const LayoutQuestion& question) { return {{heads_inside_queries(question.sizes)}}; }

constexpr const char* flash = "aten::_scaled_dot_product_flash_attention_for_cpu";

void flash_samples(Sampler& s) {
  all_of({attention_samples, float_mask_samples, grouped_head_samples({})})(s);
}

/// Makes the backward op's arguments from those of a forward call.
Arguments backward_call(const Sampler& s, const Arguments& forward) {
  const Arguments rest = {{"grad_out", s.tensor(forward.tensor("query").sizes)},
                          {"out", s.result_of(flash, forward, 0)},
                          {"logsumexp", s.result_of(flash, forward, 1)},
                          {"dropout_p", 0.0},
                          {"is_causal", false}};
  return rest.with(forward);
}

void backward_samples(Sampler& s) {
  small_samples(flash_samples, [&](Sample& sample) {
    // When one key has all the weight, the gradients of the scores are pure rounding noise.
    if (sample.name.starts_with("huge_scores/")) return false;
    sample.args = backward_call(s, sample.args);
    return true;
  })(s);
  // Expanding an input changes its values, so they would no longer match the saved outputs.
  s.restrict_layouts([](const std::string& name, const TensorSpec& tensor) {
    return name == "grad_out" || !is_expanded(tensor.sizes, tensor.actual_strides());
  });
  const Attention sizes = {2, 3, 7, 19, 8};
  Arguments args = backward_call(s, sizes.call(s));
  s.layouts(sizes.tag(), args);
  using enum Values;
  s.values(sizes.tag() + "/grad_out", args, {"grad_out"},
           {positive, tiny, wide, zeros, large_tail, nan_body, nan_tail, inf_body});
  for (const char* name : {"grad_out", "out", "logsumexp"})
    args.tensor(name).strides = heads_inside_queries(args.tensor(name).sizes);
  s.add(text("layout/{}/split_heads", sizes.tag()), args);
  // The gradients of keys and values are sums over blocks of queries, and those of queries over blocks of
  // keys.
  for (const Attention& tall : {Attention{1, 1, 6007, 3, 4}, {1, 1, 3, 20011, 2}}) {
    Arguments sums = backward_call(s, tall.call(s));
    sums.tensor("grad_out").fill = fill::uniform(0.5, 1);
    s.add("long_sum/" + tall.tag(), sums);
  }
  // A key that only pads a block has a score of 0, and exp(0 - logsumexp) overflows when logsumexp is this
  // low.
  const Attention padded = {1, 2, 5, 67, 16};
  s.add("low_logsumexp/" + padded.tag(),
        backward_call(s, padded.call(s).with({{"attn_mask", s.tensor({5, 67}, fill::normal(-100, 1))}})));
  s.mixes(8, {"grad_out"}, [&](Random& random) {
    const int64_t shared = random.between(1, 2);
    const Attention drawn = {random.between(1, 2), shared * random.between(1, 3), random.between(1, 40),
                             random.between(2, 40), random.between(1, 20)};
    const TensorSpec fewer = s.tensor({drawn.batch, shared, drawn.keys, drawn.width});
    Arguments forward = drawn.call(s).with({{"key", fewer}, {"value", fewer}, {"is_causal", random.coin()}});
    if (random.coin()) forward.set("scale", random.between(1, 12) / 16.0);
    if (random.coin()) forward.set("attn_mask", s.tensor({drawn.queries, drawn.keys}));
    return backward_call(s, forward);
  });
}

void invalid_backward(Sampler& s) {
  const Arguments args = backward_call(s, Attention{2, 2, 5, 7, 16}.call(s));
  const auto resized = [&](const char* name, const Shape& sizes) {
    return args.with({{name, TensorSpec{.dtype = args.tensor(name).dtype, .sizes = sizes}}});
  };
  // Each wrong tensor is too large rather than too small, so that a kernel that does not validate it stays in
  // bounds.
  s.add("gradient_too_long", resized("grad_out", {2, 2, 6, 16}));
  s.add("out_too_long", resized("out", {2, 2, 6, 16}));
  s.add("logsumexp_too_long", resized("logsumexp", {2, 2, 6}));
  s.add("lengths_differ", resized("value", {2, 2, 8, 16}));
  s.add("mask_does_not_broadcast", args.with({{"attn_mask", s.tensor({5, 8})}}));
  Arguments mixed = args;
  mixed.tensor("grad_out").dtype = s.dtype() == DType::float64 ? DType::float32 : DType::float64;
  s.add("dtypes_differ", mixed);
}

Accuracy backward_accuracy() {
  Accuracy accuracy = attention_accuracy();
  accuracy.reduces = [](const Args& args) {
    const Shape& query = args.tensor("query").sizes;
    const Shape& key = args.tensor("key").sizes;
    return std::max(key[2], query[1] / std::max<int64_t>(key[1], 1) * query[2]) + key[3];
  };
  return accuracy;
}

const Arguments grouped = {{"enable_gqa", true}};

const bool registered = register_ops({
    {
        .name = "aten::scaled_dot_product_attention",
        .dtypes = floating_types(),
        .samples = all_of({attention_samples, float_mask_samples, bool_mask_samples,
                           grouped_head_samples(grouped), general_shapes}),
        .invalid = all_of({invalid_attention, [](Sampler& s) { uneven_groups(s, grouped); }}),
        .reference = reference::scaled_dot_product_attention,
        .layout = any_backends_layout,
        .accuracy = attention_accuracy(),
        .spelt_out = {{"scale", usual_scale}},
    },
    {
        .name = flash,
        .dtypes = floating_types(),
        .samples = flash_samples,
        .invalid = all_of({invalid_attention, [](Sampler& s) { uneven_groups(s, {}); }}),
        .reference = reference::flash_attention_for_cpu,
        .layout = layout::each({layout::preserve("query"), heads_together}),
        .accuracy = attention_accuracy(),
    },
    {
        .name = "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
        .dtypes = floating_types(),
        .samples = backward_samples,
        .invalid = invalid_backward,
        .reference = reference::flash_attention_for_cpu_backward,
        .layout = heads_together,
        .accuracy = backward_accuracy(),
    },
});

}  // namespace
}  // namespace crossref::inline opinfo::attention_ops
