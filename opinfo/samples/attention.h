// Samples and rules for attention. Their arguments are those of aten::scaled_dot_product_attention.
#pragma once

#include <string>

#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// The sizes of one call.
struct Attention {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t width = 1;

  /// `query`, `key` and `value`, each of four dimensions.
  [[nodiscard]] Arguments call(const Sampler& s) const;
  /// "2x3x5x7x16", in the order of the members.
  [[nodiscard]] std::string tag() const;
};

/// Sizes, layouts, values and mixes of three 4-d tensors of one width, with `is_causal` and `scale`.
void attention_samples(Sampler& s);

/// Calls with an `attn_mask` of two or four dimensions. The mask is broadcast, is in each layout, or hides
/// whole rows and blocks.
void float_mask_samples(Sampler& s);
void bool_mask_samples(Sampler& s);

/// Fewer heads of keys and values than of queries. Each call also gets the arguments in `extra`.
Generator grouped_head_samples(Arguments extra);

/// For OpInfo::invalid.
void invalid_attention(Sampler& s);

Accuracy attention_accuracy();

}  // namespace crossref::inline opinfo
