# crossref_discover_ops(CLI_TARGET)
#
# Adds a CTest test OP/BACKEND for each op of `crossref list` and each backend that it goes with. Its labels are
# "op", the backend, and the op's namespace. A test whose GPU is absent is skipped. CTest asks the program each
# time it starts, so a new op needs no change here.
function(crossref_discover_ops target)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}-ops.cmake")
  file(GENERATE OUTPUT "${script}" CONTENT "set(crossref [==[$<TARGET_FILE:${target}>]==])
include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/AddOpTests.cmake]==])
")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}")
endfunction()
