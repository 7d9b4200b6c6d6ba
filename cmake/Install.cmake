# What `cmake --install` and a wheel hold. A wheel's prefix is the package torch_crossref itself.
include(CMakePackageConfigHelpers)

# The adapter has its rules in Adapter.cmake.
install(TARGETS crossref-cli DESTINATION bin)
foreach(target crossref-core crossref-fused-records crossref-kernels-sim32 crossref-kernels-sim64)
  crossref_install(${target} lib)
endforeach()
crossref_install(crossref-sim lib lib/crossref/runtime)
install(DIRECTORY "${CROSSREF_SIM_INCLUDE}" "${PROJECT_BINARY_DIR}/lib/crossref/gpu-source" DESTINATION lib/crossref)
get_target_property(kind Boost::context TYPE)
if(kind STREQUAL "SHARED_LIBRARY")
  install(IMPORTED_RUNTIME_ARTIFACTS Boost::context LIBRARY DESTINATION lib/crossref/runtime)
endif()

if(SKBUILD)
  set(package .)
  set(default_torch [[PYTHONS "${crossref_prefix}/../../../../bin/python3"]])
else()
  set(package lib/crossref/python/torch_crossref)
  set(default_torch "PYTHONS [==[${CROSSREF_PYTHON}]==] ROOTS [==[${CROSSREF_TORCH_LIB}/..]==]")
  install(DIRECTORY "${PROJECT_BINARY_DIR}/python/torch_crossref.dist-info" DESTINATION lib/crossref/python)
  install(FILES "${PROJECT_BINARY_DIR}/lib/crossref/libtorch.txt" DESTINATION lib/crossref)
endif()
install(DIRECTORY python/torch_crossref/ DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY schemas DESTINATION share/crossref)

# A CMake project from which the adapter for another LibTorch is compiled when it is needed.
set(source share/crossref/source)
install(FILES cmake/Standalone.cmake DESTINATION ${source} RENAME CMakeLists.txt)
install(FILES cmake/Adapter.cmake cmake/Flags.cmake cmake/LibTorch.cmake cmake/Libraries.cmake
              cmake/Sanitizers.cmake DESTINATION ${source}/cmake)
install(DIRECTORY ${crossref_folders} include DESTINATION ${source} FILES_MATCHING PATTERN *.h
        REGEX "/(sim/source/include|python/torch_crossref)$" EXCLUDE)
foreach(file IN LISTS CROSSREF_ADAPTER_SOURCES)
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE folder)
  cmake_path(GET folder PARENT_PATH folder)
  install(FILES "${file}" DESTINATION ${source}/${folder})
endforeach()

# The public headers are <crossref/...> and what those include. They are few, because they must stay compatible.
install(DIRECTORY include/crossref DESTINATION include)
foreach(header base/{arguments,array,dtype,random,shape,text} reference/{formula} opinfo/{allowance,layout,op_info}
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
