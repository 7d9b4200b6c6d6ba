crossref_part(command-line GLOB run_command.cpp OPTIMIZE 0)

# The program chooses the adapter before it loads the core, so it has its own copy of the code that chooses.
# `simulate` needs no core at all.
set(choosing adapters.cpp build_cache.cpp build_tools.cpp fetched_nvcc.cpp torch_release.cpp virtual_gpu.cpp)
list(TRANSFORM choosing PREPEND "${PROJECT_SOURCE_DIR}/harness/backends/")
add_executable(crossref-cli main.cpp simulate.cpp ${choosing} $<TARGET_OBJECTS:crossref-base>)
add_executable(crossref::cli ALIAS crossref-cli)
crossref_unity(crossref-cli 30)
target_include_directories(crossref-cli PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
target_compile_options(crossref-cli PRIVATE -O0)
target_link_libraries(crossref-cli PRIVATE crossref::fmt ${CMAKE_DL_LIBS})
set_target_properties(crossref-cli PROPERTIES OUTPUT_NAME crossref)
# conda's LibTorch needs the newer libstdc++ that lies beside it, so the program must not load the system's first.
if(CROSSREF_PORTABLE)
  target_link_options(crossref-cli PRIVATE -static-libstdc++ -static-libgcc)
else()
  set_target_properties(crossref-cli PROPERTIES BUILD_RPATH "${CROSSREF_TORCH_LIB}" INSTALL_RPATH "${CROSSREF_TORCH_LIB}")
endif()
add_dependencies(crossref-cli crossref)
add_dependencies(crossref-run crossref-cli)

# The LibTorch that the program loads, and its Python. A wheel is told them by the Python that it is installed in.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/lib/crossref/libtorch.txt" CONTENT "@CROSSREF_TORCH_LIB@\n@CROSSREF_PYTHON@\n" @ONLY)
