// Small cases a second on one worker, with every check on, forks and result messages included.
#include <benchmark/benchmark.h>

#include "harness/job.h"

namespace crossref {
namespace {

void run_cases(benchmark::State& state, const char* op, const Arguments& args) {
  Job job{.backends = {"cpu"}};
  for (uint64_t seed = 0; seed < 10000; ++seed) job.cases.push_back({.op = op, .seed = seed, .args = args});
  while (state.KeepRunningBatch(std::ssize(job.cases))) {
    if (count(run_job(job).report)[Status::pass] != std::ssize(job.cases))
      state.SkipWithError("a case did not pass");
  }
  state.SetItemsProcessed(state.iterations());
}

const TensorSpec small{.sizes = {5, 5}};

BENCHMARK_CAPTURE(run_cases, softmax, "aten::_softmax",
                  Arguments({{"self", small}, {"dim", -1}, {"half_to_float", false}}))
    ->UseRealTime();
BENCHMARK_CAPTURE(run_cases, add, "aten::add.Tensor", Arguments({{"self", small}, {"other", small}}))
    ->UseRealTime();

}  // namespace
}  // namespace crossref
