include(GoogleTest)
include(support/ProgramTests.cmake)

file(GLOB unit_tests CONFIGURE_DEPENDS reference/*.cpp opinfo/*.cpp reports/*.cpp)
add_executable(crossref-unit-tests ${unit_tests})
target_link_libraries(crossref-unit-tests PRIVATE crossref GTest::gmock GTest::gtest_main rapidcheck)
target_compile_options(crossref-unit-tests PRIVATE -O0)
gtest_discover_tests(crossref-unit-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS unit)

# One test for each op and backend.
set(python "")
if(CROSSREF_PYTHON)
  set(python PYTHON)
endif()
crossref_add_tests(${python})

foreach(folder harness cli sim kernels model python zoo)
  add_subdirectory(${folder})
endforeach()
