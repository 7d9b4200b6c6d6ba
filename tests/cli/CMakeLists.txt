# Tests of the program as users run it. They need only Python's standard library.
foreach(plugin planted stand_ins aborts_on_load)
  add_library(${plugin} MODULE plugins/${plugin}.cpp)
  set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(${plugin} PRIVATE crossref)
  target_compile_options(${plugin} PRIVATE -O0)
endforeach()

find_program(CROSSREF_TEST_PYTHON python3 HINTS "${CROSSREF_DEPS}/conda/bin")
file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  add_test(NAME cli/${name} COMMAND "${CROSSREF_TEST_PYTHON}" -B -m unittest -v ${name} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(cli/${name} PROPERTIES LABELS cli
    ENVIRONMENT "CROSSREF=$<TARGET_FILE:crossref-cli>;CROSSREF_PLUGINS=${CMAKE_CURRENT_BINARY_DIR}")
  if(NOT CROSSREF_TEST_PYTHON)
    set_tests_properties(cli/${name} PROPERTIES DISABLED ON)
  endif()
endforeach()
