// Small CUDA programs in one: `modes NAME` runs a sound one, and `modes NAME wrong` its faulty twin.
// test_programs.py finds the lines that a report must name by the comments that begin with @.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (std::printf("line %d: not %s\n", __LINE__, #condition), std::exit(9)))
#define OK(call) EXPECT((call) == 0)

__constant__ int factor;
__device__ int table[4] = {1, 2, 3, 4};
__managed__ int tally = 5;

__global__ void fill(int* out, int value) {
  out[threadIdx.x] = value;  // @fill
}

__global__ void add(int* out, const int* in) {
  const int value = in[threadIdx.x];  // @load
  out[threadIdx.x] = value + 1;       // @store
}

__global__ void count(int* total) { atomicAdd(total, 1); }
__global__ void use_variables() { atomicAdd(&tally, table[threadIdx.x] *= factor); }
__global__ void insist(int value) { assert(value == 1); }
__global__ void greet(int value) { printf("thread %d has %d\n", threadIdx.x, value); }

__global__ void use_shared(int* out) {
  extern __shared__ int room[];
  room[threadIdx.x] = 1;
  out[threadIdx.x] = room[threadIdx.x];
}

__global__ void pass_on(int* out, int* between, bool waits) {
  between[blockIdx.x] = blockIdx.x;  // @give
  if (waits) cooperative_groups::this_grid().sync();
  out[blockIdx.x] = between[(blockIdx.x + 2) % gridDim.x];  // @take
}

namespace {

constexpr int n = 32, bytes = n * sizeof(int);
bool wrong;

int* ints(int value) {
  int *memory, values[n];
  for (int& each : values) each = value;
  OK(cudaMalloc(&memory, bytes));  // @ints
  OK(cudaMemcpy(memory, values, bytes, cudaMemcpyHostToDevice));
  return memory;
}

int last_of(const int* memory) {
  int values[n];
  OK(cudaMemcpy(values, memory, bytes, cudaMemcpyDeviceToHost));
  return values[n - 1];
}

cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

void order(cudaStream_t first, cudaStream_t second) {
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  OK(cudaEventDestroy(event));
}

cudaGraphExec_t finish_capture(cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t launchable;
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&launchable, graph, 0));
  OK(cudaGraphDestroy(graph));
  return launchable;
}

void overrun() {
  int *first = ints(0), *second = ints(0);
  fill<<<1, n + wrong>>>(first, 7);  // @overrun
  OK(cudaGetLastError());
  if (!wrong) return EXPECT(last_of(first) == 7 && last_of(second) == 0);
  EXPECT(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
  EXPECT(cudaGetLastError() == cudaErrorIllegalAddress);
  EXPECT(cudaMalloc(&second, 4) == cudaErrorIllegalAddress);
  EXPECT(
      !std::strcmp(cudaGetErrorString(cudaErrorIllegalAddress), "an illegal memory access was encountered"));
  OK(cudaDeviceReset());
  EXPECT(last_of(ints(3)) == 3);
}

void misaligned() {
  fill<<<1, 1>>>(reinterpret_cast<int*>(reinterpret_cast<char*>(ints(0)) + (wrong ? 2 : 4)), 7);
  EXPECT(cudaDeviceSynchronize() == (wrong ? cudaErrorMisalignedAddress : cudaSuccess));
}

void long_copy() {
  int values[n + 1] = {};
  const auto error = cudaMemcpy(ints(0), values, bytes + wrong, cudaMemcpyHostToDevice);  // @long_copy
  EXPECT(error == (wrong ? cudaErrorInvalidValue : cudaSuccess) && cudaGetLastError() == error);
  OK(cudaGetLastError());
}

void freed() {
  int* memory = ints(0);
  if (wrong) OK(cudaFree(memory));  // @free
  ints(0);
  fill<<<1, n>>>(memory, 7);
}

void freed_twice() {
  int* memory = ints(0);
  OK(cudaFree(memory));                                          // @first_free
  if (wrong) EXPECT(cudaFree(memory) == cudaErrorInvalidValue);  // @second_free
}

void freed_early() {
  cudaStream_t owner = new_stream(), user = new_stream();
  int* memory;
  OK(cudaMallocAsync(&memory, bytes, owner));
  order(owner, user);
  fill<<<1, n, 0, user>>>(memory, 7);
  if (!wrong) order(user, owner);
  OK(cudaFreeAsync(memory, owner));  // @free_async
}

void unset() {
  int *source, *copy = ints(0);
  OK(cudaMalloc(&source, bytes));
  OK(cudaMemset(source, 0, bytes - wrong * sizeof(int)));
  OK(cudaMemcpy(copy, source, bytes, cudaMemcpyDeviceToDevice));
  add<<<1, n>>>(ints(0), copy);
}

void dereference() {
  int* memory = ints(4);
  EXPECT((wrong ? memory[1] : last_of(memory)) == 4);  // @dereference
}

void streams() {
  int *first = ints(0), *second = ints(0);
  cudaStream_t producer = new_stream(), consumer = new_stream();
  for (int round = 0; round < 3; ++round) {
    fill<<<1, n, 0, producer>>>(first, 7);
    if (!wrong) order(producer, consumer);
    add<<<1, n, 0, consumer>>>(second, first);
    OK(cudaStreamSynchronize(consumer));
  }
  EXPECT(last_of(second) == 8);
}

void halves() {
  int *memory = ints(0), *total = ints(0);
  for (const int start : {0, n / 2 - wrong}) {
    cudaStream_t stream = new_stream();
    fill<<<1, n / 2, 0, stream>>>(memory + start, 7);
    count<<<1, n, 0, stream>>>(total);
  }
}

void default_stream() {
  int *first = ints(0), *second = ints(0);
  fill<<<1, n>>>(first, 7);
  add<<<1, n, 0, new_stream(wrong ? cudaStreamNonBlocking : cudaStreamDefault)>>>(second, first);
}

void early_read() {
  int* pinned;
  OK(cudaMallocHost(&pinned, 2 * bytes));
  cudaStream_t stream = new_stream();
  OK(cudaMemcpyAsync(pinned + n, ints(4), bytes, cudaMemcpyDeviceToHost, stream));  // @download
  if (!wrong) {
    pinned[0] = 1;
    OK(cudaStreamSynchronize(stream));
  }
  EXPECT(pinned[n] == 4);  // @early_read
}

void early_write() {
  int* pinned;
  OK(cudaMallocHost(&pinned, bytes));
  std::memset(pinned, 0, bytes);
  cudaEvent_t done;
  OK(cudaEventCreate(&done));
  OK(cudaMemcpyAsync(ints(0), pinned, bytes, cudaMemcpyHostToDevice));  // @upload
  OK(cudaEventRecord(done));
  EXPECT(pinned[0] == 0);
  while (!wrong && cudaEventQuery(done) == cudaErrorNotReady) continue;
  pinned[0] = 1;  // @early_write
}

void managed() {
  int* memory;
  OK(cudaMallocManaged(&memory, bytes));
  fill<<<1, n>>>(memory, 7);
  if (!wrong) OK(cudaDeviceSynchronize());
  EXPECT(memory[3] == 7);  // @managed
}

void peer() {
  int* remote = ints(4);
  OK(cudaSetDevice(1));
  if (!wrong) OK(cudaDeviceEnablePeerAccess(0, 0));
  int* local = ints(0);
  add<<<1, n>>>(local, remote);
  if (!wrong) EXPECT(last_of(local) == 5);
}

void big_block() {
  fill<<<1, wrong ? 2048 : n>>>(ints(0), 7);  // @big_block
  EXPECT(cudaGetLastError() == (wrong ? cudaErrorInvalidConfiguration : cudaSuccess));
  OK(cudaDeviceSynchronize());
}

void big_shared() {
  constexpr int size = 100 << 10;
  if (!wrong) OK(cudaFuncSetAttribute(use_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, size));
  int blocks = 0;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, use_shared, n, size));
  EXPECT(blocks == 1);
  use_shared<<<1, n, size>>>(ints(0));  // @big_shared
  EXPECT(cudaGetLastError() == (wrong ? cudaErrorInvalidValue : cudaSuccess));
}

void cooperative() {
  int *out = ints(0), *between = ints(0);
  bool waits = !wrong;
  void* arguments[] = {&out, &between, &waits};
  OK(cudaLaunchCooperativeKernel(pass_on, n, 1, arguments));
  if (!wrong) EXPECT(last_of(out) == 1);
}

void graph_branches() {
  int *first = ints(0), *second = ints(0);
  cudaStream_t trunk = new_stream(), branch = new_stream();
  OK(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
  if (wrong) order(trunk, branch);
  add<<<1, n, 0, trunk>>>(first, first);
  if (!wrong) order(trunk, branch);
  add<<<1, n, 0, branch>>>(second, first);
  order(branch, trunk);
  cudaGraphExec_t graph = finish_capture(trunk);
  EXPECT(last_of(first) == 0);
  for (int round = 0; round < (wrong ? 1 : 3); ++round) OK(cudaGraphLaunch(graph, trunk));
  OK(cudaStreamSynchronize(trunk));
  if (!wrong) EXPECT(last_of(second) == 4);
}

void graph_after_free() {
  int* memory = ints(0);
  cudaStream_t stream = new_stream();
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  fill<<<1, n, 0, stream>>>(memory, 7);
  cudaGraphExec_t graph = finish_capture(stream);
  if (wrong) OK(cudaFree(memory));  // @graph_free
  OK(cudaGraphLaunch(graph, stream));
}

void capture_errors() {
  int *memory = ints(0), *other;
  cudaStream_t stream = new_stream(cudaStreamDefault), side = new_stream();
  cudaGraph_t graph;
  const auto begin = [&](cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    OK(cudaStreamBeginCapture(stream, mode));
  };
  const auto is_spoiled = [&] {
    return cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated;
  };
  EXPECT(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal) ==
         cudaErrorStreamCaptureUnsupported);
  begin();
  EXPECT(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
  EXPECT(cudaMemsetAsync(memory, 0, bytes, stream) == cudaErrorStreamCaptureInvalidated && is_spoiled());
  begin();
  EXPECT(cudaMalloc(&other, bytes) == cudaErrorStreamCaptureUnsupported && is_spoiled());
  begin();
  EXPECT(cudaMemsetAsync(memory, 0, bytes, cudaStreamLegacy) == cudaErrorStreamCaptureImplicit &&
         is_spoiled());
  begin();
  order(stream, side);
  OK(cudaMemsetAsync(memory, 0, bytes, side));
  EXPECT(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureUnjoined);
  begin(cudaStreamCaptureModeRelaxed);
  OK(cudaMalloc(&other, bytes));
  OK(cudaStreamEndCapture(stream, &graph));
}

void built_graph() {
  int *memory = ints(0), value = 7;
  void* arguments[] = {&memory, &value};
  cudaKernelNodeParams kernel{reinterpret_cast<void*>(fill), 1, n, 0, arguments};
  cudaMemsetParams zeros{memory, 0, 0, sizeof(int), n, 1};
  cudaGraph_t graph;
  cudaGraphNode_t second, first;
  cudaGraphExec_t launchable;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemsetNode(&first, graph, nullptr, 0, &zeros));  // @memset_node
  OK(cudaGraphAddKernelNode(&second, graph, &first, wrong ? 0 : 1, &kernel));
  OK(cudaGraphInstantiate(&launchable, graph, 0));
  value = 8;
  OK(cudaGraphExecKernelNodeSetParams(launchable, second, &kernel));
  OK(cudaGraphLaunch(launchable, nullptr));
  EXPECT(last_of(memory) == 8);
}

void callback() {
  int* pinned;
  OK(cudaMallocHost(&pinned, bytes));
  cudaStream_t stream = new_stream();
  fill<<<1, n, 0, stream>>>(pinned, 7);
  OK(cudaLaunchHostFunc(stream, [](void* values) { ++*static_cast<int*>(values); }, pinned));
  OK(cudaStreamSynchronize(stream));
  EXPECT(pinned[0] == 8);
}

void variables() {
  int value = 10, values[4];
  OK(cudaMemcpyToSymbol(factor, &value, sizeof value));
  EXPECT(tally == 5);
  use_variables<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(values, table, sizeof values));
  EXPECT(values[3] == 40 && tally == 105);
}

void rows() {
  int *memory, given[2][3] = {{1, 2, 3}, {4, 5, 6}}, got[2][2] = {};
  std::size_t pitch;
  OK(cudaMallocPitch(&memory, &pitch, sizeof given[0], 2));
  OK(cudaMemcpy2D(memory, pitch, given, sizeof given[0], sizeof given[0], 2, cudaMemcpyHostToDevice));
  OK(cudaMemcpy2D(got, sizeof got[0], memory + 1, pitch, sizeof got[0], 2, cudaMemcpyDeviceToHost));
  EXPECT(got[0][0] == 2 && got[1][1] == 6);
}

void capacity() {
  constexpr std::size_t huge = std::size_t{24} << 30;
  int *memory, *more;
  OK(cudaMalloc(&memory, huge));
  int* end = memory + huge / sizeof(int) - n;
  EXPECT(last_of(end) == -1);
  fill<<<1, n>>>(end, 7);
  EXPECT(last_of(end) == 7);
  EXPECT(cudaMalloc(&more, huge) == cudaErrorMemoryAllocation);
  OK(cudaFree(memory));
  OK(cudaMalloc(&more, huge));
}

/// It is run with little address space, which the device must then reuse.
void churn() {
  int* kept = ints(4);
  for (int round = 0; round < 5000; ++round) OK(cudaFree(ints(round)));
  EXPECT(last_of(kept) == 4);
}

void properties() {
  cudaDeviceProp device;
  int devices = 0;
  OK(cudaGetDeviceCount(&devices));
  OK(cudaGetDeviceProperties(&device, devices - 1));
  EXPECT(device.major == 8 && device.minor == 0 && device.warpSize == 32 && device.maxGridSize[2] == 65535);
  EXPECT(device.pciBusID == devices && device.sharedMemPerBlockOptin == 163 << 10 &&
         device.memoryPoolsSupported == 1);
  EXPECT(cudaSetDevice(devices) == cudaErrorInvalidDevice);
  std::printf("%d devices\n", devices);
}

void timing() {
  cudaEvent_t start, end;
  float milliseconds = 0;
  for (cudaEvent_t* event : {&start, &end}) {
    OK(cudaEventCreate(event));
    OK(cudaEventRecord(*event));
  }
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  EXPECT(milliseconds > 0);
}

void forks() {
  const auto error_in_child = [] {
    if (fork() == 0) _exit(cudaFree(nullptr));
    int status = 0;
    wait(&status);
    return WEXITSTATUS(status);
  };
  OK(error_in_child());
  ints(0);
  EXPECT(error_in_child() == cudaErrorInitializationError);
}

void assertion() {
  int* pinned;
  OK(cudaMallocHost(&pinned, bytes));
  fill<<<1, n>>>(pinned, 7);
  insist<<<1, 1>>>(wrong ? 2 : 1);
  EXPECT(cudaDeviceSynchronize() == (wrong ? cudaErrorAssert : cudaSuccess));
  EXPECT(pinned[0] == 7);
}

void printing() {
  greet<<<1, 2>>>(7);
  OK(cudaDeviceSynchronize());
}

void texture() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaArray_t array;
  EXPECT(cudaMallocArray(&array, &format, 4, 4) == cudaErrorNotSupported);  // @texture
}

template <class Function>
Function* from_driver(const char* name) {
  void* function = nullptr;
  OK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
  return reinterpret_cast<Function*>(function);
}
#define DRIVER(name) from_driver<decltype(name)>(#name)

/// The faulty twin loads machine code.
void driver() {
  const char* image = wrong ? "\177ELF" : R"(.version 7.0
.target sm_80
.address_size 64
.visible .entry put(.param .u64 out, .param .u32 value) {
  .reg .b64 %to;
  .reg .b32 %value;
  ld.param.u64 %to, [out];
  ld.param.u32 %value, [value];
  st.global.u32 [%to+124], %value;
  ret;
})";
  struct {
    CUdeviceptr memory;
    int value = 7;
  } arguments;
  std::size_t size = sizeof arguments;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CUmodule module;
  CUfunction function;
  OK(DRIVER(cuMemAlloc)(&arguments.memory, bytes));
  OK(DRIVER(cuModuleLoadData)(&module, image));
  OK(DRIVER(cuModuleGetFunction)(&function, module, "put"));
  const auto launch = DRIVER(cuLaunchKernel);
  const int error = launch(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra);  // @driver
  std::printf("error %d, value %d\n", error, last_of(reinterpret_cast<int*>(arguments.memory)));
  OK(cudaGetLastError());
}

#define MODE(name) {#name, name}
const struct {
  const char* name;
  void (*run)();
} modes[] = {
    MODE(overrun),        MODE(misaligned),  MODE(long_copy),   MODE(freed),          MODE(freed_twice),
    MODE(freed_early),    MODE(unset),       MODE(dereference), MODE(streams),        MODE(halves),
    MODE(default_stream), MODE(early_read),  MODE(early_write), MODE(managed),        MODE(peer),
    MODE(big_block),      MODE(cooperative), MODE(big_shared),  MODE(graph_branches), MODE(graph_after_free),
    MODE(capture_errors), MODE(built_graph), MODE(callback),    MODE(variables),      MODE(rows),
    MODE(capacity),       MODE(churn),       MODE(properties),  MODE(timing),         MODE(forks),
    MODE(assertion),      MODE(printing),    MODE(texture),     MODE(driver)};

}  // namespace

int main(int argc, char** argv) {
  wrong = argc > 2;
  for (const auto& mode : modes) {
    if (std::strcmp(mode.name, argv[1]) != 0) continue;
    mode.run();
    std::puts("done");
    return 0;
  }
  return 9;
}
