// Elements a second that the accuracy rule judges.
#include <benchmark/benchmark.h>

#include "harness/accuracy.h"
#include "opinfo/fill.h"

namespace crossref {
namespace {

void compare_tensors(benchmark::State& state, const Noise& noise) {
  const int64_t count = state.range(0);
  Output want{.value = generate(fill::normal(), DType::float64, {count}, 0, "self")};
  const Array got = cast(want.value, DType::float32);
  want.value.dtype = DType::float32;
  while (state.KeepRunningBatch(count)) {
    if (!compare(got, want, noise).findings.failures.empty())
      state.SkipWithError("a correctly rounded result fails");
  }
  state.SetItemsProcessed(state.iterations());
}

BENCHMARK_CAPTURE(compare_tensors, exact, Noise{.exact = true})->Arg(1 << 16);
BENCHMARK_CAPTURE(compare_tensors, pointwise, Noise{})->Arg(1 << 16);
BENCHMARK_CAPTURE(compare_tensors, reduction, Noise{.pointwise = false})->Arg(1 << 16);

}  // namespace
}  // namespace crossref
