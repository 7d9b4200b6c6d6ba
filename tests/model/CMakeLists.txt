# Models, as users run them. The fixtures are exported once, by the Python whose torch is this LibTorch.
add_library(model-faults MODULE faults.cpp)
set_target_properties(model-faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(model-faults PRIVATE crossref)
target_compile_options(model-faults PRIVATE -O0)

add_test(NAME model/export COMMAND "${CROSSREF_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/export_fixtures.py" "${CMAKE_CURRENT_BINARY_DIR}")
set_tests_properties(model/export PROPERTIES FIXTURES_SETUP models)
set(tests model/export)

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  add_test(NAME model/${name} COMMAND "${CROSSREF_PYTHON}" -B -m unittest -v ${name} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(model/${name} PROPERTIES FIXTURES_REQUIRED models
    ENVIRONMENT "CROSSREF=$<TARGET_FILE:crossref-cli>;CROSSREF_PLUGINS=${CMAKE_CURRENT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli")
  list(APPEND tests model/${name})
endforeach()

set_tests_properties(${tests} PROPERTIES LABELS model)
if(NOT CROSSREF_PYTHON)
  set_tests_properties(${tests} PROPERTIES DISABLED ON)
endif()
