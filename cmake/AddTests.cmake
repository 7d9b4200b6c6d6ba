# crossref_add_tests([LOAD TARGET|FILE...] [IMPORT FILE...] [OPS GLOB...] [LIKE OP] [SPECS FILE...]
#                    [BACKENDS NAME...] [DTYPES NAME...] [EXPECT FILE...] [REFUSES REGEX...] [PYTHON]
#                    [PREFIX TEXT] [LABELS LABEL...] [ARGS FLAG...])
#
# Adds a CTest test OP/BACKEND for each op and each backend that it goes with. The keywords are the flags of
# `crossref run`, and files are relative to the calling folder. Without OPS, the ops are those that LOAD and IMPORT
# add, or those of SPECS, or with none of these the registry's. PYTHON adds PyTorch's Python meta kernels.
#
# A test's labels are "op", the backend, the op's namespace and LABELS. One whose GPU is absent is skipped. CTest asks
# the program each time it starts, so a new op needs no change here.
function(crossref_add_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "PYTHON" "LIKE;PREFIX" "LOAD;IMPORT;OPS;SPECS;BACKENDS;DTYPES;EXPECT;REFUSES;LABELS;ARGS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "crossref_add_tests: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  # Each flag is written as a bracket argument, so that no character in a user's value needs escaping.
  set(loading "")
  set(selection "")
  set(running "")
  foreach(row "loading;--load;LOAD" "loading;--import;IMPORT" "loading;--spec;SPECS" "loading;--like;LIKE"
              "loading;--dtype;DTYPES" "selection;--op;OPS" "selection;--backend;BACKENDS" "running;--expect;EXPECT"
              "running;--refuses;REFUSES")
    list(POP_FRONT row flags flag keyword)
    foreach(value IN LISTS arg_${keyword})
      if(keyword STREQUAL "LOAD" AND TARGET "${value}")
        set(value "$<TARGET_FILE:${value}>")
      elseif(keyword MATCHES "LOAD|SPECS|EXPECT" OR (keyword STREQUAL "IMPORT" AND value MATCHES "\\.py$"))
        cmake_path(ABSOLUTE_PATH value)
      endif()
      string(APPEND ${flags} " [==[${flag}=${value}]==]")
    endforeach()
  endforeach()
  foreach(value IN LISTS arg_ARGS)
    string(APPEND running " [==[${value}]==]")
  endforeach()
  if((arg_LOAD OR arg_IMPORT) AND NOT arg_OPS)
    string(APPEND selection " --loaded")
  endif()

  set(crossref "$<TARGET_FILE:crossref::cli>")
  file(READ "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/AddOpTests.cmake.in" script)
  string(CONFIGURE "${script}" script @ONLY)
  string(SHA1 name "${script}")
  set(file "${CMAKE_CURRENT_BINARY_DIR}/crossref-${name}.cmake")
  file(GENERATE OUTPUT "${file}" CONTENT "${script}")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${file}")
endfunction()
