// Samples for 2-d pooling, and for ops that fuse something with it or take its gradient.
#pragma once

#include <string>
#include <vector>

#include "opinfo/op_info.h"

namespace crossref {

/// The windows of one call. An empty list is left out of it.
struct Pool {
  Shape input;
  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
  bool ceil_mode = false;

  /// The arguments of aten::max_pool2d_with_indices.
  [[nodiscard]] Arguments call(const Sampler& s) const;
  /// "2x3x9x9/k3x3/s2x1/p1x1/ceil"
  [[nodiscard]] std::string tag() const;
};

/// The call with every tensor channels-last.
Arguments all_channels_last(Arguments args);

/// Sizes and arguments, with ordinary values, contiguous and channels-last.
void max_pool2d_windows(Sampler& s);

/// Those, and layouts, values and mixes.
void max_pool2d_samples(Sampler& s);

/// A seeded call, for Sampler::mixes().
Pool random_pool(Random& random);

/// For OpInfo::invalid.
void invalid_max_pool2d(Sampler& s);

/// The windows of max pooling that have no dilation, each kind of divisor, and layouts, values and mixes.
void avg_pool2d_samples(Sampler& s);
void invalid_avg_pool2d(Sampler& s);

/// Values of `self` that show a narrow accumulator or a lost element in an average.
void mean_values(Sampler& s, const std::string& tag, const Arguments& args);

/// Exact values, and any index that selects its window's maximum.
Accuracy max_pool2d_accuracy();

}  // namespace crossref
