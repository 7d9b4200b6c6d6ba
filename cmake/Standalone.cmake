# An installation has this file as share/crossref/source/CMakeLists.txt. It builds one more adapter for the installed core:
#
#   cmake -S PREFIX/share/crossref/source -B BUILD -DTorch_DIR=FOLDER_WITH_LIB_AND_INCLUDE
#   cmake --build BUILD && cmake --install BUILD --prefix PREFIX
cmake_minimum_required(VERSION 3.25)
project(crossref-adapter LANGUAGES CXX)

include(cmake/LibTorch.cmake)
crossref_try_torch_root("${Torch_DIR}")
if(NOT CROSSREF_TORCH_LIB)
  message(FATAL_ERROR "'${Torch_DIR}' must hold lib/libtorch_cpu.so and include/ATen/ATen.h")
endif()
crossref_define_torch()
include(cmake/Flags.cmake)
include(cmake/Libraries.cmake)
add_custom_target(crossref-run)

function(crossref_import target folder)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${folder}/lib${target}.so")
endfunction()

get_filename_component(lib "${PROJECT_SOURCE_DIR}/../../../lib" ABSOLUTE)
foreach(target crossref-core crossref-sim crossref-fused-records crossref-kernels-sim32 crossref-kernels-sim64)
  crossref_import(${target} "${lib}")
endforeach()

include(cmake/Adapter.cmake)
