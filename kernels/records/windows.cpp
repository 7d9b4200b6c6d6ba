// The fused ops that slide a window over an image.
#include "kernels/records/shared.h"
#include "opinfo/samples/convolution.h"
#include "opinfo/samples/pooling.h"
#include "reference/convolution.h"

namespace fused::records {
namespace {

const Generator plain_convolutions_only = all_of({
    [](Sampler& s) {
      std::erase_if(s.samples(), [](const Sample& sample) {
        return sample.args.has("transposed") && sample.args.flag("transposed");
      });
    },
    without_arguments({"transposed", "output_padding"}),
});

void default_arguments(Sampler& s) {
  s.add("defaults/2x4x6x7", {{"input", s.tensor({2, 4, 6, 7})}, {"weight", s.tensor({5, 4, 3, 2})}});
}

void invalid_fused_convolutions(Sampler& s) {
  Arguments valid = Convolution{{2, 4, 6, 7}, 6, {3}}.call(s);
  s.add("one_dimension", Convolution{{2, 4, 6}, 6, {3}}.call(s));
  s.add("stride_of_three", valid.with({{"stride", Shape{1, 1, 1}}}));
  for (const char* name : {"weight", "bias"}) {
    Arguments other = valid;
    other.tensor(name).dtype = DType::float64;
    s.add(text("{}_of_another_dtype", name), other);
  }
  valid.for_each_tensor([](const std::string&, TensorSpec& tensor) { tensor.dtype = DType::float64; });
  s.add("float64", valid);
}

/// Adds an input whose strides are in channels-last order, but with gaps between its channels.
void every_second_channel(Sampler& s) {
  const Pool pool = {{2, 9, 4, 6}, {2, 2}, {2, 2}};
  Arguments args = pool.call(s);
  args.tensor("self").strides = {432, 2, 108, 18};
  s.add(text("layout/{}/self:channels_last_sliced", pool.tag()), args);
}

void invalid_fused_pools(Sampler& s) {
  const Arguments valid = Pool{{2, 3, 6, 7}, {2, 2}}.call(s);
  mismatches(s, valid, {"self"});
  s.add("stride_of_three", valid.with({{"stride", Shape{1, 1, 1}}}));
}

[[maybe_unused]] const bool has_windows = register_ops({
    {
        .name = "fused::conv_bias_relu",
        .dtypes = kernel_types(),
        .samples = all_of({convolution_2d_samples, default_arguments, plain_convolutions_only}),
        .invalid = all_of({invalid_convolutions, invalid_fused_convolutions, plain_convolutions_only}),
        .reference = formula::conv_bias_relu,
        .layout = layout::memory_format_of({"input", "weight"}),
        .accuracy = {.reduces = reference::convolution_terms},
    },
    {
        .name = "fused::relu_max_pool2d",
        .dtypes = kernel_types(),
        .samples = all_of({window::in_dims(window::max_pool_samples, 2), every_second_channel}),
        .invalid = all_of({window::in_dims(window::invalid_max_pool, 2), invalid_fused_pools}),
        .reference = formula::relu_max_pool2d,
        .layout = layout::memory_format_of({"self"}),
        .accuracy = {.exact = always,
                     .choice = {"the op does not say which of equal maxima an index names",
                                formula::settle_relu_max_pool2d}},
    },
});

}  // namespace
}  // namespace fused::records
