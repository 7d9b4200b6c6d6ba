# The PTX engine against the ISA, at each level of vector instructions. The tests' own PTX and the reader are the same
# at every level, so they are checked once.
foreach(level best avx2 baseline)
  set(flags "")
  if(NOT level STREQUAL best)
    set(flags --no-ptxas --ignore "${CMAKE_CURRENT_SOURCE_DIR}/test_reader.py")
  endif()
  add_test(NAME ptx/${level} COMMAND crossref-cli simulate -- "${CROSSREF_PYTHON}" -B -m pytest -q -p no:cacheprovider
                                     "${CMAKE_CURRENT_SOURCE_DIR}" ${flags})
  set_tests_properties(ptx/${level} PROPERTIES LABELS simulator ENVIRONMENT
    "CROSSREF=$<TARGET_FILE:crossref-cli>;CROSSREF_SIM_VECTORS=${level};PYTHONPATH=${CROSSREF_TEST_PACKAGES}")
  if(NOT CROSSREF_PYTHON)
    set_tests_properties(ptx/${level} PROPERTIES DISABLED ON)
  endif()
endforeach()
