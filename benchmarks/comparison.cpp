// Judging a tensor of 16M elements, beside a plain read of the same bytes.
#include <ATen/Parallel.h>
#include <ATen/ops/randn.h>
#include <crossref/check.h>

#include "base/vectorized.h"
#include "benchmarks/beside.h"

namespace crossref {
namespace {

/// Both at once, as a comparison has to read them.
template <int ratio>
CROSSREF_VECTORIZED uint64_t read_both(const uint64_t* narrow, const uint64_t* wide, std::size_t words) {
  constexpr std::size_t block = 64;
  uint64_t bits = 0;
  for (std::size_t start = 0; start < words; start += block) {
    for (std::size_t i = 0; i < block; ++i) bits ^= narrow[start + i];
    for (std::size_t i = 0; i < block * ratio; ++i) bits ^= wide[start * ratio + i];
  }
  return bits;
}

void compare_tensors(benchmark::State& state, at::ScalarType got_type, at::ScalarType want_type) {
  at::set_num_threads(1);
  const at::Tensor want = at::randn({1 << 24}, want_type);
  const at::Tensor got = want.to(got_type, /*non_blocking=*/false, /*copy=*/true);
  const auto words = [](const at::Tensor& tensor) {
    return static_cast<const uint64_t*>(tensor.const_data_ptr());
  };
  const std::size_t ratio = want.nbytes() / got.nbytes();
  const auto judge = [&] {
    if (!check_tensor(got, want).passed) state.SkipWithError("a correctly rounded result fails");
  };
  const auto read = [&] {
    const std::size_t count = got.nbytes() / sizeof(uint64_t);
    benchmark::DoNotOptimize(ratio == 1   ? read_both<1>(words(got), words(want), count)
                             : ratio == 2 ? read_both<2>(words(got), words(want), count)
                                          : read_both<4>(words(got), words(want), count));
  };
  beside(
      state, static_cast<double>(got.nbytes() + want.nbytes()), [&] { return seconds_of(judge); },
      [&] { return seconds_of(read); });
}

BENCHMARK_CAPTURE(compare_tensors, float32_float64, at::kFloat, at::kDouble)->Iterations(20);
BENCHMARK_CAPTURE(compare_tensors, float32_float32, at::kFloat, at::kFloat)->Iterations(20);
BENCHMARK_CAPTURE(compare_tensors, bfloat16_float64, at::kBFloat16, at::kDouble)->Iterations(20);

}  // namespace
}  // namespace crossref
