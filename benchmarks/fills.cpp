// Elements a second that fills make.
#include <benchmark/benchmark.h>

#include "opinfo/case/fill.h"

namespace crossref {
namespace {

void fill_tensor(benchmark::State& state, const Fill& fill, DType dtype) {
  const int64_t count = state.range(0);
  while (state.KeepRunningBatch(count)) benchmark::DoNotOptimize(generate(fill, dtype, {count}, 0, "self"));
  state.SetItemsProcessed(state.iterations());
}

BENCHMARK_CAPTURE(fill_tensor, normal_float32, fill::normal(), DType::float32)->Arg(1 << 16);
BENCHMARK_CAPTURE(fill_tensor, normal_bfloat16, fill::normal(), DType::bfloat16)->Arg(1 << 16);
BENCHMARK_CAPTURE(fill_tensor, integers_int64, fill::integers(-9, 9), DType::int64)->Arg(1 << 16);

}  // namespace
}  // namespace crossref
