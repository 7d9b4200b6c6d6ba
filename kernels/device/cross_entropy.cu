// loss = log(sum(exp(logits))) - logits[target] for each row, in one pass over the logits.
//
// Threads: a team to a row (rowwise.cuh). An ignored row is not read.
// Accumulator: float32, which the loss keeps.
// Alignment: the element's. Vocabularies are often odd, so one lane takes the elements before a row's first
// 16-byte boundary, and the rest move as whole chunks.
#include "kernels/device/exponentials.cuh"

namespace fused {
namespace {

template <class T>
__global__ void __launch_bounds__(max_team) cross_entropy_kernel(const CrossEntropy call) {
  constexpr int n = chunk_size<T>;
  for_each_row(call.rows, call.classes, [&](Row row) {
    const T* logits = row_of<T>(call.logits, row.index);
    const int64_t target = call.target[row.index];
    const bool ignored = target == call.ignore_index;
    const int64_t length = ignored ? 0 : row.length;
    const int64_t head =
        lesser<int64_t>(length, (0 - reinterpret_cast<std::uintptr_t>(logits)) % 16 / sizeof(T));

    Exponentials powers;
    if (row.leads && head > 0) powers.add(load<n>(logits, head, -INFINITY));
    row.length = length - head;
    row.for_each_chunk<n>(
        [&](int64_t at, int64_t left) { powers.add(load<n>(logits + head + at, left, -INFINITY)); });
    powers.merge_team();

    if (!row.leads) return;
    // A bad target gives NaN. Raising would make the host wait, and a device assertion would end the context.
    float loss = ignored ? 0.0f : NAN;
    if (target >= 0 && target < length) loss = (powers.top - widen(logits[target])) + logf(powers.sum);
    call.loss[row.index] = loss;
  });
}

}  // namespace

void launch(const CrossEntropy& call, Stream stream) {
  if (call.rows == 0) return;
  launch_as(call.element, "cross_entropy", [&](auto element) {
    using T = decltype(element);
    const RowGrid grid = row_grid<T>(call.rows, call.classes);
    cross_entropy_kernel<T><<<grid.blocks, grid.threads, 0, native(stream)>>>(call);
  });
}

}  // namespace fused
