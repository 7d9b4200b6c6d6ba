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

set(crossref_prefixes "${CROSSREF_DEPS}/conda" "${CROSSREF_DEPS}/debian/usr")

# The user's LibTorch comes before one that set-up installed.
function(crossref_find_any_torch)
  crossref_find_torch()
  crossref_try_torch_python("${CROSSREF_DEPS}/conda/bin/python")
  crossref_try_torch_python("${CROSSREF_DEPS}/venv/bin/python")
  if(SKBUILD)
    crossref_try_torch_root("${CROSSREF_DEPS}/torch/newest")
  endif()
endfunction()

function(crossref_run_setup)
  execute_process(COMMAND bash "${PROJECT_SOURCE_DIR}/ci/setup" ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(crossref_install_missing)
  set(parts "")
  crossref_find_any_torch()
  if(NOT CROSSREF_TORCH_LIB AND SKBUILD)
    # pip will install the newest PyTorch after this build, which needs only its headers and the libraries to link to.
    crossref_run_setup("${CROSSREF_DEPS}/torch/newest" unpack "${Python_EXECUTABLE}" torch)
  elseif(NOT CROSSREF_TORCH_LIB)
    list(APPEND parts libtorch)
  endif()
  # A separate project looks for the libraries: a search here would define targets that set-up then outdates.
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/probe" -B "${PROJECT_BINARY_DIR}/probe" --fresh
            "-DPACKAGES=${crossref_packages}" "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH};${crossref_prefixes}"
            "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" -G "${CMAKE_GENERATOR}"
    OUTPUT_QUIET ERROR_QUIET RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    list(APPEND parts libraries)
  endif()
  if(parts)
    crossref_run_setup("${CROSSREF_DEPS}" ${parts})
  endif()
endfunction()

if(CROSSREF_SETUP AND NOT (CROSSREF_FOUND_ALL AND CROSSREF_XXHASH_INCLUDE AND EXISTS "${CROSSREF_TORCH_LIB}/libtorch_cpu.so"))
  crossref_install_missing()
endif()

crossref_find_any_torch()
set(crossref_missing "")
list(APPEND CMAKE_PREFIX_PATH ${crossref_prefixes})
foreach(package IN LISTS crossref_packages)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND crossref_missing ${package})
  endif()
endforeach()
find_path(CROSSREF_XXHASH_INCLUDE xxhash.h)
if(NOT CROSSREF_XXHASH_INCLUDE)
  list(APPEND crossref_missing xxhash)
endif()
if(NOT CROSSREF_TORCH_LIB)
  list(APPEND crossref_missing LibTorch)
endif()
if(crossref_missing)
  set(CROSSREF_FOUND_ALL OFF CACHE INTERNAL "")
  message(FATAL_ERROR "Not found: ${crossref_missing}. Add them to CMAKE_PREFIX_PATH, or pass -DCROSSREF_SETUP=ON")
endif()
set(CROSSREF_FOUND_ALL ON CACHE INTERNAL "")
crossref_define_torch()

# Only the header is used: base/hash.cpp compiles the library inline.
add_library(crossref::xxhash INTERFACE IMPORTED GLOBAL)
target_include_directories(crossref::xxhash INTERFACE "${CROSSREF_XXHASH_INCLUDE}")

# The core's fmt. Distributions' versions are often too old, so by default it is LibTorch's copy, through a link that
# leaves LibTorch's own headers out of sight.
if(NOT CROSSREF_FMT_INCLUDE)
  set(CROSSREF_FMT_INCLUDE "${CROSSREF_TORCH_INCLUDE}")
endif()
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/fmt")
file(CREATE_LINK "${CROSSREF_FMT_INCLUDE}/fmt" "${PROJECT_BINARY_DIR}/fmt/fmt" SYMBOLIC)
add_library(crossref::fmt INTERFACE IMPORTED GLOBAL)
target_include_directories(crossref::fmt INTERFACE "${PROJECT_BINARY_DIR}/fmt")
# Each adapter uses the fmt of its own LibTorch. In a namespace of its own, the core's shares no symbol with that one.
target_compile_definitions(crossref::fmt INTERFACE "FMT_BEGIN_NAMESPACE=namespace fmt{inline namespace crossref_core{"
                                                   "FMT_END_NAMESPACE=}}")
