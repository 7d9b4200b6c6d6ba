// Attention in float16 and bfloat16 on the tensor cores of sm_80 and later, by FlashAttention-2's method.
//
// Threads: a block of 4 warps takes 64 queries of one head, and walks over the keys a tile at a time,
// stopping at the diagonal if the call is causal. A warp owns 16 queries, so warps never exchange a result.
// Its scores stay in registers, because the layout in which one product leaves them is the one in which the
// next takes them. A quad of lanes shares two queries, and shuffles for their maxima. Pipeline: shared memory
// has two stages of keys and values. While the warps multiply one, cp.async fills the other. Rows and columns
// past a tensor's edge are filled with zeros, so the products have no special cases. Accumulator: float32.
// The probabilities are rounded to the element's type for their product with the values. Alignment: 16 bytes
// for every row, so the width is a multiple of 8. attention.cu takes all other calls.
#pragma once

#include <limits>

#include "kernels/device/query_range.cuh"
#include "kernels/device/tensor_cores.cuh"

namespace fused::tensor_core_attention {

constexpr int warps = 4;
constexpr int threads = warps * warp_lanes;
constexpr int step = 16;  // The side of an Operand.
constexpr int block_queries = warps * step;
constexpr int stages = 2;

/// Rows of a head in shared memory.
template <class T, int Rows, int Width>
struct Tile {
  static constexpr int chunk = chunk_size<T>;
  /// With one chunk of padding, the 8 rows of a square lie in different banks.
  alignas(16) T rows[Rows][Width + chunk];

  /// The whole block starts to copy `count` rows of `width` elements, and to clear the rest of the tile.
  FUSED_DEVICE void start_filling(const T* from, int64_t stride, int64_t count, int width) {
    constexpr int row_threads = Width / chunk;
    const int column = threadIdx.x % row_threads * chunk;
#pragma unroll
    for (int first = 0; first < Rows; first += threads / row_threads) {
      const int row = first + threadIdx.x / row_threads;
      const bool real = row < count && column < width;
      start_copy(&rows[row][column], real ? from + row * stride + column : from, real);
    }
  }

  // Each of these reads the 16 x 16 elements from [row][column] on, as an operand of `add_product`.

  FUSED_DEVICE Operand as_a(int row, int column) const { return load_squares(down_first(row, column)); }
  FUSED_DEVICE Operand as_b(int row, int column) const { return load_squares(across_first(row, column)); }
  FUSED_DEVICE Operand transposed_as_b(int row, int column) const {
    return load_squares_transposed(down_first(row, column));
  }

 private:
  FUSED_DEVICE const T* down_first(int row, int column) const {
    return &rows[row + lane_in_warp() % 16][column + lane_in_warp() / 16 * 8];
  }
  FUSED_DEVICE const T* across_first(int row, int column) const {
    return &rows[row + lane_in_warp() / 16 * 8 + lane_in_warp() % 8][column + lane_in_warp() / 8 % 2 * 8];
  }
};

/// One thread's view of its block's work, on heads of at most `Width` elements.
template <class T, int Width>
class Block {
  static constexpr int tile_keys = Width <= 64 ? 64 : 32;

 public:
  struct Shared {
    Tile<T, block_queries, Width> queries;
    Tile<T, tile_keys, Width> keys[stages], values[stages];
  };
  static_assert(sizeof(Shared) <= 99 * 1024, "sm_86 and sm_89 give a block no more shared memory than this");

  FUSED_DEVICE Block(const Attention& call, Shared& shared)
      : call_(call), shared_(shared), range_(call, block_queries, blockIdx.x) {}

  FUSED_DEVICE void run() {
    shared_.queries.start_filling(row_of<T>(call_.query, range_.item, range_.head, range_.first),
                                  call_.query.strides[2], range_.count, call_.width);
    start_stage(0, 0);
    int stage = 0;
    for (int64_t key = 0; key < range_.keys; key += tile_keys, stage ^= 1) {
      wait_for_copies<0>();
      // After this barrier, every thread's copies into this stage have landed, and every warp has finished
      // reading the other stage.
      __syncthreads();
      if (key + tile_keys < range_.keys) start_stage(stage ^ 1, key + tile_keys);
      // A warp without queries only helps to copy.
      if (warp_row() >= range_.count) continue;
      Scores scores = {};
      add_dot_products(shared_.keys[stage], scores);
      scale_and_mask(key, scores);
      exponentiate(scores);
      add_values(shared_.values[stage], scores);
    }
    write();
  }

 private:
  using KeyTile = Tile<T, tile_keys, Width>;
  using Scores = Accumulator[tile_keys / 8];

  static FUSED_DEVICE int warp_row() { return threadIdx.x / warp_lanes * step; }
  /// The row in the block of this lane's query `q`, which is 0 for the upper squares and 1 for the lower.
  static FUSED_DEVICE int row(int q) { return warp_row() + 8 * q + row_in_square(); }

  /// Calls `visit(element, column)` for this lane's share of query `q`'s row.
  template <int N, class Visit>
  static FUSED_DEVICE void for_each_in_row(Accumulator (&matrix)[N], int q, Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * N; ++i)
      visit(matrix[i / 2].squares[q][i % 2], i / 2 * 8 + column_in_square() + i % 2);
  }

  FUSED_DEVICE void start_stage(int stage, int64_t key) {
    const auto start = [&](KeyTile& tile, const RowsIn4d& from) {
      tile.start_filling(row_of<T>(from, range_.item, range_.key_head, key), from.strides[2],
                         range_.keys - key, call_.width);
    };
    start(shared_.keys[stage], call_.key);
    start(shared_.values[stage], call_.value);
    commit_copies();
  }

  FUSED_DEVICE void add_dot_products(const KeyTile& keys, Scores& scores) const {
#pragma unroll
    for (int column = 0; column < Width; column += step) {
      const Operand queries = shared_.queries.as_a(warp_row(), column);
#pragma unroll
      for (int key = 0; key < tile_keys; key += step)
        add_product<T>(queries, keys.as_b(key, column), &scores[key / 8]);
    }
  }

  FUSED_DEVICE void scale_and_mask(int64_t first_key, Scores& scores) const {
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      // The tensors' edges and the diagonal leave a query the first `seen` keys of this tile.
      const int64_t end = call_.causal ? lesser(range_.keys, range_.first + row(q) + 1) : range_.keys;
      const int seen =
          row(q) < range_.count ? static_cast<int>(lesser<int64_t>(end - first_key, tile_keys)) : 0;
      if (call_.mask_kind == Attention::Mask::none) {
        for_each_in_row(scores, q, [&](float& score, int key) {
          score = masked_score(score, call_.scale, key < seen ? 0.0f : -INFINITY);
        });
      } else {
        for_each_in_row(scores, q, [&](float& score, int key) {
          const float bias = key < seen ? range_.mask<T>(call_, row(q), first_key + key) : -INFINITY;
          score = masked_score(score, call_.scale, bias);
        });
      }
    }
  }

  /// Turns scores into probabilities under each query's new maximum, and rescales its earlier sums to match.
  FUSED_DEVICE void exponentiate(Scores& scores) {
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      Exponentials& powers = powers_[q];
      float top = powers.top;
      for_each_in_row(scores, q, [&](float score, int) { top = fmaxf(top, score); });
      const float shrink = powers.raise_to(reduce_lanes(top, quad_lanes, Larger()));
      for_each_in_row(sums_, q, [&](float& sum, int) { sum *= shrink; });
      for_each_in_row(scores, q, [&](float& score, int) {
        score = powers.of(score);
        powers.sum += score;
      });
    }
  }

  FUSED_DEVICE void add_values(const KeyTile& values, const Scores& probabilities) {
#pragma unroll
    for (int key = 0; key < tile_keys; key += step) {
      Operand rounded;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        rounded.squares[i] = narrow_pair<T>(probabilities[key / 8 + i / 2].squares[i % 2]);
#pragma unroll
      for (int column = 0; column < Width; column += step)
        add_product<T>(rounded, values.transposed_as_b(key, column), &sums_[column / 8]);
    }
  }

  FUSED_DEVICE void write() {
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      powers_[q].sum = reduce_lanes(powers_[q].sum, quad_lanes, Plus());
      if (row(q) >= range_.count) continue;
      const float reciprocal = powers_[q].reciprocal();
      for_each_in_row(sums_, q, [&](float& sum, int) { sum *= reciprocal; });
      T* out = range_.result<T>(call_, row(q)) + column_in_square();
#pragma unroll
      for (int column = 0; column < Width; column += 8) {
        if (column < call_.width)
          *reinterpret_cast<std::uint32_t*>(out + column) = narrow_pair<T>(sums_[column / 8].squares[q]);
      }
    }
  }

  const Attention& call_;
  Shared& shared_;
  const QueryRange range_;
  Exponentials powers_[2];  ///< `top` is the quad's, and `sum` this lane's share.
  Accumulator sums_[Width / 8] = {};
};

template <class T, int Width>
__global__ void __launch_bounds__(threads) kernel(const Attention call) {
  extern __shared__ float4 tiles[];
  Block<T, Width>(call, *reinterpret_cast<typename Block<T, Width>::Shared*>(tiles)).run();
}

/// For a call in a half type.
inline bool can_take(const Attention& call) {
  constexpr int chunk = chunk_size<__half>;
  const auto aligned = [](const RowsIn4d& rows) {
    return reinterpret_cast<std::uintptr_t>(rows.data) % 16 == 0 && rows.strides[0] % chunk == 0 &&
           rows.strides[1] % chunk == 0 && rows.strides[2] % chunk == 0;
  };
  return call.keys > 0 && call.width % chunk == 0 && aligned(call.query) && aligned(call.key) &&
         aligned(call.value) && aligned({call.out, {}}) &&
         QueryRange::total(call, block_queries) <= std::numeric_limits<int>::max();
}

/// Launches the narrowest kernel that holds a head.
template <class T, int Width = 64>
void start(const Attention& call, Stream stream) {
  if constexpr (Width < Attention::max_width) {
    if (call.width > Width) return start<T, 2 * Width>(call, stream);
  }
  constexpr int bytes = sizeof(typename Block<T, Width>::Shared);
  // More than 48 KiB needs this request. If it is refused, so is the launch.
  cudaFuncSetAttribute(kernel<T, Width>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  const auto blocks = static_cast<unsigned>(QueryRange::total(call, block_queries));
  kernel<T, Width><<<blocks, threads, bytes, native(stream)>>>(call);
}

}  // namespace fused::tensor_core_attention
