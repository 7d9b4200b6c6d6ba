include(GoogleTest)

add_library(sim-specimens SHARED specimens.cpp)
target_include_directories(sim-specimens PUBLIC "${PROJECT_SOURCE_DIR}")

add_executable(sim-test runtime_test.cpp translate_test.cpp)
target_link_options(sim-test PRIVATE -Wl,--no-as-needed)
target_link_libraries(sim-test PRIVATE sim-specimens crossref-sim crossref-sim-translator GTest::gmock GTest::gtest_main)
# GoogleTest may need the newer libstdc++ that lies beside it.
target_link_directories(sim-test PRIVATE "$<TARGET_FILE_DIR:GTest::gtest>")
foreach(warp 32 64)
  crossref_add_sim_library(sim-specimens${warp} SHARED WARP ${warp} SOURCES faulty.cu sound.cu special.cu)
  target_link_libraries(sim-specimens${warp} PRIVATE sim-specimens)
  target_link_libraries(sim-test PRIVATE sim-specimens${warp})
endforeach()
gtest_discover_tests(sim-test DISCOVERY_MODE PRE_TEST)

add_executable(sim-build-test build_test.cpp)
target_compile_definitions(sim-build-test PRIVATE "SHIPPED=\"${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/crossref\"")
target_link_libraries(sim-build-test PRIVATE crossref crossref-sim GTest::gmock GTest::gtest_main)
gtest_discover_tests(sim-build-test DISCOVERY_MODE PRE_TEST)

crossref_add_sim_library(sim-rms-norm SHARED WARP 32 SOURCES "${PROJECT_SOURCE_DIR}/benchmarks/sim_rms_norm.cu")
add_executable(sim-benchmark "${PROJECT_SOURCE_DIR}/benchmarks/sim_rms_norm.cpp")
target_link_libraries(sim-benchmark PRIVATE sim-rms-norm crossref-sim benchmark::benchmark)
target_link_directories(sim-benchmark PRIVATE "$<TARGET_FILE_DIR:benchmark::benchmark>")
