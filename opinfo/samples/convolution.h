// Samples and rules for aten::convolution, and for ops that fuse something with it.
#pragma once

#include <string>
#include <vector>

#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// One call. An empty list has the usual value in each dimension, and a list of one has that value in each.
struct Convolution {
  Shape input;  ///< Batch, channels, and one to three spatial sizes.
  int64_t out_channels = 1;
  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
  int64_t groups = 1;
  bool transposed = false;
  Shape output_padding;
  bool bias = true;

  /// Every argument of aten::convolution, with each list in full.
  [[nodiscard]] Arguments call(const Sampler& s) const;
  /// "2d/2x4x9x9/o6/k3/s2x1/p1/g2": the input, the output channels, the kernel, and what is not as usual.
  [[nodiscard]] std::string tag() const;
};

/// Sizes, layouts, values and mixes of 2-d convolutions that are not transposed.
void convolution_2d_samples(Sampler& s);
void convolution_1d_and_3d_samples(Sampler& s);
void transposed_convolution_samples(Sampler& s);

/// For OpInfo::invalid. The calls are 2-d, and all but one are not transposed.
void invalid_convolutions(Sampler& s);

/// Channels-last if `input` or `weight` is.
Layout convolution_layout(const LayoutQuestion& question);

/// The usual values of the arguments after `bias`.
std::vector<Implied> implied_convolution_arguments();

}  // namespace crossref::inline opinfo
