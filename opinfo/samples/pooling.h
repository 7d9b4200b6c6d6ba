// Samples and rules for pooling in one to three dimensions, and for ops that fuse something with it.
#pragma once

#include <string>
#include <vector>

#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// The windows of one call. An empty list is left out of it.
struct Pool {
  Shape input;
  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
  bool ceil_mode = false;

  /// These 3-d windows in their last `dims` dimensions.
  [[nodiscard]] Pool in(int64_t dims) const;
  /// The arguments of aten::max_pool2d_with_indices and related ops.
  [[nodiscard]] Arguments call(const Sampler& s) const;
  /// "2x3x9x9/k3x3/s2x1/p1x1/ceil"
  [[nodiscard]] std::string tag() const;
};

namespace window {

/// Sizes and arguments, with ordinary values, contiguous and channels-last.
void max_pool_windows(Sampler& s, int64_t dims);
/// The samples of max_pool_windows() that have no dilation, and each kind of divisor.
void avg_pool_windows(Sampler& s, int64_t dims);

/// The samples of the functions above, and layouts, values and mixes.
void max_pool_samples(Sampler& s, int64_t dims);
void avg_pool_samples(Sampler& s, int64_t dims);

/// For OpInfo::invalid.
void invalid_max_pool(Sampler& s, int64_t dims);
void invalid_avg_pool(Sampler& s, int64_t dims);

/// Seeded calls, for Sampler::mixes().
Arguments random_max_pool(const Sampler& s, Random& random, int64_t dims);
Arguments random_avg_pool(const Sampler& s, Random& random, int64_t dims);

/// Values of `self` that reveal a wrong initial maximum, a lost NaN, or a comparison in too low a precision.
void max_values(Sampler& s, const std::string& tag, const Arguments& args);

/// Values of `self` that reveal a low-precision accumulator or a lost element in an average.
void mean_values(Sampler& s, const std::string& tag, const Arguments& args);

/// The incoming gradient of a call of `op`, its input, and its saved indices.
Arguments with_indices(const Sampler& s, const std::string& op, const Arguments& forward);

/// Exact values, and any index that selects its window's maximum.
Accuracy max_pool_accuracy(int64_t dims);

/// For the gradient of a maximum. Where no two windows name one element, the gradients are only copied.
Accuracy routed(int64_t dims);

/// For a 1-d pool, which a 2-d kernel computes.
Layout pool1d_layout(const LayoutQuestion& question);

/// A function whose last parameter is the number of dimensions, with that one given.
template <class Function>
auto in_dims(Function function, int64_t dims) {
  return [=](auto& first) { return function(first, dims); };
}

}  // namespace window
}  // namespace crossref::inline opinfo
