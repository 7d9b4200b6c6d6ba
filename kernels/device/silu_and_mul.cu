// out = silu(gate) * up, where each row of the input is a gate followed by an up of the same length.
//
// Threads: a team to a row (rowwise.cuh), with a lane taking the same chunk of both halves.
// Accumulator: none. The arithmetic is float32, rounded once.
// Alignment: the element's. Each half is tested on its own, and whole, aligned chunks move as 16 bytes.
#include "kernels/device/rowwise.cuh"

namespace fused {
namespace {

template <class T>
__global__ void __launch_bounds__(max_team) silu_and_mul_kernel(const SiluAndMul call) {
  constexpr int n = chunk_size<T>;
  for_each_row(call.rows, call.width, [&](const Row row) {
    const T* input = row_of<T>(call.input, row.index);
    T* out = static_cast<T*>(call.out) + row.index * call.width;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      Floats<n> gate = load<n>(input + at, left);
      const Floats<n> up = load<n>(input + call.width + at, left);
#pragma unroll
      for (int i = 0; i < n; ++i) gate[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
      store(gate, out + at, left);
    });
  });
}

}  // namespace

void launch(const SiluAndMul& call, Stream stream) {
  if (call.rows == 0 || call.width == 0) return;
  launch_as(call.element, "silu_and_mul", [&](auto element) {
    using T = decltype(element);
    const RowGrid grid = row_grid<T>(call.rows, call.width);
    silu_and_mul_kernel<T><<<grid.blocks, grid.threads, 0, native(stream)>>>(call);
  });
}

}  // namespace fused
