# The virtual GPU's own copy of the PTX engine is preloaded into other programs, so it is never built with a sanitizer.
set(engine crossref-ptx)
if(CROSSREF_SANITIZE)
  set(engine crossref-fuzz-ptx)
  file(GLOB sources CONFIGURE_DEPENDS ../../sim/ptx/*.cpp ../../sim/ptx/opcodes/*.cpp ../../sim/memory/*.cpp)
  add_library(${engine} STATIC ${sources} ../../base/subprocess.cpp)
  crossref_unity(${engine} 12)
  crossref_sanitize(${engine})
  target_include_directories(${engine} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_compile_options(${engine} PRIVATE -fvisibility=hidden -fsanitize=fuzzer-no-link)
  target_link_libraries(${engine} PRIVATE ${CMAKE_DL_LIBS})
endif()

add_library(crossref-fuzz-readers OBJECT readers.cpp ptx_reader.cpp)
target_link_libraries(crossref-fuzz-readers PUBLIC crossref ${engine} nlohmann_json::nlohmann_json)
target_compile_definitions(crossref-fuzz-readers PRIVATE CROSSREF_EXAMPLE_KERNELS="$<TARGET_FILE:example-kernels>")
target_compile_options(crossref-fuzz-readers PRIVATE -O0)

add_executable(crossref-findings-tests findings_test.cpp)
target_link_libraries(crossref-findings-tests PRIVATE crossref-fuzz-readers GTest::gtest_main)
target_compile_definitions(crossref-findings-tests PRIVATE CROSSREF_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")
target_compile_options(crossref-findings-tests PRIVATE -O0)
gtest_discover_tests(crossref-findings-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS unit)

# ci/sanitize builds it, with clang.
add_executable(crossref-fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(crossref-fuzzer PRIVATE crossref-fuzz-readers)
target_link_options(crossref-fuzzer PRIVATE -fsanitize=fuzzer)

add_dependencies(crossref-findings-tests example-kernels)
add_dependencies(crossref-fuzzer example-kernels)
