// sum = input + residual, rounded to the element type; out = sum / sqrt(mean(sum^2) + eps) * weight.
//
// Threads: a team to a row (rowwise.cuh). The first pass writes `sum`, and in the second each lane reads its
// own chunks of it back from the cache.
// Accumulator: float32.
// Alignment: the element's. Whole, aligned chunks move as 16 bytes.
#include "kernels/device/rowwise.cuh"

namespace fused {
namespace {

template <class T>
__global__ void __launch_bounds__(max_team) add_rms_norm_kernel(const AddRmsNorm call) {
  constexpr int n = chunk_size<T>;
  for_each_row(call.rows, call.width, [&](const Row row) {
    const T* input = row_of<T>(call.input, row.index);
    const T* residual = row_of<T>(call.residual, row.index);
    T* sum = static_cast<T*>(call.sum) + row.index * call.width;
    T* out = static_cast<T*>(call.out) + row.index * call.width;

    float squares = 0;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      Floats<n> x = load<n>(input + at, left);
      const Floats<n> r = load<n>(residual + at, left);
#pragma unroll
      for (int i = 0; i < n; ++i) {
        T rounded;
        narrow(x[i] + r[i], rounded);
        x[i] = widen(rounded);
        squares += x[i] * x[i];
      }
      store(x, sum + at, left);
    });
    const float scale = rsqrtf(reduce_team(squares, Plus()) / call.width + call.eps);

    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      Floats<n> x = load<n>(sum + at, left);
      const Floats<n> weight = load<n>(static_cast<const T*>(call.weight) + at, left);
#pragma unroll
      for (int i = 0; i < n; ++i) x[i] = x[i] * scale * weight[i];
      store(x, out + at, left);
    });
  });
}

}  // namespace

void launch(const AddRmsNorm& call, Stream stream) {
  if (call.rows == 0) return;
  launch_as(call.element, "add_rms_norm", [&](auto element) {
    using T = decltype(element);
    const RowGrid grid = row_grid<T>(call.rows, call.width);
    add_rms_norm_kernel<T><<<grid.blocks, grid.threads, 0, native(stream)>>>(call);
  });
}

}  // namespace fused
