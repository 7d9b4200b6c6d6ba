# For the folders that test the program as users run it.

# Most of a test's build time would go to LibTorch's headers, so they are compiled once for all tests and examples.
file(CONFIGURE OUTPUT test_headers.cpp CONTENT "")
add_library(crossref-test-headers OBJECT "${CMAKE_CURRENT_BINARY_DIR}/test_headers.cpp")
target_link_libraries(crossref-test-headers PRIVATE crossref::torch)
target_compile_options(crossref-test-headers PRIVATE -O0)
target_precompile_headers(crossref-test-headers PRIVATE <ATen/ATen.h> <ATen/core/dispatch/Dispatcher.h> <torch/library.h>)

# Builds a target that includes LibTorch without optimization, with those headers.
function(crossref_build_quickly target)
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} REUSE_FROM crossref-test-headers)
  # A program is compiled with -fPIE otherwise, which the precompiled header does not fit.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()

# A plug-in that the tests of the calling folder can load.
function(crossref_test_plugin name source)
  add_library(${name} MODULE ${source})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(${name} PRIVATE crossref)
  crossref_build_quickly(${name})
endfunction()

# A test LABEL/NAME for each test_*.py of tests/LABEL, disabled without a Python. Further arguments are properties.
function(crossref_python_tests label python)
  set(folder "${PROJECT_SOURCE_DIR}/tests/${label}")
  file(GLOB modules CONFIGURE_DEPENDS "${folder}/test_*.py")
  foreach(module IN LISTS modules)
    cmake_path(GET module STEM name)
    add_test(NAME ${label}/${name} COMMAND "${python}" -B -m unittest -v ${name} WORKING_DIRECTORY "${folder}")
    set_tests_properties(${label}/${name} PROPERTIES LABELS ${label} ${ARGN}
      ENVIRONMENT "CROSSREF=$<TARGET_FILE:crossref-cli>;CROSSREF_PLUGINS=${CMAKE_CURRENT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli")
    if(NOT python)
      set_tests_properties(${label}/${name} PROPERTIES DISABLED ON)
    endif()
  endforeach()
endfunction()
