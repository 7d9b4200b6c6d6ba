cmake_minimum_required(VERSION 3.25)
project(crossref VERSION 0.1.0 LANGUAGES CXX)

option(CROSSREF_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CROSSREF_BENCHMARKS "Offer the benchmarks' targets" ${CROSSREF_TESTS})
option(CROSSREF_WERROR "Treat compiler warnings as errors" OFF)
option(CROSSREF_UNITY "Compile several sources of a folder as one unit" ON)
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

include(cmake/Libraries.cmake)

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

foreach(folder base sim reference opinfo reports harness models commands cli python kernels)
  add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)
if(CROSSREF_TESTS)
  include(tests/support/ProgramTests.cmake)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(CROSSREF_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
