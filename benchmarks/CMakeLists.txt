file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(sim_|empty_)[^/]*$")
add_executable(crossref-benchmarks EXCLUDE_FROM_ALL ${sources})
target_link_libraries(crossref-benchmarks PRIVATE crossref benchmark::benchmark_main)
target_compile_definitions(crossref-benchmarks PRIVATE CROSSREF_PYTHON_LOOP="${CMAKE_CURRENT_SOURCE_DIR}/python_loop.py"
  CROSSREF_PROGRAM="${PROJECT_BINARY_DIR}/bin/crossref")
add_dependencies(crossref-benchmarks crossref-run)
crossref_vectorize(comparison.cpp)

add_executable(empty-program EXCLUDE_FROM_ALL empty_program.cpp)
target_link_libraries(empty-program PRIVATE crossref::torch)

crossref_add_sim_library(sim-rms-norm SHARED WARP 32 SOURCES sim_rms_norm.cu)
add_executable(sim-benchmark sim_rms_norm.cpp)
target_link_libraries(sim-benchmark PRIVATE sim-rms-norm crossref-sim benchmark::benchmark)
target_link_directories(sim-benchmark PRIVATE "$<TARGET_FILE_DIR:benchmark::benchmark>")

add_subdirectory(gpu)
