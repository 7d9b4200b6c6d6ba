// The reductions, scans, loads and stores of CUB and hipCUB. As in CUB, only the first thread
// gets a reduction's result, and temporary storage may be used again only after a barrier.
#pragma once

#include <crossref_sim/cub_storage.h>
#include <crossref_sim/libcudacxx.h>
#include <crossref_sim/math.h>
#include <crossref_sim/warp.h>

#define CUB_VERSION 200700
#define CUB_PTX_WARP_THREADS CROSSREF_SIM_WARP
#define HIPCUB_WARP_THREADS CROSSREF_SIM_WARP

namespace cub {

using Sum = std::plus<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;

template <class Key, class Value>
struct KeyValuePair {
  Key key;
  Value value;

  KeyValuePair() = default;
  constexpr KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
};

struct ArgMax {
  template <class Pair>
  constexpr Pair operator()(const Pair& a, const Pair& b) const {
    return b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a;
  }
};

struct ArgMin {
  template <class Pair>
  constexpr Pair operator()(const Pair& a, const Pair& b) const {
    return b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a;
  }
};

enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
  BLOCK_REDUCE_RAKING,
  BLOCK_REDUCE_WARP_REDUCTIONS
};
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

namespace detail {

using crossref::sim::lane_number;
using crossref::sim::LaneMask;
using crossref::sim::thread_number;

template <class T>
T shuffle_any(LaneMask mask, const T& value, int source) {
  std::uint64_t words[(sizeof(T) + 7) / 8] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (std::uint64_t& word : words) word = crossref::sim::shuffle(mask, word, source);
  T result = value;
  __builtin_memcpy(&result, words, sizeof(T));
  return result;
}

/// The calling thread's logical warp.
struct Segment {
  int width;
  int lane = lane_number() % width;
  int first = lane_number() - lane;
  LaneMask mask = ~LaneMask{0} >> (warpSize - width) << first;

  template <class T, class Op>
  T reduce(T value, Op op, int valid) const {
    for (int offset = 1; offset < width; offset *= 2) {
      const bool has_partner = lane + offset < min(valid, width);
      const T other = shuffle_any(mask, value, first + lane + (has_partner ? offset : 0));
      if (has_partner) value = op(value, other);
    }
    return value;
  }

  template <class T, class Op>
  T scan(T value, Op op) const {
    for (int offset = 1; offset < width; offset *= 2) {
      const T other = from_below(value, offset);
      if (lane >= offset) value = op(other, value);
    }
    return value;
  }

  template <class T>
  T from_below(const T& value, int offset) const {
    return shuffle_any(mask, value, first + (lane >= offset ? lane - offset : lane));
  }
};

}  // namespace detail

template <class T, int width = warpSize, int legacy_architecture = 0>
class WarpReduce {
 public:
  struct TempStorage : detail::Storage<detail::warp_storage(detail::footprint_of<T>, width, true)> {};
  explicit WarpReduce(TempStorage&) {}

  template <class Op>
  T Reduce(T value, Op op, int valid = width) {
    return detail::Segment{width}.reduce(value, op, valid);
  }
  T Sum(T value, int valid = width) { return Reduce(value, cub::Sum{}, valid); }
  T Max(T value, int valid = width) { return Reduce(value, cub::Max{}, valid); }
  T Min(T value, int valid = width) { return Reduce(value, cub::Min{}, valid); }
};

template <class T, int width = warpSize, int legacy_architecture = 0>
class WarpScan {
 public:
  struct TempStorage : detail::Storage<detail::warp_storage(detail::footprint_of<T>, width, false)> {};
  explicit WarpScan(TempStorage&) {}

  template <class Op>
  void InclusiveScan(T value, T& result, Op op) {
    result = segment_.scan(value, op);
  }
  template <class Op>
  void ExclusiveScan(T value, T& result, T initial, Op op) {
    const T below = segment_.from_below(segment_.scan(value, op), 1);
    result = segment_.lane == 0 ? initial : T(op(initial, below));
  }
  void InclusiveSum(T value, T& result) { InclusiveScan(value, result, cub::Sum{}); }
  void ExclusiveSum(T value, T& result) { ExclusiveScan(value, result, T{}, cub::Sum{}); }
  T Broadcast(T value, int lane) { return detail::shuffle_any(segment_.mask, value, segment_.first + lane); }

 private:
  detail::Segment segment_{width};
};

template <class T, int x, BlockReduceAlgorithm algorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int y = 1, int z = 1,
          int = 0>
class BlockReduce {
  static constexpr int threads = x * y * z;
  static constexpr detail::Footprint footprint =
      algorithm == BLOCK_REDUCE_WARP_REDUCTIONS
          ? detail::warp_reductions(detail::footprint_of<T>, threads)
          : detail::raking_reduction(detail::footprint_of<T>, threads, algorithm != BLOCK_REDUCE_RAKING);

 public:
  struct TempStorage : detail::Storage<footprint> {};

  BlockReduce() : storage_(private_storage()) {}
  explicit BlockReduce(TempStorage& storage) : storage_(storage) {}

  template <class Op>
  T Reduce(T value, Op op, int valid = threads) {
    const int thread = detail::thread_number(), warp = thread / warpSize;
    valid = min(valid, threads);
    value = detail::Segment{warpSize}.reduce(value, op, valid - warp * warpSize);
    if (thread % warpSize == 0) storage_.template at<T>(warp) = value;
    __syncthreads();
    for (int w = 1; thread == 0 && w * warpSize < valid; ++w) value = op(value, storage_.template at<T>(w));
    return value;
  }

  template <int items, class Op>
  T Reduce(T (&values)[items], Op op) {
    T total = values[0];
    for (int i = 1; i < items; ++i) total = op(total, values[i]);
    return Reduce(total, op);
  }

  T Sum(T value, int valid = threads) { return Reduce(value, cub::Sum{}, valid); }
  template <int items>
  T Sum(T (&values)[items]) {
    return Reduce(values, cub::Sum{});
  }

 private:
  static __device__ TempStorage& private_storage() {
    __shared__ TempStorage storage;
    return storage;
  }

  TempStorage& storage_;
};

template <class T, int x, BlockScanAlgorithm algorithm = BLOCK_SCAN_RAKING, int y = 1, int z = 1, int = 0>
class BlockScan {
  static constexpr int threads = x * y * z, warps = (threads + warpSize - 1) / warpSize;

 public:
  struct TempStorage : detail::Storage<detail::block_scan(detail::footprint_of<T>, threads,
                                                          algorithm == BLOCK_SCAN_WARP_SCANS)> {};

  explicit BlockScan(TempStorage& storage) : storage_(storage) {}

  template <class Op>
  void InclusiveScan(T value, T& result, Op op, T& total) {
    T below = value;
    scan(value, op, below, total);
    result = detail::thread_number() == 0 ? value : T(op(below, value));
  }
  template <class Op>
  void ExclusiveScan(T value, T& result, T initial, Op op, T& total) {
    T below = value;
    scan(value, op, below, total);
    result = detail::thread_number() == 0 ? initial : T(op(initial, below));
  }

  template <class Op>
  void InclusiveScan(T value, T& result, Op op) {
    T total = value;
    InclusiveScan(value, result, op, total);
  }
  template <class Op>
  void ExclusiveScan(T value, T& result, T initial, Op op) {
    T total = value;
    ExclusiveScan(value, result, initial, op, total);
  }
  void InclusiveSum(T value, T& result) { InclusiveScan(value, result, cub::Sum{}); }
  void InclusiveSum(T value, T& result, T& total) { InclusiveScan(value, result, cub::Sum{}, total); }
  void ExclusiveSum(T value, T& result) { ExclusiveScan(value, result, T{}, cub::Sum{}); }
  void ExclusiveSum(T value, T& result, T& total) { ExclusiveScan(value, result, T{}, cub::Sum{}, total); }

 private:
  /// `below` receives the combined values of all earlier threads, and is undefined in the first thread.
  template <class Op>
  void scan(const T& value, Op op, T& below, T& total) {
    const int thread = detail::thread_number(), warp = thread / warpSize;
    const detail::Segment segment{warpSize};
    const T inclusive = segment.scan(value, op);
    below = segment.from_below(inclusive, 1);
    if (segment.lane == warpSize - 1 || thread == threads - 1) storage_.template at<T>(warp) = inclusive;
    __syncthreads();
    total = storage_.template at<T>(0);
    for (int w = 1; w < warps; ++w) {
      if (w == warp) below = segment.lane == 0 ? total : T(op(total, below));
      total = op(total, storage_.template at<T>(w));
    }
  }

  TempStorage& storage_;
};

// Every algorithm but the striped one gives each thread consecutive items.
enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT,
  BLOCK_LOAD_STRIPED,
  BLOCK_LOAD_VECTORIZE,
  BLOCK_LOAD_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};
enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT,
  BLOCK_STORE_STRIPED,
  BLOCK_STORE_VECTORIZE,
  BLOCK_STORE_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

template <class T, int x, int items, BlockLoadAlgorithm algorithm = BLOCK_LOAD_DIRECT, int y = 1, int z = 1>
struct BlockLoad {
  static constexpr detail::Footprint footprint =
      algorithm < BLOCK_LOAD_TRANSPOSE
          ? detail::no_storage
          : detail::block_exchange(detail::footprint_of<T>, x* y* z, items,
                                   algorithm == BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED);
  struct TempStorage : detail::Storage<footprint> {};
  BlockLoad() = default;
  explicit BlockLoad(TempStorage&) {}

  template <class Iterator>
  void Load(Iterator from, T (&values)[items], int valid = x * y * z * items) {
    const int thread = detail::thread_number();
    for (int i = 0; i < items; ++i) {
      const int index = algorithm == BLOCK_LOAD_STRIPED ? i * x * y * z + thread : thread * items + i;
      if (index < valid) values[i] = from[index];
    }
  }

  template <class Iterator, class Default>
  void Load(Iterator from, T (&values)[items], int valid, Default otherwise) {
    for (T& value : values) value = otherwise;
    Load(from, values, valid);
  }
};

template <class T, int x, int items, BlockStoreAlgorithm algorithm = BLOCK_STORE_DIRECT, int y = 1, int z = 1>
struct BlockStore {
  static constexpr detail::Footprint footprint =
      algorithm < BLOCK_STORE_TRANSPOSE
          ? detail::no_storage
          : detail::side_by_side({detail::block_exchange(detail::footprint_of<T>, x* y* z, items,
                                                         algorithm == BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED),
                                  detail::footprint_of<int>});
  struct TempStorage : detail::Storage<footprint> {};
  BlockStore() = default;
  explicit BlockStore(TempStorage&) {}

  template <class Iterator>
  void Store(Iterator to, T (&values)[items], int valid = x * y * z * items) {
    const int thread = detail::thread_number();
    for (int i = 0; i < items; ++i) {
      const int index = algorithm == BLOCK_STORE_STRIPED ? i * x * y * z + thread : thread * items + i;
      if (index < valid) to[index] = values[i];
    }
  }
};

}  // namespace cub

namespace hipcub = cub;
