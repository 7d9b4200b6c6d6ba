# The plug-ins of the backend cuda or rocm: the fused kernels, and graph capture. They need the vendor's compiler and
# headers. An installation that lacks them builds them from this file when the backend is first used.
#
# CMAKE_CUDA_ARCHITECTURES and CMAKE_HIP_ARCHITECTURES choose the devices, as in any CMake project.
include(CheckLanguage)

option(CROSSREF_GPU_KERNELS "Build the fused kernels for LibTorch's GPUs, if their compiler is found" ON)

# Sets `result` to cuda or rocm, or to nothing if LibTorch has neither or the compiler is missing.
function(crossref_find_gpu_backend result)
  set(${result} "" PARENT_SCOPE)
  if(NOT CROSSREF_GPU_KERNELS)
    return()
  elseif(EXISTS "${CROSSREF_TORCH_LIB}/libc10_hip.so")
    set(backend rocm)
    set(language HIP)
    set(usual "$ENV{ROCM_PATH}/llvm/bin/clang++" /opt/rocm/llvm/bin/clang++)
  elseif(EXISTS "${CROSSREF_TORCH_LIB}/libc10_cuda.so")
    set(backend cuda)
    set(language CUDA)
    set(usual "$ENV{CUDA_HOME}/bin/nvcc" /usr/local/cuda/bin/nvcc)
  else()
    return()
  endif()

  # check_language() caches a failure, and would then miss a compiler that is installed later.
  if(NOT CMAKE_${language}_COMPILER)
    unset(CMAKE_${language}_COMPILER CACHE)
  endif()
  check_language(${language})
  foreach(compiler IN LISTS usual)
    if(NOT CMAKE_${language}_COMPILER AND EXISTS "${compiler}" AND NOT compiler MATCHES "^/(llvm/)?bin/")
      unset(CMAKE_${language}_COMPILER)
      set(CMAKE_${language}_COMPILER "${compiler}" CACHE FILEPATH "The ${language} compiler" FORCE)
    endif()
  endforeach()
  if(NOT CMAKE_${language}_COMPILER)
    message(STATUS "No ${language} compiler was found, so the backend ${backend} will have no fused kernels")
    return()
  endif()

  # Newer NVIDIA devices compile sm_90's PTX when they load it. For AMD, CMake asks which devices there are.
  if(backend STREQUAL "cuda" AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The NVIDIA devices to build for")
  endif()
  set(${result} ${backend} PARENT_SCOPE)
  set(CROSSREF_GPU_LANGUAGE ${language} PARENT_SCOPE)
endfunction()

# Adds a plug-in. SOURCES hold device code and include no LibTorch. BINDINGS are host code that may
# use LibTorch's streams and guards.
function(crossref_add_gpu_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;BINDINGS")
  set(language ${CROSSREF_GPU_LANGUAGE})
  add_library(${target} MODULE ${arg_SOURCES} ${arg_BINDINGS})
  if(arg_SOURCES)
    set_source_files_properties(${arg_SOURCES} PROPERTIES LANGUAGE ${language})
  endif()
  set_target_properties(${target} PROPERTIES ${language}_STANDARD 17 ${language}_EXTENSIONS OFF)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PRIVATE crossref::torch)
  crossref_place_with_adapter(${target} plugins ${CROSSREF_GPU_BACKEND})
  if(language STREQUAL "CUDA")
    target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_link_libraries(${target} PRIVATE "${CROSSREF_TORCH_LIB}/libc10_cuda.so")
    # The toolkit's runtime is linked statically and hidden, so its version may differ from LibTorch's.
    target_link_options(${target} PRIVATE "LINKER:--exclude-libs,ALL")
  else()
    target_include_directories(${target} SYSTEM PRIVATE "${CMAKE_HIP_COMPILER_ROCM_ROOT}/include")
    target_compile_definitions(${target} PRIVATE USE_ROCM __HIP_PLATFORM_AMD__)
    target_link_libraries(${target} PRIVATE "${CROSSREF_TORCH_LIB}/libc10_hip.so")
    # PyTorch's wheel brings its own HIP runtime, and a process must not have two.
    if(EXISTS "${CROSSREF_TORCH_LIB}/libamdhip64.so")
      target_link_libraries(${target} PRIVATE "${CROSSREF_TORCH_LIB}/libamdhip64.so")
    endif()
  endif()
endfunction()

crossref_find_gpu_backend(CROSSREF_GPU_BACKEND)
if(NOT CROSSREF_GPU_BACKEND)
  return()
endif()
enable_language(${CROSSREF_GPU_LANGUAGE})

file(GLOB kernels CONFIGURE_DEPENDS kernels/device/*.cu)
crossref_add_gpu_library(crossref-fused-${CROSSREF_GPU_BACKEND} SOURCES ${kernels} BINDINGS kernels/bindings.cpp kernels/stream.cpp)
target_link_libraries(crossref-fused-${CROSSREF_GPU_BACKEND} PRIVATE crossref-fused)

crossref_add_gpu_library(crossref-graph-capture BINDINGS harness/torch/gpu/graph_capture.cpp)
string(REPLACE rocm hip vendor "${CROSSREF_GPU_BACKEND}")
target_link_libraries(crossref-graph-capture PRIVATE crossref "${CROSSREF_TORCH_LIB}/libtorch_${vendor}.so")
