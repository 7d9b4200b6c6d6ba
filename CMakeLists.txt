cmake_minimum_required(VERSION 3.25)
project(crossref VERSION 0.1.0 LANGUAGES CXX)

option(CROSSREF_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CROSSREF_BENCHMARKS "Offer the benchmarks' targets" ${CROSSREF_TESTS})
option(CROSSREF_PORTABLE "Record no path of this machine, for a wheel that is installed on others" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Flags.cmake)
include(cmake/AddTests.cmake)
include(cmake/Libraries.cmake)

# Everything that `crossref run` needs.
add_custom_target(crossref-run)

if(CROSSREF_TESTS)
  enable_testing()
endif()

# The core includes no header of LibTorch's. It calls the functions that harness/torch and models/torch declare, and
# leaves them undefined. The adapter defines them for one release of LibTorch.
add_library(crossref-core SHARED)
target_link_libraries(crossref-core PRIVATE ${CMAKE_DL_LIBS})
crossref_prefer_own_functions(crossref-core)
set(crossref_folders base sim reference opinfo reports harness models commands cli python kernels)
foreach(folder IN LISTS crossref_folders)
  add_subdirectory(${folder})
endforeach()

include(cmake/Adapter.cmake)
include(cmake/Install.cmake)
if(CROSSREF_TESTS)
  include(tests/support/ProgramTests.cmake)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(CROSSREF_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
