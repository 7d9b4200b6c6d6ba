// Builds users' sources that include no LibTorch header, which is quick. extension_test.cpp has those that
// do.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "base/input_error.h"
#include "harness/backends/build_steps.h"
#include "harness/backends/sim_build.h"
#include "harness/backends/vendor_build.h"
#include "sim/source/simulate.h"

namespace crossref::sim {
namespace {

using namespace crossref::harness;

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kernel_source = R"(#include <cuda_runtime.h>
#include "value.cuh"
#if 0
void unused() { cublasSgemm(); }
#endif
__global__ void store(int* y) { y[INDEX] = value * warpSize; }
extern "C" __attribute__((visibility("default"))) void launch(int* y) { store<<<1, 1>>>(y); }
)";

class SimBuild : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "crossref $(test) XXXXXX";
    folder = mkdtemp(pattern.data());
    setenv("CROSSREF_CACHE", (folder / "cache").c_str(), 1);
  }
  void TearDown() override { fs::remove_all(folder); }

  std::string write(const std::string& name, const std::string& contents) const {
    fs::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << contents;
    return folder / name;
  }

  Sources kernel(int value, int index = 0) const {
    write("headers/value.cuh", "constexpr int value = " + std::to_string(value) + ";");
    return {{write("my.cu", kernel_source)}, {folder / "headers"}, {"INDEX=" + std::to_string(index)}};
  }

  static Outcome launch(const fs::path& library, int& y, std::size_t bytes = sizeof(int)) {
    void* handle = dlopen(library.c_str(), RTLD_NOW);
    if (handle == nullptr) throw std::runtime_error(dlerror());
    const auto buffers = [&] { return std::vector<Buffer>{{&y, bytes}}; };
    return simulate({.allocations = buffers},
                    [&] { reinterpret_cast<void (*)(int*)>(dlsym(handle, "launch"))(&y); });
  }

  static void expect_refusal(const Sources& sources, const std::string& message) {
    EXPECT_THAT([&] { build_for_simulator(sources, 32, SHIPPED); },
                ThrowsMessage<InputError>(HasSubstr(message)));
  }

  fs::path folder;
};

TEST_F(SimBuild, BuildsAgainOnlyWhenAHeaderOrFlagChanges) {
  int y = 0;
  const fs::path first = build_for_simulator(kernel(2), 32, SHIPPED);
  launch(first, y);
  EXPECT_EQ(y, 64);

  testing::internal::CaptureStderr();
  EXPECT_EQ(build_for_simulator(kernel(2), 32, SHIPPED), first);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");

  testing::internal::CaptureStderr();
  launch(build_for_simulator(kernel(3), 32, SHIPPED), y);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "crossref: building my.cu for sim32\n");
  EXPECT_EQ(y, 96);

  const Outcome outcome = launch(build_for_simulator(kernel(3, 1), 64, SHIPPED), y);
  ASSERT_EQ(outcome.faults.size(), 1);
  EXPECT_THAT(outcome.faults[0].message, HasSubstr("out-of-bounds write at my.cu:6, in store"));
}

TEST_F(SimBuild, NeverUsesAStaleBuild) {
  const Sources sources = kernel(2);
  const auto stored = [&] {
    int y = 0;
    launch(build_for_simulator(sources, 32, SHIPPED), y);
    return y / 32;
  };
  const auto header = [&](const std::string& name, int value) {
    return write(name, "constexpr int value = " + std::to_string(value) + ";");
  };
  ASSERT_EQ(stored(), 2);

  const fs::path nearer = header("value.cuh", 3);
  EXPECT_EQ(stored(), 3) << "a header beside the source comes first";

  const fs::file_time_type saved = fs::last_write_time(nearer);
  fs::last_write_time(header("value.cuh", 4), saved);
  EXPECT_EQ(stored(), 4) << "the size and the time are as they were";

  write("value.cuh",
        "#if __has_include(<tuned.h>)\n#include <tuned.h>\n#else\nconstexpr int value = 5;\n#endif");
  ASSERT_EQ(stored(), 5);
  header("one/tuned.h", 6);
  header("other/tuned.h", 7);
  fs::create_directory_symlink("one", folder / "link");
  setenv("CPLUS_INCLUDE_PATH", (folder / "link").c_str(), 1);
  EXPECT_EQ(stored(), 6) << "the environment has brought a system header";

  fs::remove(folder / "link");
  fs::create_directory_symlink("other", folder / "link");
  EXPECT_EQ(stored(), 7) << "the link leads elsewhere";
  unsetenv("CPLUS_INCLUDE_PATH");
}

TEST_F(SimBuild, BuildsAgainWithAnotherCompilerOfTheSameName) {
  const auto built_with = [&](const std::string& flag) {
    const fs::path wrapper = write("cxx", "#!/bin/sh\nexec g++ \"$@\" " + flag + "\n");
    fs::permissions(wrapper, fs::perms::owner_all);
    fs::last_write_time(wrapper, fs::last_write_time(SHIPPED));
    setenv("CROSSREF_CXX", wrapper.c_str(), 1);
    return build_for_simulator(kernel(2), 32, SHIPPED);
  };
  EXPECT_NE(built_with("-fno-dce"), built_with("-fno-dse"));
  unsetenv("CROSSREF_CXX");
}

TEST_F(SimBuild, SeesAnOffsetOverflowInAHugeUntouchedTensor) {
  const std::string source = write("far.cu", R"(#include <cuda_runtime.h>
__global__ void mark(int* y, OFFSET stride) { y[OFFSET(blockIdx.x) * stride + OFFSET(threadIdx.x)] += 1; }
extern "C" __attribute__((visibility("default"))) void launch(int* y) { mark<<<3, 8>>>(y, 1 << 30); })");
  constexpr std::size_t last_row = std::size_t{1} << 31, bytes = (last_row + 8) * sizeof(int);
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  int* y = static_cast<int*>(memory);
  const auto with = [&](const std::string& type) {
    return launch(build_for_simulator({{source}, {}, {"OFFSET=" + type}}, 32, SHIPPED), *y, bytes);
  };
  const Outcome sound = with("long");
  EXPECT_TRUE(sound.launches == 1 && sound.faults.empty()) << sound.declined;
  EXPECT_EQ(y[last_row + 7], 1);
  const Outcome narrow = with("int");
  munmap(memory, bytes);
  ASSERT_EQ(narrow.faults.size(), 1);
  EXPECT_THAT(narrow.faults[0].message, HasSubstr("out-of-bounds read at far.cu:2"));
}

TEST_F(SimBuild, NamesWhatIsWrongWithTheInput) {
  expect_refusal({{folder / "absent.cu"}}, "absent.cu: no such file");
  expect_refusal({{write("notes.txt", "")}}, "notes.txt: expected a library");
  expect_refusal({{write("a.cu", "")}, {folder / "absent"}}, "absent: no such folder");
  expect_refusal({{write("b.cu", "\n#include \"absent.h\"")}}, "b.cu:2:");
  expect_refusal({{write("c.cpp", "\n\nint x = y;")}}, "c.cpp:3:");
  expect_refusal({{write("d.cpp", "int f(); int x = f();")}}, "undefined reference to `f()'");
  expect_refusal(
      {{write("e.cu", "#include <mma.h>\nusing namespace nvcuda::wmma;\nvoid f() { mma_sync(); }")}},
      "e.cu:3: tensor cores");
}

TEST_F(SimBuild, RefusesANarrowMaskWhereHipDoes) {
  const Sources sources{
      {write("mask.cu", "\n__global__ void k(int* y) { *y = __any_sync(0xffffffff, 1); }")}};
  EXPECT_THAT([&] { build_for_simulator(sources, 64, SHIPPED); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("mask.cu:2"), HasSubstr("a mask of 64 bits"))));
}

TEST_F(SimBuild, HasOnlyTheHalfOperatorsThatAnExtensionGets) {
  const auto with = [&](const std::string& first, const std::string& code) {
    return Sources{
        {write("half.cu", first + "\n#include <cuda_bf16.h>\n__global__ void k(half* h, nv_bfloat16* b) {" +
                              code + "}")}};
  };
  const std::string plain = "#include <cuda_fp16.h>";
  expect_refusal(with(plain, "h[0] = h[1] + h[2];"), "call an intrinsic such as __hadd");
  expect_refusal(with(plain, "b[0] = 1.0f;"), "call an intrinsic such as __float2half");
  EXPECT_NO_THROW(build_for_simulator(
      with("#undef __CUDA_NO_HALF_OPERATORS__\n" + plain, "if (h[0] < h[1] + h[2]) b[0] *= b[1];"), 32,
      SHIPPED));
}

TEST_F(SimBuild, BuildsAgainWhenOnlyHostCodeChanges) {
  for (const int value : {3, 4}) {
    const std::string source =
        write("host.cu", R"(extern "C" __attribute__((visibility("default"))) void launch(int* y) {
#ifndef __CUDA_ARCH__
*y = )" + std::to_string(value) +
                             ";\n#endif\n}");
    int y = 0;
    launch(build_for_simulator({{source}}, 32, SHIPPED), y);
    EXPECT_EQ(y, value);
  }
}

TEST_F(SimBuild, GivesCubsStorageItsRealSizes) {
  EXPECT_NO_THROW(build_for_simulator({{CUB_SIZES}}, 32, SHIPPED));
  const std::string nvcc = find_gpu_compiler(GpuCompiler::nvcc);
  if (nvcc.empty()) GTEST_SKIP() << "there is no nvcc, so the sizes were not held against the real headers";
  const Finished real = run_process({nvcc, "-std=c++20", "-ptx", CUB_SIZES, "-o", "/dev/null"});
  EXPECT_TRUE(real.ok) << real.output;
}

TEST_F(SimBuild, ConcurrentRunsShareOneBuild) {
  const std::string source = write("source", "text");
  std::atomic<int> builds = 0, complete = 0;
  const auto run = [&] {
    const fs::path product = cached(
        {"recipe"}, "product", [] { return "view"; },
        [&](const fs::path& file) {
          ++builds;
          std::this_thread::yield();
          std::ofstream(file) << "built";
          return Words{source};
        });
    complete += static_cast<int>(read_whole(product) == "built");
  };
  {
    std::vector<std::jthread> runs(8);
    for (std::jthread& thread : runs) thread = std::jthread(run);
  }
  EXPECT_EQ(builds, 1);
  EXPECT_EQ(complete, 8);
}

class VendorBuild : public SimBuild {
 protected:
  void expect_device_code(GpuTarget which, const std::string& compiler, const char* architecture) {
    if (find_program(compiler).empty()) GTEST_SKIP() << "there is no " << compiler;
    EXPECT_THAT([&] { build_for_device(kernel(2), which, SHIPPED); },
                ThrowsMessage<InputError>(HasSubstr("would hand this to a shell")));
    fs::remove_all(folder);
    std::string pattern = testing::TempDir() + "crossref-XXXXXX";
    folder = mkdtemp(pattern.data());
    setenv("CROSSREF_CACHE", (folder / "cache").c_str(), 1);
    setenv("CROSSREF_GPU_ARCH", architecture, 1);
    const fs::path library = build_for_device(kernel(2), which, SHIPPED);
    EXPECT_NE(read_whole(library).find(architecture), std::string::npos);
    EXPECT_EQ(build_for_device(kernel(2), which, SHIPPED), library);
    write("value.cuh", "constexpr int value = 3;");
    EXPECT_NE(build_for_device(kernel(2), which, SHIPPED), library);
    // As the fused kernels are built. Any library will do for their bindings.
    const fs::path bindings = fs::path(SHIPPED).parent_path() / "libcrossref-sim.so";
    const std::string source =
        write("bare.cu",
              "#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#endif\n"
              "__global__ void store(int* y) { *y = 1; }\nvoid launch(int* y) { store<<<1, 1>>>(y); }");
    const std::string bare = read_whole(build_bare_kernels({{source}}, which, bindings));
    EXPECT_TRUE(bare.find(architecture) != std::string::npos &&
                bare.find("libcrossref-sim.so") != std::string::npos);
  }
};

TEST_F(VendorBuild, NvccBuildsTheSameSources) { expect_device_code(GpuTarget::cuda, "nvcc", "sm_90"); }
TEST_F(VendorBuild, HipccBuildsTheSameSources) { expect_device_code(GpuTarget::rocm, "hipcc", "gfx90a"); }

}  // namespace
}  // namespace crossref::sim
