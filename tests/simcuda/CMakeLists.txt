# PyTorch's CUDA build on the virtual GPU. `ci/setup .deps cuda` installs one.
add_test(NAME simcuda/pytest COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/run")
set_tests_properties(simcuda/pytest PROPERTIES LABELS simcuda COST 300 SKIP_RETURN_CODE 77 TIMEOUT 1500
  ENVIRONMENT "CROSSREF_BUILD=${PROJECT_BINARY_DIR};CROSSREF_DEPS=${CROSSREF_DEPS}")
