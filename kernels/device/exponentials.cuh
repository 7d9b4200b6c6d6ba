// The denominator of a softmax in one pass: a running maximum, and a sum that is rescaled when that grows.
#pragma once

#include "kernels/device/rowwise.cuh"

namespace fused {

/// A NaN or +inf among the scores makes `sum` NaN. With nothing but -inf it stays 0.
struct Exponentials {
  float top = -INFINITY;
  float sum = 0;

  /// exp(score - top), but 0 and not NaN for a masked score while `top` is still -inf.
  FUSED_DEVICE float of(float score) const { return expf(score - (top == -INFINITY ? 0.0f : top)); }

  /// Moves to a maximum that is at least the old one, and gives the factor by which old terms shrink.
  FUSED_DEVICE float raise_to(float new_top) {
    const float old_top = top;
    top = new_top;
    const float shrink = of(old_top);
    sum *= shrink;
    return shrink;
  }

  template <int N>
  FUSED_DEVICE void add(const Floats<N>& scores) {
    float new_top = top;
#pragma unroll
    for (int i = 0; i < N; ++i) new_top = fmaxf(new_top, scores[i]);
    raise_to(new_top);
#pragma unroll
    for (int i = 0; i < N; ++i) sum += of(scores[i]);
  }

  FUSED_DEVICE void merge_team() {
    raise_to(reduce_team(top, Larger()));
    sum = reduce_team(sum, Plus());
  }

  /// A fully masked row gives zeros.
  FUSED_DEVICE float reciprocal() const { return sum == 0 ? 0.0f : 1 / sum; }
};

/// A plain product could be contracted with the later subtraction of the maximum. The largest score would
/// then not cancel, and for a huge one the rest would overflow the exponential.
FUSED_DEVICE float rounded_score(float value, float scale, float bias) { return fmaf(value, scale, bias); }

}  // namespace fused
