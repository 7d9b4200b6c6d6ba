# The PTX engine against the ISA, at each level of vector instructions and on each architecture. The tests' own PTX and
# what does not depend on the level are checked once.
function(crossref_ptx_test name architecture level)
  add_test(NAME ptx/${name} COMMAND crossref-cli simulate --arch ${architecture} -- "${CROSSREF_PYTHON}" -B -m pytest -q
                                    -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}" ${ARGN})
  set_tests_properties(ptx/${name} PROPERTIES LABELS simulator ENVIRONMENT
    "CROSSREF=$<TARGET_FILE:crossref-cli>;CROSSREF_SIM_VECTORS=${level};PYTHONPATH=${CROSSREF_TEST_PACKAGES}")
  if(NOT CROSSREF_PYTHON)
    set_tests_properties(ptx/${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

crossref_ptx_test(best sm_80 best -m "not each_architecture")
foreach(level avx2 baseline)
  crossref_ptx_test(${level} sm_80 ${level} --no-ptxas -k "not (test_reader or faults or mmasim)")
endforeach()
crossref_ptx_test(sm_89 sm_89 best -m each_architecture --no-ptxas -k "not wmma")
crossref_ptx_test(sm_90 sm_90 avx2 -m each_architecture)
