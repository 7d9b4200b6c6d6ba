# The Python package, specs, the walk-throughs and the installed package, as users meet them.
if(CROSSREF_PYTHON)
  execute_process(COMMAND "${CROSSREF_PYTHON}" -c "import sys; print(sys.implementation.cache_tag, end='')" OUTPUT_VARIABLE tag)
  set(CROSSREF_TEST_PACKAGES "${CROSSREF_DEPS}/testing-${tag}" CACHE INTERNAL "")
  set(python "${CMAKE_COMMAND}" -E env "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${CROSSREF_TEST_PACKAGES}" "${CROSSREF_PYTHON}")
  execute_process(COMMAND ${python} -c "import pytest, xdist, jsonschema, expecttest, cloudpickle" ERROR_QUIET RESULT_VARIABLE status)
  if(NOT status EQUAL 0 AND CROSSREF_SETUP)
    execute_process(COMMAND bash "${PROJECT_SOURCE_DIR}/ci/setup" "${CROSSREF_TEST_PACKAGES}" testing "${CROSSREF_PYTHON}")
  endif()
endif()

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  add_test(NAME python/${name} COMMAND ${python} -m pytest -q -p no:cacheprovider "${module}")
  # They are the longest, so they start first.
  set_tests_properties(python/${name} PROPERTIES LABELS python COST 100 ENVIRONMENT "CROSSREF_BUILD=${PROJECT_BINARY_DIR}")
  if(NOT CROSSREF_PYTHON)
    set_tests_properties(python/${name} PROPERTIES DISABLED ON)
  endif()
endforeach()

if(CROSSREF_PYTHON)
  foreach(test faulty_kernel_is_caught sound_kernel_passes witness_holds names_are_unique)
    add_test(NAME zoo/python/${test}
      COMMAND ${python} -B -m pytest -q -p no:cacheprovider "${PROJECT_SOURCE_DIR}/tests/zoo/python/test_zoo.py::test_${test}")
    set_tests_properties(zoo/python/${test} PROPERTIES LABELS zoo COST 200)
  endforeach()
endif()
