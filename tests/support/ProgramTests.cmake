# For the folders that test the program as users run it.

# A plug-in that the tests of the calling folder can load.
function(crossref_test_plugin name source)
  add_library(${name} MODULE ${source})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(${name} PRIVATE crossref)
  target_compile_options(${name} PRIVATE -O0)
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
