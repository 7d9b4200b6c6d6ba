// Times each fused kernel on a GPU, beside its unfused twin and a plain copy of as many bytes.
//
//   crossref-gpu-benchmarks [--benchmark_filter=REGEX] [--benchmark_out=FILE]
//   crossref-gpu-benchmarks --rehearse    makes each call once, small and on the CPU, and times nothing
//
// All three of an op count the same bytes: each input read once and each output written once. Without a GPU
// it says so and exits with 77.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <benchmark/benchmark.h>
#include <c10/core/Event.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "harness/backends/fused_kernels.h"
#include "kernels/twins.h"

namespace fused {
namespace {

using namespace crossref::harness;

constexpr int absent = 77;

struct Setting {
  at::TensorOptions options;
  int64_t batch;  ///< Every workload's size is a multiple of it.
  int64_t tokens;

  [[nodiscard]] Tensor normal(IntArrayRef sizes) const { return at::randn(sizes, options); }
  [[nodiscard]] Tensor below(int64_t end, IntArrayRef sizes, at::ScalarType dtype) const {
    return at::randint(end, sizes, options.dtype(dtype));
  }
};

struct Calls {
  std::function<void()> fused;
  std::function<void()> twin;
  int64_t bytes;
};

template <class T>
int64_t bytes_of(const T& value) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return static_cast<int64_t>(value.nbytes());
  } else if constexpr (std::is_same_v<T, Pair> || std::is_same_v<T, Triple>) {
    return std::apply([](const auto&... each) { return (bytes_of(each) + ...); }, value);
  } else {
    return 0;
  }
}

/// The op of this name and its twin, on the same arguments.
template <class Signature, class... Arguments>
Calls calls(const std::string& name, Signature* twin, const Arguments&... arguments) {
  const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow(("fused::" + name).c_str(), "").typed<Signature>();
  return {.fused = [=] { op.call(arguments...); },
          .twin = [=] { twin(arguments...); },
          .bytes = bytes_of(op.call(arguments...)) + (bytes_of(arguments) + ...)};
}

using List = std::vector<int64_t>;

Calls convolution(const Setting& s, at::MemoryFormat format) {
  return calls("conv_bias_relu", twin::conv_bias_relu, s.normal({4 * s.batch, 64, 56, 56}).contiguous(format),
               s.normal({64, 64, 3, 3}).contiguous(format), s.normal({64}), List{1, 1}, List{1, 1},
               List{1, 1}, 1);
}

Calls pool(const Setting& s, at::MemoryFormat format) {
  return calls("relu_max_pool2d", twin::relu_max_pool2d,
               s.normal({8 * s.batch, 64, 112, 112}).contiguous(format), List{3, 3}, List{2, 2}, List{1, 1},
               List{1, 1}, false);
}

struct Workload {
  const char* name;
  Calls (*make)(const Setting&);
};

// The sizes of a 7B language model and of ResNet-50. Those bound by memory are well past any L2 cache.
const std::vector<Workload> workloads = {
    {"add_rms_norm",
     [](const Setting& s) {
       const List sizes = {s.batch, s.tokens, 4096};
       return calls("add_rms_norm", twin::add_rms_norm, s.normal(sizes), s.normal(sizes), s.normal({4096}),
                    1e-6);
     }},
    {"layer_norm",
     [](const Setting& s) {
       return calls("layer_norm", twin::layer_norm, s.normal({s.batch, s.tokens, 4096}), s.normal({4096}),
                    s.normal({4096}), 1e-5);
     }},
    {"layer_norm_backward",
     [](const Setting& s) {
       const Tensor input = s.normal({s.batch, s.tokens, 4096});
       const auto [out, mean, rstd] = twin::layer_norm(input, {}, {}, 1e-5);
       return calls("layer_norm_backward", twin::layer_norm_backward, s.normal(input.sizes()), input,
                    mean.to(at::kFloat), rstd.to(at::kFloat), s.normal({4096}));
     }},
    {"scaled_masked_softmax",
     [](const Setting& s) {
       return calls("scaled_masked_softmax", twin::scaled_masked_softmax,
                    s.normal({s.batch, 4, s.tokens, s.tokens}),
                    s.below(2, {s.batch, 1, 1, s.tokens}, at::kBool), 0.125);
     }},
    {"cross_entropy",
     [](const Setting& s) {
       return calls("cross_entropy", twin::cross_entropy, s.normal({2, s.tokens, 50257}),
                    s.below(50257, {2, s.tokens}, at::kLong), -100);
     }},
    {"silu_and_mul",
     [](const Setting& s) {
       return calls("silu_and_mul", twin::silu_and_mul, s.normal({s.batch, s.tokens, 22016}));
     }},
    {"rotary_embedding",
     [](const Setting& s) {
       return calls("rotary_embedding", twin::rotary_embedding, s.normal({s.batch, s.tokens, 32, 128}),
                    s.normal({s.tokens, 64}), s.normal({s.tokens, 64}), false);
     }},
    {"conv_bias_relu/contiguous",
     [](const Setting& s) { return convolution(s, at::MemoryFormat::Contiguous); }},
    {"conv_bias_relu/channels_last",
     [](const Setting& s) { return convolution(s, at::MemoryFormat::ChannelsLast); }},
    {"relu_max_pool2d/contiguous", [](const Setting& s) { return pool(s, at::MemoryFormat::Contiguous); }},
    {"relu_max_pool2d/channels_last",
     [](const Setting& s) { return pool(s, at::MemoryFormat::ChannelsLast); }},
    {"attention/causal",
     [](const Setting& s) {
       return calls("attention", twin::attention, s.normal({1, 32, s.tokens, 128}),
                    s.normal({1, 8, s.tokens, 128}), s.normal({1, 8, s.tokens, 128}), std::nullopt, true,
                    std::nullopt);
     }},
};

enum class Variant : uint8_t { fused, twin, copy };

std::function<void()> call_of(Variant variant, const Calls& calls, const Setting& setting) {
  if (variant != Variant::copy) return variant == Variant::fused ? calls.fused : calls.twin;
  const auto half = [&] { return at::empty(calls.bytes / 2, setting.options.dtype(at::kByte)); };
  return [to = half(), from = half()] { to.copy_(from); };
}

/// Events on the device's stream time several calls together, so that the host runs ahead of the device.
void time_on_device(benchmark::State& state, const std::function<void()>& call) {
  constexpr int queued = 10;
  const c10::Stream stream = c10::impl::VirtualGuardImpl(c10::kCUDA).getStream({c10::kCUDA, 0});
  c10::Event start(c10::kCUDA, c10::EventFlag::BACKEND_DEFAULT);
  c10::Event stop(c10::kCUDA, c10::EventFlag::BACKEND_DEFAULT);
  call();
  while (state.KeepRunningBatch(queued)) {
    start.record(stream);
    for (int i = 0; i < queued; ++i) call();
    stop.record(stream);
    stop.synchronize();
    state.SetIterationTime(start.elapsedTime(stop) / 1000);
  }
}

/// Calls `visit(name, workload, dtype, variant)`.
template <class Visit>
void for_each_benchmark(const std::vector<std::pair<const char*, at::ScalarType>>& dtypes,
                        const Visit& visit) {
  for (const Workload& workload : workloads) {
    for (const auto& [type, dtype] : dtypes) {
      for (const auto& [kind, variant] :
           {std::pair("fused", Variant::fused), {"twin", Variant::twin}, {"copy", Variant::copy}})
        visit(std::string(workload.name) + "/" + type + "/" + kind, workload, dtype, variant);
    }
  }
}

int rehearse() {
  for_each_benchmark({{"float32", at::kFloat}}, [](const std::string& name, const Workload& workload,
                                                   at::ScalarType dtype, Variant variant) {
    const Setting setting = {.options = dtype, .batch = 1, .tokens = 4};
    call_of(variant, workload.make(setting), setting)();
    std::cout << name << ": ran on the CPU, not timed\n";
  });
  return 0;
}

int run(int argc, char** argv) {
  const c10::InferenceMode no_gradients;
  if (argc == 2 && std::string(argv[1]) == "--rehearse") return rehearse();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;

  const at::CUDAHooksInterface& hooks = at::detail::getCUDAHooks();
  if (!hooks.hasCUDA()) {
    std::cerr << "There is no GPU that this LibTorch can use, so nothing was timed.\n";
    return absent;
  }
  const GpuTarget target = hooks.hasROCM() ? GpuTarget::rocm : GpuTarget::cuda;
  const std::string backend = backend_of(target);
  load_fused_kernels(target);
  if (!c10::Dispatcher::singleton()
           .findSchemaOrThrow("fused::add_rms_norm", "")
           .hasKernelForDispatchKey(c10::DispatchKey::CUDA)) {
    std::cerr << "The fused kernels were not built for " << backend << ": they need nvcc or hipcc.\n";
    return 2;
  }

  benchmark::AddCustomContext("backend", backend);
  for_each_benchmark(
      {{"float32", at::kFloat}, {"float16", at::kHalf}, {"bfloat16", at::kBFloat16}},
      [](const std::string& name, const Workload& workload, at::ScalarType dtype, Variant variant) {
        const auto body = [=](benchmark::State& state) {
          const Setting setting = {
              .options = at::dtype(dtype).device(c10::kCUDA, 0), .batch = 8, .tokens = 2048};
          const Calls made = workload.make(setting);
          time_on_device(state, call_of(variant, made, setting));
          state.SetBytesProcessed(state.iterations() * made.bytes);
        };
        benchmark::RegisterBenchmark(name.c_str(), body)
            ->UseManualTime()
            ->MinTime(0.1)
            ->Unit(benchmark::kMicrosecond);
      });
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}

}  // namespace
}  // namespace fused

int main(int argc, char** argv) {
  try {
    return fused::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "crossref-gpu-benchmarks: " << error.what() << "\n";
    return 1;
  }
}
