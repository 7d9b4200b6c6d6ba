// Attention. opinfo/attentions.cpp has the samples that both ops share.
#include "reference/attention.h"

#include <algorithm>
#include <cmath>

#include "opinfo/attentions.h"

namespace crossref {
namespace {

/// What only the public op takes. Most of these calls go to its unfused path.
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

/// [batch, heads, queries, ...] with each query's heads side by side in memory.
Shape heads_inside_queries(const Shape& sizes) {
  return strides_in_order(sizes, sizes.size() == 4 ? Shape{3, 1, 2, 0} : Shape{1, 2, 0});
}

/// The op picks a backend: the unfused one gives a contiguous result, and fused ones follow the query or keep
/// each query's heads together.
Layout any_backends_layout(const LayoutQuestion& question) {
  Layout layout = layout::contiguous(question);
  if (question.args.tensor("query").sizes == question.sizes)
    layout.strides.push_back(layout::preserve("query")(question).strides[0]);
  if (question.sizes.size() == 4) layout.strides.push_back(heads_inside_queries(question.sizes));
  return layout;
}

Value usual_scale(const Arguments& others) {
  const Shape& sizes = others.tensor("query").sizes;
  return 1 / std::sqrt(static_cast<double>(sizes.empty() ? 1 : std::max<int64_t>(sizes.back(), 1)));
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
        .name = "aten::_scaled_dot_product_flash_attention_for_cpu",
        .dtypes = floating_types(),
        .samples = all_of({attention_samples, float_mask_samples, grouped_head_samples({})}),
        .invalid = all_of({invalid_attention, [](Sampler& s) { uneven_groups(s, {}); }}),
        .reference = reference::flash_attention_for_cpu,
        .layout = layout::each(
            {layout::preserve("query"),
             [](const LayoutQuestion& question) { return Layout{{heads_inside_queries(question.sizes)}}; }}),
        .accuracy = attention_accuracy(),
    },
});

}  // namespace
}  // namespace crossref
