include(GoogleTest)

add_library(sim-specimens SHARED specimens.cpp)
target_include_directories(sim-specimens PUBLIC "${PROJECT_SOURCE_DIR}")

add_executable(sim-test byte_set_test.cpp runtime_test.cpp translate_test.cpp)
target_compile_options(sim-test PRIVATE -O0)
# The specimens add themselves as their libraries load.
target_link_options(sim-test PRIVATE -Wl,--no-as-needed)
target_link_libraries(sim-test PRIVATE sim-specimens crossref-sim crossref-sim-translator GTest::gmock GTest::gtest_main)
# GoogleTest may need the newer libstdc++ that lies beside it.
target_link_directories(sim-test PRIVATE "$<TARGET_FILE_DIR:GTest::gtest>")
foreach(warp 32 64)
  crossref_add_sim_library(sim-specimens${warp} SHARED WARP ${warp} SOURCES faulty.cu loops.cu memory_model.cu semantics.cu sound.cu special.cu)
  target_link_libraries(sim-specimens${warp} PRIVATE sim-specimens)
  target_link_libraries(sim-test PRIVATE sim-specimens${warp})
endforeach()
gtest_discover_tests(sim-test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS simulator)

add_executable(ptx-schedule-test schedule_test.cpp)
target_compile_options(ptx-schedule-test PRIVATE -O0)
target_link_libraries(ptx-schedule-test PRIVATE crossref-ptx GTest::gmock GTest::gtest_main)
target_link_directories(ptx-schedule-test PRIVATE "$<TARGET_FILE_DIR:GTest::gtest>")
gtest_discover_tests(ptx-schedule-test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS simulator)

add_executable(sim-sanitizer-test sanitizer_test.cpp)
target_link_options(sim-sanitizer-test PRIVATE -Wl,--no-as-needed)
target_link_libraries(sim-sanitizer-test PRIVATE sim-specimens32 sim-specimens crossref-sim GTest::gmock GTest::gtest_main)
target_link_directories(sim-sanitizer-test PRIVATE "$<TARGET_FILE_DIR:GTest::gtest>")
gtest_discover_tests(sim-sanitizer-test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS simulator)

add_executable(sim-load-test build_test.cpp extension_test.cpp)
target_compile_options(sim-load-test PRIVATE -O0)
target_compile_definitions(sim-load-test PRIVATE
  "SHIPPED=\"${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/crossref\""
  "CUB_SIZES=\"${CMAKE_CURRENT_SOURCE_DIR}/cub_sizes.cu\""
  "EXTENSION_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/extension\""
  "CROSSREF_PROGRAM=\"$<TARGET_FILE:crossref-cli>\"")
target_link_libraries(sim-load-test PRIVATE
  crossref crossref-sim nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
add_dependencies(sim-load-test crossref-cli)
# nvcc crashes with ASan preloaded, which only Python needs.
gtest_discover_tests(sim-load-test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES LABELS simulator ENVIRONMENT "CROSSREF_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache"
  ENVIRONMENT_MODIFICATION LD_PRELOAD=unset:)
