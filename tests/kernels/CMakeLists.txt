# The kernels themselves are tested op by op, by the tests that are discovered from the registry.
add_executable(crossref-kernel-tests formulas_test.cpp)
target_link_libraries(crossref-kernel-tests PRIVATE crossref-fused GTest::gmock GTest::gtest_main)
target_compile_options(crossref-kernel-tests PRIVATE -O0)
gtest_discover_tests(crossref-kernel-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS kernels)
