# Lays out lib/crossref/sim-include: the look-alike headers, and the vendors' and LibTorch's names for them.
set(folder "${CMAKE_CURRENT_LIST_DIR}/include")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*")
foreach(header IN LISTS headers)
  configure_file("${folder}/${header}" "${CROSSREF_SIM_INCLUDE}/${header}" COPYONLY)
endforeach()

# Each header named after `target` includes crossref_sim/TARGET.
function(crossref_sim_alias target)
  foreach(name IN LISTS ARGN)
    file(CONFIGURE OUTPUT "${CROSSREF_SIM_INCLUDE}/${name}" CONTENT "#include <crossref_sim/${target}>\n")
  endforeach()
endfunction()

crossref_sim_alias(host_api.h cuda_runtime.h cuda_runtime_api.h cuda_profiler_api.h driver_types.h)
crossref_sim_alias(types.h cuda.h vector_types.h vector_functions.h device_launch_parameters.h device_functions.h)
crossref_sim_alias(math.h math_constants.h)
crossref_sim_alias(half.h cuda_fp16.h hip/hip_fp16.h)
crossref_sim_alias(bfloat16.h cuda_bf16.h hip/hip_bf16.h hip/hip_bfloat16.h)
crossref_sim_alias(hip_api.h hip/hip_runtime.h hip/hip_runtime_api.h hip/hip_version.h)
crossref_sim_alias(torch_cuda.h
  c10/cuda/CUDAException.h c10/cuda/CUDAFunctions.h c10/cuda/CUDAGuard.h c10/cuda/CUDAMacros.h c10/cuda/CUDAStream.h
  c10/cuda/CUDACachingAllocator.h c10/hip/HIPException.h c10/hip/HIPFunctions.h c10/hip/HIPGuard.h c10/hip/HIPStream.h
  ATen/cuda/CUDAContext.h ATen/cuda/CUDAContextLight.h ATen/cuda/Exceptions.h ATen/hip/HIPContext.h
  ATen/hip/impl/HIPGuardImplMasqueradingAsCUDA.h ATen/hip/impl/HIPStreamMasqueradingAsCUDA.h)
# To include these does no harm. The translator refuses any use of what they declare.
crossref_sim_alias(types.h
  cublas_v2.h cublasLt.h cudnn.h cufft.h cusparse.h curand.h curand_kernel.h cuda_fp8.h cuda_pipeline.h
  hipblas/hipblas.h rocblas/rocblas.h hip/hip_fp8.h ATen/cuda/CUDABlas.h)
file(CONFIGURE OUTPUT "${CROSSREF_SIM_INCLUDE}/mma.h" CONTENT "#include <cuda_fp16.h>\nnamespace nvcuda::wmma {}\n")
file(CONFIGURE OUTPUT "${CROSSREF_SIM_INCLUDE}/rocwmma/rocwmma.hpp" CONTENT "#include <cuda_fp16.h>\nnamespace rocwmma {}\n")
crossref_sim_alias(libcudacxx.h
  cuda/functional cuda/std/array cuda/std/cstdint cuda/std/functional cuda/std/limits cuda/std/type_traits
  cuda/std/utility)
crossref_sim_alias(groups.h cooperative_groups.h cooperative_groups/reduce.h hip/hip_cooperative_groups.h)
set(cub_parts
  block/block_load block/block_reduce block/block_scan block/block_store warp/warp_reduce warp/warp_scan
  thread/thread_operators util_type version)
list(TRANSFORM cub_parts REPLACE ".+" "cub/\\0.cuh" OUTPUT_VARIABLE cub)
list(TRANSFORM cub_parts REPLACE ".+" "hipcub/\\0.hpp" OUTPUT_VARIABLE hipcub)
crossref_sim_alias(cub.h cub/cub.cuh hipcub/hipcub.hpp ${cub} ${hipcub})

# A ROCm build of LibTorch has these under a second name.
foreach(name ATen/cuda/Atomic.cuh ATen/cuda/DeviceUtils.cuh ATen/native/cuda/DeviceSqrt.cuh c10/cuda/CUDAMathCompat.h)
  string(REPLACE "/cuda/" "/hip/" hip_name "${name}")
  string(REPLACE "CUDA" "HIP" hip_name "${hip_name}")
  file(CONFIGURE OUTPUT "${CROSSREF_SIM_INCLUDE}/${hip_name}" CONTENT "#include <${name}>\n")
endforeach()
file(CONFIGURE OUTPUT "${CROSSREF_SIM_INCLUDE}/thrust/tuple.h" CONTENT "#include <thrust/pair.h>\n")

foreach(name torch/torch.h torch/python.h pybind11/pybind11.h pybind11/stl.h)
  file(CONFIGURE OUTPUT "${CROSSREF_SIM_INCLUDE}/extension/${name}" CONTENT "#include <torch/extension.h>\n")
endforeach()

# For hipcc: CUDA's headers and names lead to HIP's, as PyTorch's hipify would have them.
file(STRINGS "${folder}/crossref_sim/hip_api.h" pairs REGEX "^#define hip[A-Za-z0-9_]+ cuda[A-Za-z0-9_]+$")
list(TRANSFORM pairs REPLACE "^#define (.+) (.+)$" "#define \\2 \\1\n")
string(JOIN "" names ${pairs})
function(crossref_hipify name hip_name)
  file(CONFIGURE OUTPUT "${CROSSREF_SIM_INCLUDE}/hipify/${name}" CONTENT "#pragma once\n#include <${hip_name}>\n${ARGN}")
endfunction()
foreach(name cuda.h cuda_runtime.h cuda_runtime_api.h)
  crossref_hipify(${name} hip/hip_runtime.h "${names}")
endforeach()
crossref_hipify(cuda_fp16.h hip/hip_fp16.h)
crossref_hipify(cuda_bf16.h hip/hip_bf16.h "#define __nv_bfloat16 __hip_bfloat16\n#define __nv_bfloat162 __hip_bfloat162\n")
crossref_hipify(cub/cub.cuh hipcub/hipcub.hpp "#define cub hipcub\n")
crossref_hipify(cooperative_groups.h hip/hip_cooperative_groups.h)
crossref_hipify(ATen/cuda/CUDAContext.h ATen/hip/HIPContext.h)
crossref_hipify(ATen/cuda/Exceptions.h ATen/hip/Exceptions.h)
foreach(part Exception Functions Guard Stream)
  crossref_hipify(c10/cuda/CUDA${part}.h c10/hip/HIP${part}.h)
endforeach()
