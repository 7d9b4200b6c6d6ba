// out = (input - mean) * rstd * weight + bias, with each row's mean and rstd saved for the backward pass.
//
// Threads: a team to a row (rowwise.cuh). The variance is taken about the mean in a second pass, so that a
// large mean costs no digits. The second and third passes read from the cache.
// Accumulator: float32.
// Alignment: the element's. Whole, aligned chunks move as 16 bytes.
#include "kernels/device/rowwise.cuh"

namespace fused {
namespace {

template <class T>
__global__ void __launch_bounds__(max_team) layer_norm_kernel(const LayerNorm call) {
  constexpr int n = chunk_size<T>;
  for_each_row(call.rows, call.width, [&](const Row row) {
    const T* input = row_of<T>(call.input, row.index);
    T* out = static_cast<T*>(call.out) + row.index * call.width;

    float sum = 0;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      const Floats<n> x = load<n>(input + at, left);
#pragma unroll
      for (int i = 0; i < n; ++i) sum += x[i];
    });
    const float mean = reduce_team(sum, Plus()) / call.width;

    float squares = 0;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      const Floats<n> x = load<n>(input + at, left, /*padding=*/mean);
#pragma unroll
      for (int i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
    });
    const float rstd = rsqrtf(reduce_team(squares, Plus()) / call.width + call.eps);
    if (row.leads) {
      call.mean[row.index] = mean;
      call.rstd[row.index] = rstd;
    }

    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      Floats<n> x = load<n>(input + at, left);
      const Floats<n> weight = load_optional<n>(static_cast<const T*>(call.weight), at, left, 1);
      const Floats<n> bias = load_optional<n>(static_cast<const T*>(call.bias), at, left, 0);
#pragma unroll
      for (int i = 0; i < n; ++i) x[i] = (x[i] - mean) * rstd * weight[i] + bias[i];
      store(x, out + at, left);
    });
  });
}

}  // namespace

void launch(const LayerNorm& call, Stream stream) {
  if (call.rows == 0) return;
  launch_as(call.element, "layer_norm", [&](auto element) {
    using T = decltype(element);
    const RowGrid grid = row_grid<T>(call.rows, call.width);
    layer_norm_kernel<T><<<grid.blocks, grid.threads, 0, native(stream)>>>(call);
  });
}

}  // namespace fused
