// Runs a kernel that NVRTC has compiled to machine code, and then tries cuBLAS.
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#include <vector>

int main() {
  const char* source = R"(extern "C" __global__ void speak() { printf("compiled at run time\n"); })";
  const char* architecture = "--gpu-architecture=sm_80";
  nvrtcProgram program;
  std::size_t size = 0;
  nvrtcCreateProgram(&program, source, "speak.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 1, &architecture);
  nvrtcGetCUBINSize(program, &size);
  std::vector<char> image(size);
  nvrtcGetCUBIN(program, image.data());

  CUcontext context;
  CUmodule module;
  CUfunction function;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module, image.data());
  cuModuleGetFunction(&function, module, "speak");
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);

  cublasHandle_t handle;
  cublasCreate(&handle);
}
