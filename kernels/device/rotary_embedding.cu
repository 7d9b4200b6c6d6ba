// Turns each pair (a, b) of a head into (a cos - b sin, a sin + b cos), and copies what follows the pairs.
// Pair i is elements i and pairs + i, or 2i and 2i + 1 if they are interleaved.
//
// Threads: a team to one head of one token (rowwise.cuh). A lane takes a chunk of pairs: one chunk each of
// cos and sin, and two of the input.
// Accumulator: none. The arithmetic is float32, rounded once.
// Alignment: the element's. Whole, aligned chunks move as 16 bytes.
#include "kernels/device/rowwise.cuh"

namespace fused {
namespace {

FUSED_DEVICE void rotate(float& a, float& b, float cos, float sin) {
  const float turned = a * cos - b * sin;
  b = a * sin + b * cos;
  a = turned;
}

template <class T>
__global__ void __launch_bounds__(max_team) rotary_embedding_kernel(const RotaryEmbedding call) {
  constexpr int n = chunk_size<T>;
  for_each_row(call.batch * call.tokens * call.heads, call.width, [&](const Row row) {
    if (row.length == 0) return;
    const int64_t position = row.index / call.heads;
    const int64_t item = position / call.tokens;
    const int64_t token = position % call.tokens;
    const T* input = row_of<T>(call.input, item, token, row.index % call.heads);
    T* out = static_cast<T*>(call.out) + row.index * call.width;

    Row{row.index, call.pairs, row.leads}.for_each_chunk<n>([&](int64_t at, int64_t left) {
      const Floats<n> cos = load<n>(row_of<T>(call.cos, item, token, 0) + at, left);
      const Floats<n> sin = load<n>(row_of<T>(call.sin, item, token, 0) + at, left);
      if (call.interleaved) {
        Floats<2 * n> x = load<2 * n>(input + 2 * at, 2 * left);
#pragma unroll
        for (int i = 0; i < n; ++i) rotate(x[2 * i], x[2 * i + 1], cos[i], sin[i]);
        store(x, out + 2 * at, 2 * left);
      } else {
        Floats<n> a = load<n>(input + at, left);
        Floats<n> b = load<n>(input + call.pairs + at, left);
#pragma unroll
        for (int i = 0; i < n; ++i) rotate(a[i], b[i], cos[i], sin[i]);
        store(a, out + at, left);
        store(b, out + call.pairs + at, left);
      }
    });

    const int64_t rotated = 2 * call.pairs;
    Row{row.index, call.width - rotated, row.leads}.for_each_chunk<n>([&](int64_t at, int64_t left) {
      store(load<n>(input + rotated + at, left), out + rotated + at, left);
    });
  });
}

}  // namespace

void launch(const RotaryEmbedding& call, Stream stream) {
  const int64_t rows = call.batch * call.tokens * call.heads;
  if (rows == 0 || call.width == 0) return;
  launch_as(call.element, "rotary_embedding", [&](auto element) {
    using T = decltype(element);
    const RowGrid grid = row_grid<T>(rows, call.width);
    rotary_embedding_kernel<T><<<grid.blocks, grid.threads, 0, native(stream)>>>(call);
  });
}

}  // namespace fused
