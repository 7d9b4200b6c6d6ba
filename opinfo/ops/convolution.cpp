// Convolution. opinfo/convolutions.cpp has its samples.
#include "reference/convolution.h"

#include <algorithm>

#include "opinfo/convolutions.h"

namespace crossref {
namespace {

/// Of the integer types, ATen's dilated and transposed kernels take only int64.
void drop_calls_without_a_kernel(Sampler& s) {
  if (s.floating() || s.dtype() == DType::int64) return;
  std::erase_if(s.samples(), [](const Sample& sample) {
    return sample.args.flag("transposed") || std::ranges::max(sample.args.integers("dilation")) > 1;
  });
}

const bool registered = register_ops({{
    .name = "aten::convolution",
    .dtypes = numeric_types(),
    .samples = all_of({convolution_2d_samples, convolution_1d_and_3d_samples, transposed_convolution_samples,
                       drop_calls_without_a_kernel}),
    .invalid = invalid_convolutions,
    .reference = reference::convolution,
    .layout = convolution_layout,
    .accuracy = {.reduces = reference::convolution_terms, .matrix_product = true},
    .implied = implied_convolution_arguments(),
}});

}  // namespace
}  // namespace crossref
