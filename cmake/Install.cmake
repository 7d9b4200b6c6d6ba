# What `cmake --install` and a wheel hold. A wheel's prefix is the package torch_crossref itself.
include(CMakePackageConfigHelpers)

# Installs a target, which finds its own libraries and LibTorch from wherever the prefix is moved to.
function(crossref_install target folder)
  file(RELATIVE_PATH up "/${folder}" /)
  set(prefix "$ORIGIN/${up}")
  set(torch "${CROSSREF_TORCH_LIB}")
  if(SKBUILD)
    list(PREPEND torch "${prefix}../torch/lib")
  endif()
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${prefix}lib;${prefix}lib/crossref;${torch};${prefix}lib/crossref/runtime")
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()

crossref_install(crossref-cli bin)
foreach(target crossref crossref-core crossref-sim crossref-python)
  crossref_install(${target} lib)
endforeach()
crossref_install(crossref-fused lib/crossref)
foreach(backend sim32 sim64 ${CROSSREF_GPU_BACKEND})
  crossref_install(crossref-fused-${backend} lib/crossref/${backend})
endforeach()
if(TARGET crossref-graph-capture)
  crossref_install(crossref-graph-capture lib/crossref/${CROSSREF_GPU_BACKEND})
endif()
install(DIRECTORY "${CROSSREF_SIM_INCLUDE}" DESTINATION lib/crossref)
get_target_property(kind Boost::context TYPE)
if(kind STREQUAL "SHARED_LIBRARY")
  install(IMPORTED_RUNTIME_ARTIFACTS Boost::context LIBRARY DESTINATION lib/crossref/runtime)
endif()

set(package lib/crossref/python/torch_crossref)
if(SKBUILD)
  set(package .)
else()
  install(DIRECTORY "${PROJECT_BINARY_DIR}/python/torch_crossref.dist-info" DESTINATION lib/crossref/python)
endif()
install(DIRECTORY python/torch_crossref/ DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
install(FILES "${PROJECT_BINARY_DIR}/python/torch_crossref/build.json" DESTINATION ${package})
install(DIRECTORY schemas DESTINATION share/crossref)

# These stay compatible from release to release, so they are few: <crossref/...>, and what those include.
install(DIRECTORY include/crossref DESTINATION include)
foreach(header base/{arguments,array,dtype,random,shape,text} reference/{formula} opinfo/{layout,op_info}
               opinfo/case/{case,fill,strides} opinfo/samples/{pointwise,rowwise,sampler,values})
  string(REGEX MATCH "(.*)/{(.*)}" header "${header}")
  set(folder "${CMAKE_MATCH_1}")
  string(REPLACE "," ";" names "${CMAKE_MATCH_2}")
  list(TRANSFORM names REPLACE ".+" "${folder}/\\0.h")
  install(FILES ${names} DESTINATION include/crossref/detail/${folder})
endforeach()

configure_file(cmake/crossrefConfig.cmake.in package/crossrefConfig.cmake @ONLY)
write_basic_package_version_file(package/crossrefConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/package/crossrefConfig.cmake" "${PROJECT_BINARY_DIR}/package/crossrefConfigVersion.cmake"
              cmake/AddTests.cmake cmake/AddOpTests.cmake.in cmake/LibTorch.cmake
        DESTINATION lib/cmake/crossref)
