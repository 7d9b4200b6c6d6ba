# A plug-in of sound and faulty kernels, built as a user would build one: it sees nothing of crossref.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
add_library(zoo SHARED zoo.cpp ${kernels})
target_include_directories(zoo PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(zoo PUBLIC crossref::torch)
target_compile_options(zoo PRIVATE -O1)
target_precompile_headers(zoo PRIVATE zoo.h)

set(python "${CROSSREF_PYTHON}")
if(NOT python)
  find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
  set(python "${Python3_EXECUTABLE}")
endif()

# The library knows its kernels, so it is asked for the list of tests each time it is built.
set(tests "${CMAKE_CURRENT_BINARY_DIR}/tests.cmake")
add_executable(zoo-list list.cpp)
target_link_libraries(zoo-list PRIVATE zoo)
add_custom_command(
  OUTPUT "${tests}"
  COMMAND zoo-list "${tests}" "${python}" -IS "${CMAKE_CURRENT_SOURCE_DIR}/judge.py"
          "--crossref=$<TARGET_FILE:crossref-cli>" "--load=$<TARGET_FILE:zoo>"
  DEPENDS zoo zoo-list
  VERBATIM)
add_custom_target(zoo-tests ALL DEPENDS "${tests}" crossref-cli)

set(loader "${CMAKE_CURRENT_BINARY_DIR}/load-tests.cmake")
file(WRITE "${loader}" "include([==[${tests}]==] OPTIONAL RESULT_VARIABLE found)
if(NOT found)
  add_test(zoo_NOT_BUILT zoo_NOT_BUILT)
  set_tests_properties(zoo_NOT_BUILT PROPERTIES LABELS zoo)
endif()
")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${loader}")
