include(GoogleTest)

file(GLOB unit_tests CONFIGURE_DEPENDS base/*.cpp reference/*.cpp opinfo/*.cpp reports/*.cpp)
add_executable(crossref-unit-tests ${unit_tests})
target_link_libraries(crossref-unit-tests PRIVATE crossref GTest::gmock GTest::gtest_main rapidcheck)
target_compile_options(crossref-unit-tests PRIVATE -O0)
target_compile_definitions(crossref-unit-tests PRIVATE CROSSREF_DOCS="${PROJECT_SOURCE_DIR}/docs")
crossref_unity(crossref-unit-tests 12)
gtest_discover_tests(crossref-unit-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS unit)

# One test for each op and backend.
crossref_add_tests()
# Python takes seconds to start, so its meta kernels get one test for all ops.
if(CROSSREF_PYTHON)
  add_test(NAME python_meta_kernels COMMAND crossref-cli run --python --backend cpu --set gradients=false
                                            --dtype float32,int64,complex64)
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set_tests_properties(python_meta_kernels PROPERTIES LABELS "op;cpu;aten" PROCESSORS ${cores})
endif()

foreach(folder harness cli sim device kernels model python ptx simcuda zoo fuzz)
  add_subdirectory(${folder})
endforeach()
