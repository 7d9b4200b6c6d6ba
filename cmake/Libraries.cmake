# The functions with which each folder adds its sources to the core, and Adapter.cmake adds its sources to the adapter.

# Where the adapter and its plug-ins go, relative to the build folder or the installation's prefix.
set(CROSSREF_ADAPTER_FOLDER "lib/crossref/torch-${CROSSREF_TORCH_RELEASE}")

# The library calls its own copy of a template's instance, and not that of a plug-in, which may be unoptimized.
function(crossref_prefer_own_functions target)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
endfunction()

# Compiles the sources of a target `count` at a time, so that the templates which they share are instantiated and
# optimized once. Two sources of a target must therefore not define the same name, even in an anonymous namespace.
function(crossref_unity target count)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${CROSSREF_UNITY} UNITY_BUILD_BATCH_SIZE ${count})
endfunction()

# crossref_part(NAME [ADAPTER] GLOB PATTERN... [USES LIBRARY...] [UNITY COUNT] [OPTIMIZE LEVEL])
#
# Compiles the matching files into the core. They see only the headers of the given libraries. ADAPTER compiles them
# into the adapter instead, and may be used only in Adapter.cmake.
# OPTIMIZE lowers the level to 0 or 1, for code that no run spends its time in.
function(crossref_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "ADAPTER" "UNITY;OPTIMIZE" "GLOB;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${part_GLOB})
  set(target crossref-${name})
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
  target_compile_options(${target} PRIVATE -fvisibility-inlines-hidden)
  if(part_ADAPTER)
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/include")
    target_link_libraries(${target} PRIVATE crossref::torch)
    set(library crossref)
  else()
    # fmt goes first, because the folder of another library's headers may hold another fmt.
    target_link_libraries(${target} PRIVATE crossref::fmt ${part_USES})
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

# crossref_install(TARGET FOLDER [LIBRARY_FOLDER...])
#
# Installs a target, which finds the libraries in lib and in the other given folders wherever the prefix is moved to.
# It has no path to LibTorch, because whoever loads it has loaded LibTorch already.
function(crossref_install target folder)
  foreach(libraries lib ${ARGN})
    file(RELATIVE_PATH path "/${folder}" "/${libraries}")
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${path}")
  endforeach()
  install(TARGETS ${target} DESTINATION "${folder}")
endfunction()

# crossref_place_with_adapter(TARGET [SUBFOLDER...]): builds and installs a library in the adapter's folder.
function(crossref_place_with_adapter target)
  string(JOIN / folder "${CROSSREF_ADAPTER_FOLDER}" ${ARGN})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  crossref_install(${target} "${folder}" "${CROSSREF_ADAPTER_FOLDER}" "${CROSSREF_ADAPTER_FOLDER}/plugins")
  add_dependencies(crossref-run ${target})
endfunction()
