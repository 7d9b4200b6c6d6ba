# The two libraries, and the functions with which each folder adds its sources to them.
#
# libcrossref-core includes no header of LibTorch's. The functions that it declares in harness/torch and
# models/torch are left undefined in it. libcrossref, the adapter, defines them for one release of LibTorch.
add_library(crossref-core SHARED)
target_link_libraries(crossref-core PRIVATE ${CMAKE_DL_LIBS})

add_library(crossref SHARED)
add_library(crossref::crossref ALIAS crossref)
target_include_directories(crossref PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(crossref PUBLIC crossref-core crossref::torch ${CMAKE_DL_LIBS})
# A program that calls only the core still needs the adapter.
target_link_options(crossref INTERFACE LINKER:--no-as-needed)

# Each library calls its own copy of a template's instance, and not that of a plug-in, which may be unoptimized.
foreach(library crossref crossref-core)
  target_link_options(${library} PRIVATE LINKER:-Bsymbolic-functions)
endforeach()

# Compiles the sources of a target `count` at a time, so that the templates which they share are instantiated and
# optimized once. Two sources of a target must therefore not define the same name, even in an anonymous namespace.
function(crossref_unity target count)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${CROSSREF_UNITY} UNITY_BUILD_BATCH_SIZE ${count})
endfunction()

# crossref_part(NAME [ADAPTER] GLOB PATTERN... [USES LIBRARY...] [UNITY COUNT] [OPTIMIZE LEVEL])
#
# Compiles the matching files into the core, or into the adapter. They see only the headers of the given libraries.
# OPTIMIZE lowers the level to 0 or 1, for code that no run spends its time in.
function(crossref_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "ADAPTER" "UNITY;OPTIMIZE" "GLOB;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${part_GLOB})
  set(target crossref-${name})
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
  target_compile_options(${target} PRIVATE -fvisibility-inlines-hidden)
  target_link_libraries(${target} PRIVATE ${part_USES})
  if(part_ADAPTER)
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/include")
    target_link_libraries(${target} PRIVATE crossref::torch)
    set(library crossref)
  else()
    target_link_libraries(${target} PRIVATE crossref::fmt)
    set(library crossref-core)
  endif()
  if(DEFINED part_OPTIMIZE)
    target_compile_options(${target} PRIVATE -O${part_OPTIMIZE})
    # The linker keeps the first copy of a template's instance, so these objects go after the optimized ones.
    target_link_libraries(${library} PRIVATE ${target})
  else()
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${target}>)
  endif()
  if(part_UNITY)
    crossref_unity(${target} ${part_UNITY})
  endif()
  crossref_sanitize(${target})
endfunction()

# For files whose loops should be vectorized. None of these flags changes a result.
function(crossref_vectorize)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-trapping-math;-fno-math-errno")
endfunction()
