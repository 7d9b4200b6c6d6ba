// The calls to HIP's runtime, against functions that answer as its header and its source say.
#include "harness/backends/gpu_runtime.h"

#include <gmock/gmock.h>

#include <chrono>
#include <cstring>
#include <thread>

namespace crossref::harness {
namespace {

using Functions = std::map<std::string, void*>;

template <class Function>
void* address_of(Function function) {
  return reinterpret_cast<void*>(+function);
}

GpuRuntime hip_with(const Functions& functions) {
  return {Vendor::amd, [functions](const std::string& name) {
            if (name == "aoti_torch_get_current_cuda_stream")
              return address_of([](int, void**) { return 0; });
            return functions.contains(name) ? functions.at(name) : nullptr;
          }};
}

TEST(GpuRuntime, DescribesTheAmdDeviceThatTheRuntimeShows) {
  const auto version = [](int* number) { return *number = 70'151'802, 0; };
  const auto properties = [](char* bytes, int device) {
    constexpr int name_of_architecture = 1160;
    std::strcpy(bytes, device == 1 ? "AMD Instinct MI250X" : "Another");
    std::strcpy(bytes + 256, "gfx");
    std::strcpy(bytes + name_of_architecture, device == 1 ? "gfx90a:sramecc+:xnack-" : "gfx1100");
    return 0;
  };
  const GpuRuntime runtime = hip_with({{"hipRuntimeGetVersion", address_of(version)},
                                       {"hipGetDevicePropertiesR0600", address_of(properties)}});
  using testing::Pair;
  EXPECT_THAT(runtime.describe(1), testing::ElementsAre(Pair("gpu", "AMD Instinct MI250X"),
                                                        Pair("gpu_arch", "gfx90a"), Pair("rocm", "7.1")));
  EXPECT_EQ(runtime.describe(0).at("gpu_arch"), "gfx1100");
}

TEST(GpuRuntime, TellsAnAssertionFromAnIllegalAccess) {
  const GpuRuntime cuda(Vendor::nvidia), hip(Vendor::amd);
  EXPECT_TRUE(cuda.is_assertion(710) && hip.is_assertion(710) && hip.is_assertion(719));
  EXPECT_FALSE(cuda.is_assertion(700) || hip.is_assertion(700) || cuda.is_assertion(719));
}

TEST(GpuRuntime, ADelayedStreamWaitsForTheHostButNotForever) {
  static std::thread stream;
  static std::chrono::steady_clock::time_point started;
  const auto launch = [](void*, void (*function)(void*), void* argument) {
    stream = std::thread([=] {
      function(argument);
      started = std::chrono::steady_clock::now();
    });
    return 0;
  };
  const GpuRuntime runtime = hip_with({{"hipLaunchHostFunc", address_of(launch)}});
  const auto begin = std::chrono::steady_clock::now();
  // This is an op that synchronises.
  runtime.delay(0, [] { stream.join(); });
  EXPECT_GE(started - begin, std::chrono::milliseconds(20));
}

}  // namespace
}  // namespace crossref::harness
