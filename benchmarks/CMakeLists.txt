file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/sim_[^/]*$")
add_executable(crossref-benchmarks EXCLUDE_FROM_ALL ${sources})
target_link_libraries(crossref-benchmarks PRIVATE crossref benchmark::benchmark_main)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/gpu/CMakeLists.txt")
  add_subdirectory(gpu)
endif()
