// Prints the CPU time of one launch of each fused kernel, in float16 and with every check on. simulators.py
// builds it with nvcc for the virtual GPU, and as plain C++ for sim32.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <deque>
#include <functional>
#include <stdexcept>
#include <vector>

#include "kernels/launch.h"
#ifndef __NVCC__
#include "sim/source/simulate.h"
#endif

namespace {

using namespace fused;
using Halves = std::vector<std::uint16_t>;

#ifdef __NVCC__
void* on_device(const Halves& values) {
  void* memory = nullptr;
  cudaMalloc(&memory, 2 * values.size());
  cudaMemcpy(memory, values.data(), 2 * values.size(), cudaMemcpyHostToDevice);
  return memory;
}

bool simulate(const std::function<void()>& host) {
  host();
  return cudaDeviceSynchronize() == cudaSuccess;
}
#else
std::deque<Halves> storage;
std::vector<crossref::sim::Buffer> buffers;

void* on_device(const Halves& values) {
  buffers.push_back({storage.emplace_back(values).data(), 2 * values.size()});
  return storage.back().data();
}

bool simulate(const std::function<void()>& host) {
  const auto outcome = crossref::sim::simulate({.allocations = [] { return buffers; }}, host);
  return outcome.launches > 0 && outcome.faults.empty() && outcome.declined.empty();
}
#endif

/// Values between 0.125 and 2.
void* halves(int64_t count) {
  Halves values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = 0x3000 + i * 2654435761 % 0x1000;
  return on_device(values);
}

template <class T>
T* zeros(int64_t count) {
  return static_cast<T*>(on_device(Halves(count * sizeof(T) / 2)));
}

template <class Call>
void measure(const char* name, const Call& call) {
  double least = 1e9;
  for (int trial = 0; trial < 5; ++trial) {
    const std::clock_t start = std::clock();
    if (!simulate([&] { launch(call, {}); })) throw std::runtime_error(name);
    least = std::min(least, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  std::printf("%s %g\n", name, least);
}

}  // namespace

int main() {
  constexpr Element half = Element::float16;
  constexpr int64_t rows = 128, width = 4096, all = rows * width;
  const Rows x{halves(all), width}, y{halves(all), width};
  void *weight = halves(all), *out = halves(all), *other = halves(all);
  float *mean = zeros<float>(rows), *rstd = zeros<float>(rows);
  measure("add_rms_norm", AddRmsNorm{half, rows, width, x, y, weight, 1e-6F, out, other});
  measure("layer_norm", LayerNorm{half, rows, width, x, weight, weight, 1e-6F, out, mean, rstd});
  measure("layer_norm_backward", LayerNormBackward{half, rows, width, y, x, mean, rstd, weight, out, other,
                                                   halves(width), 4, zeros<float>(8 * width)});
  measure("scaled_masked_softmax", ScaledMaskedSoftmax{half, rows, width, 1, rows, x, {}, 0.5F, out});
  measure("cross_entropy", CrossEntropy{half, rows, width, x, zeros<int64_t>(rows), -100, mean});
  measure("silu_and_mul", SiluAndMul{half, rows, width / 2, x, out});
  const RowsIn4d angles{weight, {0, 64, 0}};
  measure(
      "rotary_embedding",
      RotaryEmbedding{half, 1, rows, 32, 128, 64, {x.data, {all, width, 128}}, angles, angles, false, out});
  const Strided4d image{x.data, {16 * 1024, 1024, 32, 1}};
  const Windows same{{32, 32}, {32, 32}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
  measure("conv_bias_relu",
          ConvBiasRelu{half, 2, 1, 16, 16, same, image, {weight, {144, 9, 3, 1}}, y.data, false, out});
  measure("relu_max_pool", ReluMaxPool{half, 8, 16, same, image, false, out, zeros<int64_t>(8 * 16 * 1024)});
  const auto heads = [](const void* data) { return RowsIn4d{data, {0, 128 * 64, 64}}; };
  measure("attention", Attention{half,
                                 1,
                                 2,
                                 2,
                                 128,
                                 128,
                                 64,
                                 heads(x.data),
                                 heads(y.data),
                                 heads(weight),
                                 Attention::Mask::none,
                                 {},
                                 false,
                                 0.125F,
                                 out});
}
