# Graph capture needs the vendor's headers and LibTorch's GPU library, so it is a plug-in of the GPU backend.
if(NOT CROSSREF_GPU_BACKEND)
  return()
endif()
crossref_add_gpu_library(crossref-graph-capture BINDINGS graph_capture.cpp)
string(REPLACE rocm hip vendor "${CROSSREF_GPU_BACKEND}")
target_link_libraries(crossref-graph-capture PRIVATE crossref "${CROSSREF_TORCH_LIB}/libtorch_${vendor}.so")
set_target_properties(crossref-graph-capture PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/crossref/${CROSSREF_GPU_BACKEND}")
add_dependencies(crossref-run crossref-graph-capture)
