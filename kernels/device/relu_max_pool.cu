// The maximum of relu(input) in each window, and its row-major position in its channel. A NaN is the greatest
// value, and among equals the first wins.
//
// Threads: one to each result, in the order of the output's memory. If input and output are both
// channels-last, one to a chunk of channels.
// Accumulator: none. Values are compared as float32, which is exact.
// Alignment: the element's. Whole, aligned chunks of channels move as 16 bytes.
#include "kernels/device/chunk.cuh"

namespace fused {
namespace {

constexpr int pool_threads = 256;

struct Place {
  int64_t item, channel;
  int y, x;
  int64_t out;  ///< The offset in both outputs.
};

template <int N>
FUSED_DEVICE Place place_of(const ReluMaxPool& call, int64_t index) {
  const Extent out = call.windows.out;
  const int64_t area = static_cast<int64_t>(out.y) * out.x;
  const auto at = [&](int64_t item, int64_t channel, int64_t pixel, int64_t offset) {
    return Place{item, channel, static_cast<int>(pixel / out.x), static_cast<int>(pixel % out.x), offset};
  };
  if (!call.channels_last)
    return at(index / area / call.channels, index / area % call.channels, index % area, index);
  const int64_t chunks = ceil_div(call.channels, N);
  const int64_t pixel = index / chunks;
  const int64_t channel = index % chunks * N;
  return at(pixel / area, channel, pixel % area, pixel * call.channels + channel);
}

template <class T, int N>
__global__ void __launch_bounds__(pool_threads) relu_max_pool_kernel(const ReluMaxPool call, int64_t items) {
  const Windows& w = call.windows;
  const int64_t* strides = call.input.strides;
  for_each_item(items, [&](int64_t index) {
    const Place place = place_of<N>(call, index);
    const T* plane =
        static_cast<const T*>(call.input.data) + place.item * strides[0] + place.channel * strides[1];
    const int64_t left = call.channels - place.channel;
    Floats<N> best;
    int64_t positions[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      best[i] = -INFINITY;
      positions[i] = 0;
    }
    for (int row = 0; row < w.kernel.y; ++row) {
      const int64_t y = int64_t{place.y} * w.stride.y - w.padding.y + int64_t{row} * w.dilation.y;
      if (y < 0 || y >= w.in.y) continue;
      for (int column = 0; column < w.kernel.x; ++column) {
        const int64_t x = int64_t{place.x} * w.stride.x - w.padding.x + int64_t{column} * w.dilation.x;
        if (x < 0 || x >= w.in.x) continue;
        const Floats<N> values = load<N>(plane + y * strides[2] + x * strides[3], left);
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const float value = relu(values[i]);
          if (value <= best[i] || isnan(best[i])) continue;
          best[i] = value;
          positions[i] = y * w.in.x + x;
        }
      }
    }
    store(best, static_cast<T*>(call.out) + place.out, left);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < left) call.indices[place.out + i] = positions[i];
    }
  });
}

template <class T, int N>
void start(const ReluMaxPool& call, Stream stream) {
  const int64_t items = call.batch * call.windows.out.y * call.windows.out.x * ceil_div(call.channels, N);
  const unsigned blocks = blocks_for(ceil_div(items, pool_threads));
  relu_max_pool_kernel<T, N><<<blocks, pool_threads, 0, native(stream)>>>(call, items);
}

}  // namespace

void launch(const ReluMaxPool& call, Stream stream) {
  if (call.batch == 0) return;
  launch_as(call.element, "relu_max_pool2d", [&](auto element) {
    using T = decltype(element);
    if (call.channels_last && call.input.strides[1] == 1) {
      start<T, chunk_size<T>>(call, stream);
    } else {
      start<T, 1>(call, stream);
    }
  });
}

}  // namespace fused
