cmake_minimum_required(VERSION 3.25)
project(crossref VERSION 0.1.0 LANGUAGES CXX)

option(CROSSREF_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CROSSREF_BENCHMARKS "Offer the benchmarks' targets" ${CROSSREF_TESTS})
option(CROSSREF_WERROR "Treat compiler warnings as errors" OFF)
option(CROSSREF_SANITIZE "Build with clang's ASan and UBSan" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE)
  # Unoptimized, the references would be some twenty times slower.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O2;-DNDEBUG>")
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()

include(cmake/Dependencies.cmake)
include(cmake/AddTests.cmake)
include(cmake/Sanitizers.cmake)

# Records are built with designated initializers, which leave members out on purpose.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-sign-compare>")
# Fills must give the same bits on every machine, so no multiply-add may be fused.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-semantic-interposition>")
if(CROSSREF_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>")
endif()

add_library(crossref SHARED)
add_library(crossref::crossref ALIAS crossref)
target_include_directories(crossref PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(crossref PUBLIC crossref::torch ${CMAKE_DL_LIBS})

# Compiles the files that match the patterns after GLOB into libcrossref, with only the given libraries in view.
function(crossref_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "GLOB;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${part_GLOB})
  add_library(crossref-${name} OBJECT ${sources})
  target_include_directories(crossref-${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(crossref-${name} PRIVATE crossref::fmt ${part_USES})
  target_link_libraries(crossref PRIVATE crossref-${name})
  crossref_sanitize(crossref-${name})
endfunction()

# For files whose loops should take vectors. None of these flags changes a result.
function(crossref_vectorize)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-trapping-math;-fno-math-errno")
endfunction()

# Everything that `crossref run` needs.
add_custom_target(crossref-run)

if(CROSSREF_TESTS)
  enable_testing()
endif()

include(cmake/GpuPlugin.cmake)
crossref_find_gpu_backend(CROSSREF_GPU_BACKEND)
if(CROSSREF_GPU_BACKEND)
  enable_language(${CROSSREF_GPU_LANGUAGE})
endif()

foreach(folder reference opinfo reports harness cli python kernels)
  add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)
if(CROSSREF_TESTS)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(CROSSREF_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
