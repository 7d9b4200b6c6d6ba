// relu(conv2d(input, weight) + bias), as an implicit matrix product. In each group, the output's pixels over
// the whole batch are the rows, its channels the columns, and the taps (input channel, y, x) are summed over.
//
// Threads: a block of 128 makes a tile of 64 pixels by 32 channels, each thread 4 by 4. For every 16 taps,
// the block gathers inputs and weights into shared memory. Neighbouring threads gather neighbouring pixels,
// and each a run of taps, which follow the output's memory format: that reads either format in whole sectors.
// Accumulator: float32. The tiles hold float32 too.
// Alignment: the element's, and any strides. Shared memory is read, and a channels-last output written, four
// elements at a time.
#include "kernels/device/chunk.cuh"

namespace fused {
namespace {

constexpr int tile_pixels = 64;
constexpr int tile_channels = 32;
constexpr int tile_taps = 16;
constexpr int side = 4;  // Each thread computes a square of `side` by `side` results.
constexpr int conv_threads = tile_pixels / side * (tile_channels / side);

/// What a tap adds to the offsets of a window and of a filter, and to the window's coordinates.
struct Tap {
  int64_t input, weight;
  int y, x;
};

struct SharedTiles {
  alignas(16) float inputs[tile_taps][tile_pixels];
  alignas(16) float weights[tile_taps][tile_channels];
  Tap taps[tile_taps];
};

/// The sizes of the matrix product.
struct Product {
  int64_t area, pixels, taps;
  int64_t pixel_tiles, channel_tiles, tiles;
};

struct Tile {
  int64_t group, pixel, channel;
};

FUSED_DEVICE Tap tap_at(const ConvBiasRelu& call, int64_t index) {
  const Windows& w = call.windows;
  const int64_t area = static_cast<int64_t>(w.kernel.y) * w.kernel.x;
  const int64_t channel = call.channels_last ? index % call.in_channels : index / area;
  const int64_t place = call.channels_last ? index / call.in_channels : index % area;
  const int row = static_cast<int>(place / w.kernel.x);
  const int column = static_cast<int>(place % w.kernel.x);
  const int y = row * w.dilation.y;
  const int x = column * w.dilation.x;
  const int64_t* in = call.input.strides;
  const int64_t* filter = call.weight.strides;
  return {channel * in[1] + y * in[2] + x * in[3], channel * filter[1] + row * filter[2] + column * filter[3],
          y, x};
}

/// One thread's part in filling the tiles: one pixel's window and one channel's filter.
template <class T>
struct Gatherer {
  const T* window;  ///< It may start in the padding.
  const T* filter;
  int y, x;
  bool has_pixel, has_channel;

  FUSED_DEVICE Gatherer(const ConvBiasRelu& call, const Product& product, const Tile& tile) {
    const Windows& w = call.windows;
    const int64_t pixel = tile.pixel + threadIdx.x % tile_pixels;
    const int64_t channel = tile.channel + threadIdx.x % tile_channels;
    has_pixel = pixel < product.pixels;
    has_channel = channel < call.out_channels;
    y = static_cast<int>(pixel % product.area / w.out.x) * w.stride.y - w.padding.y;
    x = static_cast<int>(pixel % w.out.x) * w.stride.x - w.padding.x;
    const int64_t* in = call.input.strides;
    window = static_cast<const T*>(call.input.data) + pixel / product.area * in[0] +
             tile.group * call.in_channels * in[1] + y * in[2] + x * in[3];
    filter = static_cast<const T*>(call.weight.data) +
             (tile.group * call.out_channels + channel) * call.weight.strides[0];
  }

  /// Fills the first `taps` rows of both tiles. Padding, and what lies past the product's edge, is zero.
  FUSED_DEVICE void gather(Extent in, int taps, SharedTiles& shared) const {
    constexpr int input_run = tile_taps * tile_pixels / conv_threads;
    constexpr int weight_run = tile_taps * tile_channels / conv_threads;
#pragma unroll
    for (int i = 0; i < input_run; ++i) {
      const int t = threadIdx.x / tile_pixels * input_run + i;
      if (t >= taps) continue;
      const Tap& tap = shared.taps[t];
      const bool inside = has_pixel && static_cast<unsigned>(y + tap.y) < static_cast<unsigned>(in.y) &&
                          static_cast<unsigned>(x + tap.x) < static_cast<unsigned>(in.x);
      shared.inputs[t][threadIdx.x % tile_pixels] = inside ? widen(window[tap.input]) : 0.0f;
    }
#pragma unroll
    for (int i = 0; i < weight_run; ++i) {
      const int t = threadIdx.x / tile_channels * weight_run + i;
      if (t >= taps) continue;
      shared.weights[t][threadIdx.x % tile_channels] =
          has_channel ? widen(filter[shared.taps[t].weight]) : 0.0f;
    }
  }
};

/// Writes one pixel's results for the channels from `channel` on, within its group.
template <class T>
FUSED_DEVICE void finish(const ConvBiasRelu& call, const Product& product, int64_t group, int64_t pixel,
                         int64_t channel, Floats<side> sums) {
  const int64_t left = call.out_channels - channel;
  const int64_t first = group * call.out_channels + channel;
  const int64_t channels = call.groups * call.out_channels;
  const Floats<side> bias = load_optional<side>(static_cast<const T*>(call.bias), first, left, 0);
#pragma unroll
  for (int c = 0; c < side; ++c) sums[c] = relu(sums[c] + bias[c]);
  T* out = static_cast<T*>(call.out);
  if (call.channels_last) return store(sums, out + pixel * channels + first, left);
  out += (pixel / product.area * channels + first) * product.area + pixel % product.area;
#pragma unroll
  for (int c = 0; c < side; ++c) {
    if (c < left) narrow(sums[c], out[c * product.area]);
  }
}

template <class T>
__global__ void __launch_bounds__(conv_threads)
    conv_bias_relu_kernel(const ConvBiasRelu call, const Product product) {
  __shared__ SharedTiles shared;
  const int my_pixel = threadIdx.x % (tile_pixels / side) * side;
  const int my_channel = threadIdx.x / (tile_pixels / side) * side;
  const auto prepare_taps = [&](int64_t first) {
    if (threadIdx.x < tile_taps && first + threadIdx.x < product.taps)
      shared.taps[threadIdx.x] = tap_at(call, first + threadIdx.x);
  };

  for (int64_t index = blockIdx.x; index < product.tiles; index += gridDim.x) {
    const int64_t column = index / product.channel_tiles;
    const Tile tile = {column / product.pixel_tiles, column % product.pixel_tiles * tile_pixels,
                       index % product.channel_tiles * tile_channels};
    const Gatherer<T> gatherer(call, product, tile);
    const bool has_results =
        tile.pixel + my_pixel < product.pixels && tile.channel + my_channel < call.out_channels;
    Floats<side> sums[side] = {};

    prepare_taps(0);
    for (int64_t first = 0; first < product.taps; first += tile_taps) {
      const int taps = static_cast<int>(lesser<int64_t>(product.taps - first, tile_taps));
      __syncthreads();  // The taps are ready, and the last tiles have been used.
      gatherer.gather(call.windows.in, taps, shared);
      __syncthreads();
      prepare_taps(first + tile_taps);
      if (!has_results) continue;
      for (int t = 0; t < taps; ++t) {
        const Packed<float, side> inputs = four_at(&shared.inputs[t][my_pixel]);
        const Packed<float, side> weights = four_at(&shared.weights[t][my_channel]);
#pragma unroll
        for (int p = 0; p < side; ++p) {
#pragma unroll
          for (int c = 0; c < side; ++c) sums[p][c] += inputs.values[p] * weights.values[c];
        }
      }
    }

#pragma unroll
    for (int p = 0; p < side; ++p) {
      const int64_t pixel = tile.pixel + my_pixel + p;
      if (has_results && pixel < product.pixels)
        finish<T>(call, product, tile.group, pixel, tile.channel + my_channel, sums[p]);
    }
  }
}

}  // namespace

void launch(const ConvBiasRelu& call, Stream stream) {
  if (call.batch == 0) return;
  const Windows& w = call.windows;
  Product product = {};
  product.area = static_cast<int64_t>(w.out.y) * w.out.x;
  product.pixels = call.batch * product.area;
  product.taps = call.in_channels * w.kernel.y * w.kernel.x;
  product.pixel_tiles = ceil_div(product.pixels, tile_pixels);
  product.channel_tiles = ceil_div(call.out_channels, tile_channels);
  product.tiles = call.groups * product.pixel_tiles * product.channel_tiles;
  launch_as(call.element, "conv_bias_relu", [&](auto element) {
    using T = decltype(element);
    conv_bias_relu_kernel<T><<<blocks_for(product.tiles), conv_threads, 0, native(stream)>>>(call, product);
  });
}

}  // namespace fused
