# Models, as users run them. The fixtures are exported once, by the Python whose torch is this LibTorch.
crossref_test_plugin(model-faults faults.cpp)

add_test(NAME model/export COMMAND "${CROSSREF_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/export_fixtures.py" "${CMAKE_CURRENT_BINARY_DIR}")
set_tests_properties(model/export PROPERTIES FIXTURES_SETUP models LABELS model)
if(NOT CROSSREF_PYTHON)
  set_tests_properties(model/export PROPERTIES DISABLED ON)
endif()

crossref_python_tests(model "${CROSSREF_PYTHON}" FIXTURES_REQUIRED models)
