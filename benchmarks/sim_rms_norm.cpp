// Times the simulator, with every check on, on a 64x4096 RMSNorm. The argument is the size of a block.
#include <benchmark/benchmark.h>

#include <cmath>
#include <vector>

#include "sim/source/simulate.h"

void launch_rms_norm(const float* x, const float* weight, float* y, int rows, int width, int threads);

namespace {

namespace sim = crossref::sim;

void simulated_rms_norm(benchmark::State& state) {
  constexpr int rows = 64, width = 4096;
  std::vector<float> x(rows * width, 3), weight(width, 2), y(x.size());
  const auto buffer = [](const std::vector<float>& v) {
    return sim::Buffer{v.data(), v.size() * sizeof(float)};
  };
  const sim::Options options{
      .allocations = [&] { return std::vector{buffer(x), buffer(weight), buffer(y)}; }};
  sim::Outcome outcome;
  for ([[maybe_unused]] auto iteration : state) {
    outcome = sim::simulate(
        options, [&] { launch_rms_norm(x.data(), weight.data(), y.data(), rows, width, state.range()); });
  }
  if (outcome.launches != 1 || !outcome.faults.empty() || std::abs(y.back() - 2) > 1e-4) {
    state.SkipWithError("the kernel did not run as it should");
  }
  state.counters["work"] = static_cast<double>(outcome.work);
}
BENCHMARK(simulated_rms_norm)->Arg(256)->Arg(1024)->Unit(benchmark::kMillisecond);

}  // namespace

BENCHMARK_MAIN();
