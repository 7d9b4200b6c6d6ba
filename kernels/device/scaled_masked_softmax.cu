// softmax(scale * input) over the elements where the mask is true. The others come out as zeros.
//
// Threads: a team to a row (rowwise.cuh). The first pass finds the maximum and the sum together, and the
// second reads from the cache and writes.
// Accumulator: float32.
// Alignment: the element's. Whole, aligned chunks move as 16 bytes, and the mask's as 4 or 8.
#include "kernels/device/exponentials.cuh"

namespace fused {
namespace {

template <class T>
__global__ void __launch_bounds__(max_team) scaled_masked_softmax_kernel(const ScaledMaskedSoftmax call) {
  constexpr int n = chunk_size<T>;
  for_each_row(call.rows, call.width, [&](const Row row) {
    const T* input = row_of<T>(call.input, row.index);
    const bool* mask = nullptr;
    if (call.mask.data != nullptr) {
      const int64_t matrix = row.index / call.queries;
      mask = row_of<bool>(call.mask, matrix / call.heads, matrix % call.heads, row.index % call.queries);
    }
    const auto scores = [&](int64_t at, int64_t left) {
      Floats<n> x = load<n>(input + at, left);
      const Floats<n> keep = load_optional<n>(mask, at, left, 1);
#pragma unroll
      for (int i = 0; i < n; ++i)
        x[i] = i < left && keep[i] != 0 ? rounded_score(x[i], call.scale, 0) : -INFINITY;
      return x;
    };

    Exponentials powers;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) { powers.add(scores(at, left)); });
    powers.merge_team();
    const float reciprocal = powers.reciprocal();

    T* out = static_cast<T*>(call.out) + row.index * call.width;
    row.for_each_chunk<n>([&](int64_t at, int64_t left) {
      Floats<n> x = scores(at, left);
#pragma unroll
      for (int i = 0; i < n; ++i) x[i] = powers.of(x[i]) * reciprocal;
      store(x, out + at, left);
    });
  });
}

}  // namespace

void launch(const ScaledMaskedSoftmax& call, Stream stream) {
  if (call.rows == 0 || call.width == 0) return;
  launch_as(call.element, "scaled_masked_softmax", [&](auto element) {
    using T = decltype(element);
    const RowGrid grid = row_grid<T>(call.rows, call.width);
    scaled_masked_softmax_kernel<T><<<grid.blocks, grid.threads, 0, native(stream)>>>(call);
  });
}

}  // namespace fused
