// With normal = (input - mean) * rstd and g = grad_out * weight:
//   grad_input = (g - mean(g) - normal * mean(g * normal)) * rstd
//   grad_weight = the sum over the rows of grad_out * normal, and grad_bias that of grad_out.
//
// Threads: for grad_input, a team to a row (rowwise.cuh). For the other two, a thread first sums one chunk of
// columns over one slab of rows, and then blocks of 32 columns by up to 8 threads sum the slabs through
// shared memory. There are no atomics, so two runs give the same bits. Accumulator: float32, the slabs' sums
// too. Alignment: the element's. Whole, aligned chunks move as 16 bytes.
#include "kernels/device/rowwise.cuh"

namespace fused {
namespace {

constexpr int slab_threads = 128;
constexpr int tile_columns = 32;
constexpr int rows_in_tile = 8;
constexpr int tile_threads = tile_columns * rows_in_tile;

template <class T>
__global__ void __launch_bounds__(max_team) input_gradient_kernel(const LayerNormBackward call) {
  constexpr int n = chunk_size<T>;
  for_each_row(call.rows, call.width, [&](const Row row) {
    const float mean = call.mean[row.index];
    const float rstd = call.rstd[row.index];
    Floats<n> g;
    Floats<n> normal;
    const auto load_terms = [&](int64_t at, int64_t left) {
      g = load<n>(row_of<T>(call.grad_out, row.index) + at, left);
      normal = load<n>(row_of<T>(call.input, row.index) + at, left, /*padding=*/mean);
      const Floats<n> weight = load_optional<n>(static_cast<const T*>(call.weight), at, left, 1);
#pragma unroll
      for (int i = 0; i < n; ++i) {
        g[i] *= weight[i];
        normal[i] = (normal[i] - mean) * rstd;
      }
    };

    float shift = 0;
    float slope = 0;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      load_terms(at, left);
#pragma unroll
      for (int i = 0; i < n; ++i) {
        shift += g[i];
        slope += g[i] * normal[i];
      }
    });
    shift = reduce_team(shift, Plus()) / call.width;
    slope = reduce_team(slope, Plus()) / call.width;

    T* out = static_cast<T*>(call.grad_input) + row.index * call.width;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      load_terms(at, left);
#pragma unroll
      for (int i = 0; i < n; ++i) g[i] = (g[i] - shift - normal[i] * slope) * rstd;
      store(g, out + at, left);
    });
  });
}

template <class T>
__global__ void __launch_bounds__(slab_threads) slab_sums_kernel(const LayerNormBackward call) {
  constexpr int n = chunk_size<T>;
  const int64_t chunks = ceil_div(call.width, n);
  for_each_item(call.slabs * chunks, [&](int64_t item) {
    const int64_t slab = item / chunks;
    const int64_t at = item % chunks * n;
    const int64_t left = call.width - at;
    Floats<n> for_weight = {};
    Floats<n> for_bias = {};
    for (int64_t row = slab; row < call.rows; row += call.slabs) {
      const Floats<n> grad = load<n>(row_of<T>(call.grad_out, row) + at, left);
      const Floats<n> x = load<n>(row_of<T>(call.input, row) + at, left);
      const float mean = call.mean[row];
      const float rstd = call.rstd[row];
#pragma unroll
      for (int i = 0; i < n; ++i) {
        for_weight[i] += grad[i] * ((x[i] - mean) * rstd);
        for_bias[i] += grad[i];
      }
    }
    store(for_weight, call.partials + 2 * slab * call.width + at, left);
    store(for_bias, call.partials + (2 * slab + 1) * call.width + at, left);
  });
}

/// The partial sums are a matrix of `slabs` rows, whose columns are the weight's and then the bias's.
template <class T>
__global__ void __launch_bounds__(tile_threads) parameter_gradients_kernel(const LayerNormBackward call) {
  __shared__ float sums[rows_in_tile][tile_columns];
  const int64_t columns = 2 * call.width;
  for (int64_t tile = blockIdx.x; tile * tile_columns < columns; tile += gridDim.x) {
    const int64_t column = tile * tile_columns + threadIdx.x;
    float sum = 0;
    for (int64_t slab = threadIdx.y; slab < call.slabs && column < columns; slab += blockDim.y)
      sum += call.partials[slab * columns + column];
    sums[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0 && column < columns) {
      for (unsigned y = 1; y < blockDim.y; ++y) sum += sums[y][threadIdx.x];
      narrow(sum, column < call.width ? static_cast<T*>(call.grad_weight)[column]
                                      : static_cast<T*>(call.grad_bias)[column - call.width]);
    }
    __syncthreads();
  }
}

}  // namespace

void launch(const LayerNormBackward& call, Stream stream) {
  if (call.width == 0) return;
  launch_as(call.element, "layer_norm_backward", [&](auto element) {
    using T = decltype(element);
    if (call.rows > 0) {
      const RowGrid grid = row_grid<T>(call.rows, call.width);
      input_gradient_kernel<T><<<grid.blocks, grid.threads, 0, native(stream)>>>(call);
      const int64_t items = call.slabs * ceil_div(call.width, chunk_size<T>);
      slab_sums_kernel<T>
          <<<blocks_for(ceil_div(items, slab_threads)), slab_threads, 0, native(stream)>>>(call);
    }
    const unsigned blocks = blocks_for(ceil_div(2 * call.width, tile_columns));
    const dim3 threads(tile_columns, lesser<int64_t>(call.slabs / 2 + 1, rows_in_tile));
    parameter_gradients_kernel<T><<<blocks, threads, 0, native(stream)>>>(call);
  });
}

}  // namespace fused
