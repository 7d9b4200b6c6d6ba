# A target, outside the default build, that shows on a machine without a GPU that both vendors' compilers take the
# kernels. It fails if a compiler is missing, if a file does not compile cleanly, or if a kernel's variables do not
# all stay in registers on NVIDIA.
#
#   crossref_add_gpu_compile(TARGET SOURCES softmax.cu)
#
# It calls the compilers itself, because enable_language(HIP) does not know Debian's layout.
include_guard(GLOBAL)

function(crossref_add_gpu_compile target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES")
  find_program(CROSSREF_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  find_program(CROSSREF_HIPCC hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
  if(NOT CROSSREF_NVCC OR NOT CROSSREF_HIPCC)
    add_custom_target(${target}
      COMMAND "${CMAKE_COMMAND}" -E echo
              "${target} needs nvcc and hipcc, and has ${CROSSREF_NVCC} and ${CROSSREF_HIPCC}. Install both and run cmake again."
      COMMAND "${CMAKE_COMMAND}" -E false
      VERBATIM)
    return()
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.objects")
  file(MAKE_DIRECTORY "${folder}")
  set(objects "")
  # The compiler and its flags follow the arguments.
  macro(compile source label)
    cmake_path(ABSOLUTE_PATH ${source} OUTPUT_VARIABLE path)
    cmake_path(GET path FILENAME name)
    set(object "${folder}/${name}.${label}.o")
    add_custom_command(
      OUTPUT "${object}"
      COMMAND ${ARGN} "-I${PROJECT_SOURCE_DIR}" -MD -MF "${object}.d" -MT "${object}" -c "${path}" -o "${object}"
      DEPENDS "${path}"
      DEPFILE "${object}.d"
      COMMENT "Compiling ${name} for ${label}"
      VERBATIM)
    list(APPEND objects "${object}")
  endmacro()

  foreach(kernel IN LISTS arg_SOURCES)
    # ptxas prints each kernel's registers and spills, and makes an error of any spill or other local memory.
    compile(kernel cuda "${CROSSREF_NVCC}" -std=c++17 -O3 -Werror=all-warnings
            -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90
            -Xptxas=-v,--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
    # Without the variable, hipcc takes a machine that has nvcc for one with an NVIDIA GPU.
    compile(kernel rocm "${CMAKE_COMMAND}" -E env HIP_PLATFORM=amd "${CROSSREF_HIPCC}" -std=c++17 -O3 -Wall -Werror
            --offload-arch=gfx90a --offload-arch=gfx1030)
  endforeach()

  add_custom_target(${target} DEPENDS ${objects})
endfunction()
