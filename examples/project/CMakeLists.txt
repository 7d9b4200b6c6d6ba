# A project of its own, with ops that crossref checks from its CTest.
cmake_minimum_required(VERSION 3.25)
project(my_ops CXX)

if(CROSSREF_GIT)
  include(FetchContent)
  FetchContent_Declare(crossref GIT_REPOSITORY "${CROSSREF_GIT}" GIT_TAG HEAD)
  FetchContent_MakeAvailable(crossref)
else()
  find_package(crossref REQUIRED)
endif()
enable_testing()

add_library(my_ops SHARED ops.cpp)
target_link_libraries(my_ops PUBLIC crossref::torch)

# One op is like one of ATen's, one has a spec, and one has a record in a plug-in.
crossref_add_tests(LOAD my_ops OPS my::relu LIKE aten::relu REFUSES "only float32")
crossref_add_tests(LOAD my_ops SPECS cube.json)

add_library(my_records MODULE records.cpp)
target_link_libraries(my_records PRIVATE crossref::crossref)
crossref_add_tests(LOAD my_ops my_records OPS my::softsign)

# The headers beside conda's LibTorch hide the system's, so a GoogleTest there must be the one that is linked.
find_package(GTest CONFIG HINTS "${CROSSREF_TORCH_LIB}/..")
if(GTest_FOUND)
  add_executable(my_test ops_test.cpp)
  # No code calls the library, which only registers its ops as it loads.
  target_link_options(my_test PRIVATE LINKER:--no-as-needed)
  target_link_libraries(my_test PRIVATE my_ops crossref::crossref GTest::gmock GTest::gtest_main)
  add_test(NAME my_test COMMAND my_test WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endif()
