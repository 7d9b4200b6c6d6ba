# PyTorch's CUDA build on the virtual GPU. `ci/setup .deps cuda` installs one.
add_test(NAME simcuda/pytest COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/run")
set_tests_properties(simcuda/pytest PROPERTIES LABELS simcuda COST 300 SKIP_RETURN_CODE 77 TIMEOUT 1500
  ENVIRONMENT "CROSSREF_BUILD=${PROJECT_BINARY_DIR};CROSSREF_DEPS=${CROSSREF_DEPS}")

# What ci/cuda-host-rules loads.
crossref_test_plugin(cuda-host-backend host_code/backend.cpp)
add_library(cuda-host-libraries MODULE host_code/libraries.cpp)
set_target_properties(cuda-host-libraries PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(cuda-host-libraries PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(cuda-host-libraries PRIVATE ${CMAKE_DL_LIBS})
add_custom_target(cuda-host-rules DEPENDS crossref-run cuda-host-backend cuda-host-libraries)
