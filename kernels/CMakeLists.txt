# The fused ops, as plug-ins: one that every backend loads, and one with the kernels for each backend that has them.
include("${PROJECT_SOURCE_DIR}/cmake/Simulator.cmake")
include("${PROJECT_SOURCE_DIR}/cmake/GpuCompile.cmake")

set(plugins "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/crossref")
file(GLOB records CONFIGURE_DEPENDS records/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS device/*.cu)

add_library(crossref-fused SHARED formulas.cpp contracts.cpp twins.cpp fusions.cpp ${records})
target_link_libraries(crossref-fused PUBLIC crossref PRIVATE Eigen3::Eigen)
set_target_properties(crossref-fused PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${plugins}")
add_dependencies(crossref-run crossref-fused)

# The bindings name no vendor, so one object serves every backend.
add_library(crossref-fused-bindings OBJECT bindings.cpp)
target_link_libraries(crossref-fused-bindings PUBLIC crossref-fused)

# All but the formulas only describe samples or forward calls, and the optimizer would double their build time.
target_compile_options(crossref-fused PRIVATE -O0)
target_compile_options(crossref-fused-bindings PRIVATE -O0)
set_source_files_properties(formulas.cpp PROPERTIES COMPILE_OPTIONS -O2)
crossref_unity(crossref-fused 30)

function(fused_backend backend)
  target_link_libraries(crossref-fused-${backend} PRIVATE crossref-fused-bindings)
  set_target_properties(crossref-fused-${backend} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${plugins}/${backend}")
  add_dependencies(crossref-run crossref-fused-${backend})
endfunction()

foreach(warp 32 64)
  crossref_add_sim_library(crossref-fused-sim${warp} WARP ${warp} SOURCES ${kernels} BINDINGS stream.cpp
                           DEFINES FUSED_MAX_BLOCKS=3)
  fused_backend(sim${warp})
endforeach()

if(CROSSREF_GPU_BACKEND)
  crossref_add_gpu_library(crossref-fused-${CROSSREF_GPU_BACKEND} SOURCES ${kernels} BINDINGS stream.cpp)
  fused_backend(${CROSSREF_GPU_BACKEND})
endif()

crossref_add_gpu_compile(crossref-gpu-compile SOURCES ${kernels}
                         BINDINGS stream.cpp "${PROJECT_SOURCE_DIR}/harness/torch/gpu/graph_capture.cpp")
add_dependencies(crossref-gpu-compile crossref-fused-bindings)
