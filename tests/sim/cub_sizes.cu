// The sizes of CUB's TempStorage types. This must compile both for sim32, and with nvcc and the real CUB.
#include <array>
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

namespace {

using namespace cub;

template <class... Collective>
constexpr std::array<int, sizeof...(Collective)> sizes{sizeof(typename Collective::TempStorage)...};

template <class T, int threads, int items>
constexpr auto moves = sizes<BlockLoad<T, threads, items, BLOCK_LOAD_VECTORIZE>,
                             BlockLoad<T, threads, items, BLOCK_LOAD_TRANSPOSE>,
                             BlockLoad<T, threads, items, BLOCK_LOAD_WARP_TRANSPOSE>,
                             BlockLoad<T, threads, items, BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED>,
                             BlockStore<T, threads, items, BLOCK_STORE_STRIPED>,
                             BlockStore<T, threads, items, BLOCK_STORE_WARP_TRANSPOSE>,
                             BlockStore<T, threads, items, BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED>>;

template <class T, int threads>
constexpr auto sums = sizes<BlockReduce<T, threads>, BlockReduce<T, threads, BLOCK_REDUCE_RAKING>,
                            BlockReduce<T, threads, BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>,
                            BlockScan<T, threads>, BlockScan<T, threads, BLOCK_SCAN_WARP_SCANS>>;

template <class T, int width>
constexpr auto in_warp = sizes<WarpReduce<T, width>, WarpScan<T, width>>;

static_assert(moves<short, 128, 8> == std::array{1, 2112, 2112, 528, 1, 2128, 544});
static_assert(moves<float, 32, 4> == std::array{1, 512, 512, 512, 1, 528, 528});
static_assert(moves<char, 64, 3> == std::array{1, 192, 192, 96, 1, 208, 112});
static_assert(moves<double, 256, 16> == std::array{1, 33792, 33792, 4224, 1, 33808, 4240});
static_assert(sums<float, 1024> == std::array{164, 4224, 4224, 4256, 192});
static_assert(sums<float2, 128> == std::array{48, 1280, 1280, 1312, 64});
static_assert(sums<double, 100> == std::array{48, 1008, 1008, 1360, 1360});
static_assert(sums<char, 20> == std::array{74, 80, 80, 96, 96});
static_assert(sums<float4, 32> == std::array{48, 512, 512, 544, 64});
static_assert(sums<float3, 192> == std::array{92, 2688, 2688, 2720, 96});
static_assert(in_warp<float, 32> == std::array{1, 1});
static_assert(in_warp<double, 12> == std::array{184, 160});
static_assert(alignof(BlockLoad<short, 128, 8, BLOCK_LOAD_WARP_TRANSPOSE>::TempStorage) == 16);
static_assert(alignof(BlockScan<float, 128, BLOCK_SCAN_WARP_SCANS>::TempStorage) == 16);
static_assert(alignof(BlockReduce<float, 128>::TempStorage) == 4);

}  // namespace
