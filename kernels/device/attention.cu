// softmax(scale * query key^T + mask) value, with an online softmax: the scores never reach global memory.
// This is the portable kernel. attention_tensor_cores.cuh has the one for the half types on NVIDIA's cards.
//
// Threads: a block of 128 takes 32 queries of one head, keeps them in shared memory, and walks over the keys
// 32 at a time, stopping at the diagonal if the call is causal. A team of 8 lanes owns 2 queries. Each lane
// scores 4 keys for both, the team shuffles for their maxima, and each lane then sums an eighth of the
// result's columns. Keys and values pass through shared memory in slabs of 64 columns.
// Accumulator: float32. The tiles, and so the probabilities, are float32 too.
// Alignment: the element's. Global and shared memory move four elements at a time where they can.
#include "kernels/device/query_range.cuh"
#if FUSED_TENSOR_CORES
#include "kernels/device/attention_tensor_cores.cuh"
#endif

namespace fused {
namespace {

constexpr int tile_rows = 32;  // The number of queries, and of keys, in a tile.
constexpr int team_lanes = 8;
constexpr int team_queries = 2;
constexpr int lane_keys = tile_rows / team_lanes;
constexpr int block_threads = tile_rows / team_queries * team_lanes;
constexpr int slab_columns = 64;
constexpr int team_columns = 4 * team_lanes;  // What a team covers with four columns to a lane.
constexpr int lane_chunks = Attention::max_width / team_columns;

/// The distance between a tile's rows. It keeps them aligned, and puts a team's rows in different banks.
__host__ FUSED_DEVICE constexpr int pitch_of(int columns) { return (columns + 7) / 8 * 8 + 4; }

struct Shared {
  alignas(16) float slab[tile_rows][pitch_of(slab_columns)];
  alignas(16) float probabilities[tile_rows][pitch_of(tile_rows)];
};
static_assert(sizeof(Shared) + sizeof(float) * tile_rows * pitch_of(Attention::max_width) <= 48 * 1024,
              "more shared memory than this needs a device that has it, and an opt-in");

/// The whole block copies `rows` rows into a tile, each padded with zeros to a multiple of four columns.
template <class T>
FUSED_DEVICE void fill_tile(float* tile, int pitch, const T* from, int64_t stride, int rows, int columns) {
  const int chunks = (columns + 3) / 4;
  for (int i = threadIdx.x; i < rows * chunks; i += block_threads) {
    const int row = i / chunks;
    const int at = i % chunks * 4;
    store(load<4>(from + row * stride + at, columns - at), tile + row * pitch + at, 4);
  }
}

/// One thread's view of its block's work.
template <class T>
class QueryTile {
 public:
  FUSED_DEVICE QueryTile(const Attention& call, int64_t index, float* queries, Shared& shared)
      : call_(call), queries_(queries), shared_(shared), range_(call, tile_rows, index) {}

  FUSED_DEVICE void run() {
    fill_tile(queries_, pitch_of(call_.width), row_of<T>(call_.query, range_.item, range_.head, range_.first),
              call_.query.strides[2], range_.count, call_.width);
    for (int64_t first_key = 0; first_key < range_.keys; first_key += tile_rows) {
      const int keys = static_cast<int>(lesser<int64_t>(range_.keys - first_key, tile_rows));
      Floats<lane_keys> scores[team_queries] = {};
      for (int column = 0; column < call_.width; column += slab_columns) {
        fill_slab(call_.key, first_key, keys, column);
        add_products(keys, column, scores);
      }
#pragma unroll
      for (int q = 0; q < team_queries; ++q) weigh(q, first_key, keys, scores[q]);
#pragma unroll
      for (int column = 0; column < Attention::max_width; column += slab_columns) {
        if (column >= call_.width) break;
        fill_slab(call_.value, first_key, keys, column);
        add_values(keys, column);
      }
    }
#pragma unroll
    for (int q = 0; q < team_queries; ++q) write(q);
  }

 private:
  static FUSED_DEVICE int lane() { return threadIdx.x % team_lanes; }
  /// The row in the tile of this team's query `q`.
  static FUSED_DEVICE int row(int q) { return threadIdx.x / team_lanes * team_queries + q; }

  /// Its second barrier also publishes the queries and the probabilities.
  FUSED_DEVICE void fill_slab(const RowsIn4d& from, int64_t first_key, int keys, int column) {
    __syncthreads();
    fill_tile(shared_.slab[0], pitch_of(slab_columns),
              row_of<T>(from, range_.item, range_.key_head, first_key) + column, from.strides[2], keys,
              lesser(call_.width - column, slab_columns));
    __syncthreads();
  }

  FUSED_DEVICE void add_products(int keys, int column, Floats<lane_keys> (&scores)[team_queries]) const {
    if (row(0) >= range_.count) return;
    const int columns = lesser(call_.width - column, slab_columns);
    for (int at = 0; at < columns; at += 4) {
      // A row or a key past the tile's end repeats the last one, and its score is dropped.
      Packed<float, 4> query[team_queries];
#pragma unroll
      for (int q = 0; q < team_queries; ++q)
        query[q] = four_at(queries_ + lesser(row(q), range_.count - 1) * pitch_of(call_.width) + column + at);
#pragma unroll
      for (int k = 0; k < lane_keys; ++k) {
        const Packed<float, 4> key = four_at(&shared_.slab[lesser(lane() + k * team_lanes, keys - 1)][at]);
#pragma unroll
        for (int q = 0; q < team_queries; ++q) {
#pragma unroll
          for (int i = 0; i < 4; ++i) scores[q][k] += query[q].values[i] * key.values[i];
        }
      }
    }
  }

  /// What the masks add to a score: -inf hides it.
  FUSED_DEVICE float bias(int row, int64_t key) const {
    if (call_.causal && key > range_.first + row) return -INFINITY;
    return call_.mask_kind == Attention::Mask::none ? 0.0f : range_.mask<T>(call_, row, key);
  }

  /// Turns dot products into probabilities under the query's new maximum, and rescales its earlier sums to
  /// match.
  FUSED_DEVICE void weigh(int q, int64_t first_key, int keys, Floats<lane_keys> scores) {
    float top = powers_[q].top;
#pragma unroll
    for (int k = 0; k < lane_keys; ++k) {
      const int key = lane() + k * team_lanes;
      const float added = row(q) < range_.count && key < keys ? bias(row(q), first_key + key) : -INFINITY;
      scores[k] = masked_score(scores[k], call_.scale, added);
      top = fmaxf(top, scores[k]);
    }
    top = reduce_lanes(top, team_lanes, Larger());
    if (row(0) >= range_.count) return;
    const float shrink = powers_[q].raise_to(top);
#pragma unroll
    for (int k = 0; k < lane_keys; ++k) {
      const float probability = powers_[q].of(scores[k]);
      powers_[q].sum += probability;
      shared_.probabilities[row(q)][lane() + k * team_lanes] = probability;
    }
#pragma unroll
    for (int chunk = 0; chunk < lane_chunks; ++chunk) {
      if (chunk * team_columns >= call_.width) break;
#pragma unroll
      for (int i = 0; i < 4; ++i) sums_[q][chunk][i] *= shrink;
    }
  }

  FUSED_DEVICE void add_values(int keys, int column) {
    if (row(0) >= range_.count || column + 4 * lane() >= call_.width) return;
    for (int key = 0; key < keys; ++key) {
      Floats<team_queries> probabilities;
#pragma unroll
      for (int q = 0; q < team_queries; ++q) probabilities[q] = shared_.probabilities[row(q)][key];
#pragma unroll
      for (int start = 0; start < slab_columns; start += team_columns) {
        if (column + start + 4 * lane() >= call_.width) break;
        const Packed<float, 4> value = four_at(&shared_.slab[key][start + 4 * lane()]);
#pragma unroll
        for (int q = 0; q < team_queries; ++q) {
#pragma unroll
          for (int i = 0; i < 4; ++i)
            sums_[q][(column + start) / team_columns][i] += probabilities[q] * value.values[i];
        }
      }
    }
  }

  FUSED_DEVICE void write(int q) {
    powers_[q].sum = reduce_lanes(powers_[q].sum, team_lanes, Plus());
    if (row(q) >= range_.count) return;
    const float reciprocal = powers_[q].reciprocal();
    T* out = range_.result<T>(call_, row(q));
#pragma unroll
    for (int chunk = 0; chunk < lane_chunks; ++chunk) {
      const int at = chunk * team_columns + 4 * lane();
      if (at >= call_.width) break;
#pragma unroll
      for (int i = 0; i < 4; ++i) sums_[q][chunk][i] *= reciprocal;
      store(sums_[q][chunk], out + at, call_.width - at);
    }
  }

  const Attention& call_;
  float* queries_;
  Shared& shared_;
  const QueryRange range_;
  Exponentials powers_[team_queries];  ///< `top` is the team's, and `sum` this lane's share.
  Floats<4> sums_[team_queries][lane_chunks] = {};
};

template <class T>
__global__ void __launch_bounds__(block_threads) attention_kernel(const Attention call, int64_t tiles) {
  extern __shared__ float4 queries[];
  __shared__ Shared shared;
  for (int64_t index = blockIdx.x; index < tiles; index += gridDim.x)
    QueryTile<T>(call, index, reinterpret_cast<float*>(queries), shared).run();
}

}  // namespace

void launch(const Attention& call, Stream stream) {
  const int64_t tiles = QueryRange::total(call, tile_rows);
  if (tiles == 0 || call.width == 0) return;
  const std::size_t query_bytes = sizeof(float) * tile_rows * pitch_of(call.width);
  launch_as(call.element, "attention", [&](auto element) {
    using T = decltype(element);
#if FUSED_TENSOR_CORES
    if constexpr (sizeof(T) == 2) {
      if (tensor_core_attention::can_take(call)) return tensor_core_attention::start<T>(call, stream);
    }
#endif
    attention_kernel<T><<<blocks_for(tiles), block_threads, query_bytes, native(stream)>>>(call, tiles);
  });
}

}  // namespace fused
