# Builds unchanged CUDA or HIP source for the simulator.
#
#   crossref_add_sim_library(my-sim32 WARP 32 SOURCES softmax.cu BINDINGS ops.cpp)
#   crossref_place_with_adapter(my-sim32 plugins sim32)
#
#   WARP      32 defines what nvcc does for sm_80; 64, what hipcc and USE_ROCM do for gfx90a. Both define
#             CROSSREF_SIM_WARP.
#   SOURCES   Files with device code, whose memory accesses are checked.
#   BINDINGS  Host code that uses LibTorch. is_cuda(), kCUDA, CUDAGuard and the streams get their CPU forms.
#   TORCH     SOURCES use LibTorch too.
#   INCLUDES, DEFINES  As -I and -D. The project's root is always included.
#   SHARED    Makes a library that a program can link, in place of a module. Only symbols marked with default
#             visibility are exported.
#
# The result is an ordinary target, to which plain sources and libraries can be added.
include_guard(GLOBAL)

set(CROSSREF_SIM_INCLUDE "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/crossref/sim-include" CACHE INTERNAL "")

# The simulator's checks need g++'s instrumentation, whichever compiler builds the rest.
if(CROSSREF_PORTABLE)
  set(CROSSREF_SIM_COMPILER g++ CACHE STRING "The g++ that builds kernels for the simulator")
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(CROSSREF_SIM_COMPILER "${CMAKE_CXX_COMPILER}" CACHE FILEPATH "The g++ that builds kernels for the simulator")
else()
  find_program(CROSSREF_SIM_COMPILER g++ REQUIRED DOC "The g++ that builds kernels for the simulator")
endif()

# `--load` builds with the same flags.
set(CROSSREF_SIM_FLAGS
  -std=c++20 -O1 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -fno-gnu-unique -fno-plt -w
  -ftrack-macro-expansion=0 -U_FORTIFY_SOURCE -fcf-protection=none -fno-stack-protector
  CACHE INTERNAL "")
set(CROSSREF_SIM_DEVICE_FLAGS
  -g1 -fsanitize=thread,alignment,float-cast-overflow
  --param=tsan-instrument-func-entry-exit=0 --param=tsan-distinguish-volatile=1
  -fsanitize-coverage=trace-cmp
  # Kernels often rely on undefined behaviour that a GPU's compiler tolerates.
  -fno-strict-aliasing -fwrapv -fno-aggressive-loop-optimizations -fpermissive -Wno-narrowing
  -ffp-contract=off -fno-math-errno
  # An access that the compiler moved out of its condition would be reported, and one that it dropped would not.
  -fno-tree-loop-im -fno-ipa-reference-addressable -fno-tree-sra
  # A conversion to an integer must stay next to its hook. See crossref_sim/arithmetic.h.
  -fno-tree-sink
  # Diverged lanes reconverge in the order of their code addresses, so blocks must stay in source order.
  -fno-reorder-blocks -fno-thread-jumps
  CACHE INTERNAL "")
set(wrapped cmp1 cmp2 cmp4 cmp8 const_cmp1 const_cmp2 const_cmp4 const_cmp8 cmpf cmpd switch)
list(TRANSFORM wrapped PREPEND -Wl,--wrap=__sanitizer_cov_trace_)
set(CROSSREF_SIM_LINK_FLAGS
  -Wl,--no-undefined -Wl,-Bsymbolic -Wl,--wrap=__ubsan_handle_type_mismatch_v1
  -Wl,--wrap=__ubsan_handle_float_cast_overflow ${wrapped}
  CACHE INTERNAL "")

function(crossref_add_sim_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED;TORCH" "WARP" "SOURCES;BINDINGS;INCLUDES;DEFINES")
  if(NOT arg_WARP MATCHES "^(32|64)$" OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: crossref_add_sim_library(TARGET WARP 32|64 SOURCES ... [BINDINGS ...])")
  endif()
  list(TRANSFORM arg_INCLUDES PREPEND -I)
  list(TRANSFORM arg_DEFINES PREPEND -D)
  list(TRANSFORM CROSSREF_TORCH_INCLUDES PREPEND -isystem OUTPUT_VARIABLE torch)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.sim")
  file(MAKE_DIRECTORY "${folder}")

  set(objects "")
  foreach(source IN LISTS arg_SOURCES arg_BINDINGS)
    set(flags ${CROSSREF_SIM_FLAGS})
    set(preprocess -DCROSSREF_SIM_WARP=${arg_WARP} ${arg_DEFINES} ${arg_INCLUDES} "-I${PROJECT_SOURCE_DIR}"
                   -isystem "${CROSSREF_SIM_INCLUDE}" -include crossref_sim/target.h)
    if(source IN_LIST arg_SOURCES)
      list(APPEND flags ${CROSSREF_SIM_DEVICE_FLAGS})
      list(APPEND preprocess -DCROSSREF_SIM_DEVICE_CODE)
    endif()
    if(arg_TORCH OR source IN_LIST arg_BINDINGS)
      list(APPEND preprocess ${torch})
    endif()
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${source}")
    string(MAKE_C_IDENTIFIER "${name}" stem)
    set(stem "${folder}/${stem}")
    add_custom_command(
      OUTPUT "${stem}.o"
      COMMAND "${CROSSREF_SIM_COMPILER}" ${flags} ${preprocess} -E -x c++ "${source}" -o "${stem}.ii"
              -MD -MF "${stem}.d" -MT "${stem}.o"
      COMMAND "${CROSSREF_SIM_COMPILER}" ${flags} ${preprocess} -DCROSSREF_SIM_HOST_PASS -E -x c++ "${source}"
              -o "${stem}-host.ii"
      COMMAND crossref-sim-translate "${stem}.ii" "${stem}-host.ii"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${CROSSREF_SIM_COMPILER}" ${flags} -c "${stem}.ii" -o "${stem}.o"
      DEPENDS "${source}" crossref-sim-translate
      DEPFILE "${stem}.d"
      COMMENT "Building ${name} for sim${arg_WARP}"
      VERBATIM)
    list(APPEND objects "${stem}.o")
  endforeach()

  if(arg_SHARED)
    add_library(${target} SHARED ${objects})
  else()
    add_library(${target} MODULE ${objects})
  endif()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE crossref-sim)
  target_link_options(${target} PRIVATE ${CROSSREF_SIM_LINK_FLAGS})
  if(arg_TORCH OR arg_BINDINGS)
    target_link_libraries(${target} PRIVATE crossref::torch)
  endif()
endfunction()
