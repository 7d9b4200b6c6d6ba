// What the two attention kernels share: which queries a block takes, and what the mask adds to their scores.
#pragma once

#include "kernels/device/exponentials.cuh"

namespace fused {

/// Consecutive queries of one head.
struct QueryRange {
  int64_t item, head, key_head, first;
  int count;
  int64_t keys;  ///< How many keys the last of these queries sees.

  /// The number of ranges of at most `size` queries.
  static int64_t total(const Attention& call, int size) {
    return call.batch * call.heads * ceil_div(call.queries, size);
  }

  FUSED_DEVICE QueryRange(const Attention& call, int size, int64_t index) {
    const int64_t ranges = ceil_div(call.queries, size);
    item = index / ranges / call.heads;
    head = index / ranges % call.heads;
    key_head = head / (call.heads / call.key_heads);
    // Under a causal mask the last queries have the most work, so they start first.
    first = (ranges - 1 - index % ranges) * size;
    count = static_cast<int>(lesser<int64_t>(call.queries - first, size));
    keys = call.causal ? lesser(call.keys, first + count) : call.keys;
  }

  /// What the call's mask, which must exist, adds to the score of a row of this range: -inf hides the key.
  template <class T>
  FUSED_DEVICE float mask(const Attention& call, int row, int64_t key) const {
    const int64_t* strides = call.mask.strides;
    const int64_t at = item * strides[0] + head * strides[1] + (first + row) * strides[2] + key * strides[3];
    const void* data = call.mask.data;
    if (call.mask_kind == Attention::Mask::boolean)
      return static_cast<const bool*>(data)[at] ? 0.0f : -INFINITY;
    if (call.mask_kind == Attention::Mask::float32) return static_cast<const float*>(data)[at];
    return widen(static_cast<const T*>(data)[at]);
  }

  template <class T>
  FUSED_DEVICE T* result(const Attention& call, int row) const {
    return static_cast<T*>(call.out) + ((item * call.heads + head) * call.queries + first + row) * call.width;
  }
};

/// A hidden key's score is -inf even if its dot product is NaN.
FUSED_DEVICE float masked_score(float product, float scale, float bias) {
  return bias == -INFINITY ? bias : rounded_score(product, scale, bias);
}

}  // namespace fused
