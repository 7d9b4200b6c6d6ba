# Finds every dependency, and has ci/setup install those that are missing.
include("${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake")

set(CROSSREF_DEPS "${PROJECT_SOURCE_DIR}/.deps" CACHE PATH "Where set-up installs what is missing")
option(CROSSREF_SETUP "Install missing dependencies while configuring" ON)

set(crossref_packages Eigen3 nlohmann_json CLI11 boost_context)
if(CROSSREF_TESTS)
  list(APPEND crossref_packages GTest rapidcheck)
endif()
if(CROSSREF_BENCHMARKS)
  list(APPEND crossref_packages benchmark)
endif()

# A separate project looks for the libraries: a search here would define targets that set-up then outdates.
function(crossref_install_missing)
  crossref_find_torch()
  if(NOT CROSSREF_TORCH_LIB)
    list(APPEND parts libtorch)
  endif()
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/probe" -B "${PROJECT_BINARY_DIR}/probe" --fresh
            "-DPACKAGES=${crossref_packages}" "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH};${CROSSREF_DEPS}/conda"
            "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" -G "${CMAKE_GENERATOR}"
    OUTPUT_QUIET ERROR_QUIET RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    list(APPEND parts libraries)
  endif()
  if(parts)
    execute_process(COMMAND bash "${PROJECT_SOURCE_DIR}/ci/setup" "${CROSSREF_DEPS}" ${parts} COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()

if(CROSSREF_SETUP AND NOT (CROSSREF_FOUND_ALL AND EXISTS "${CROSSREF_TORCH_LIB}/libtorch_cpu.so"))
  crossref_install_missing()
endif()

crossref_find_torch()
set(crossref_missing "")
list(APPEND CMAKE_PREFIX_PATH "${CROSSREF_DEPS}/conda")
foreach(package IN LISTS crossref_packages)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND crossref_missing ${package})
  endif()
endforeach()
if(NOT CROSSREF_TORCH_LIB)
  list(APPEND crossref_missing LibTorch)
endif()
if(crossref_missing)
  set(CROSSREF_FOUND_ALL OFF CACHE INTERNAL "")
  message(FATAL_ERROR "Not found: ${crossref_missing}. Add them to CMAKE_PREFIX_PATH, or pass -DCROSSREF_SETUP=ON")
endif()
set(CROSSREF_FOUND_ALL ON CACHE INTERNAL "")
crossref_define_torch()

# LibTorch's copy of fmt, by itself, for the folders that must not see LibTorch's headers.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/fmt")
file(CREATE_LINK "${CROSSREF_TORCH_INCLUDE}/fmt" "${PROJECT_BINARY_DIR}/fmt/fmt" SYMBOLIC)
add_library(crossref::fmt INTERFACE IMPORTED GLOBAL)
target_include_directories(crossref::fmt INTERFACE "${PROJECT_BINARY_DIR}/fmt")
