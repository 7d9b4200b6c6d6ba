# The parts of the fused ops that include no LibTorch, and so are built once. cmake/Adapter.cmake links them into
# plug-ins.
include("${PROJECT_SOURCE_DIR}/cmake/Simulator.cmake")
include("${PROJECT_SOURCE_DIR}/cmake/GpuCompile.cmake")

file(GLOB records CONFIGURE_DEPENDS records/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS device/*.cu)

add_library(crossref-fused-records SHARED formulas.cpp fusions.cpp ${records})
target_include_directories(crossref-fused-records PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(crossref-fused-records PRIVATE crossref::fmt crossref-core Eigen3::Eigen)
# All but the formulas only describe samples, and the optimizer would double their build time.
target_compile_options(crossref-fused-records PRIVATE -O0)
set_source_files_properties(formulas.cpp PROPERTIES COMPILE_OPTIONS -O2)
crossref_unity(crossref-fused-records 30)

foreach(warp 32 64)
  crossref_add_sim_library(crossref-kernels-sim${warp} SHARED WARP ${warp} SOURCES ${kernels} DEFINES FUSED_MAX_BLOCKS=3)
  target_sources(crossref-kernels-sim${warp} PRIVATE simulated_stream.cpp)
endforeach()

# The GPU backends compile this copy on first use.
file(GLOB gpu_source CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" launch.h device/*)
file(REMOVE_RECURSE "${PROJECT_BINARY_DIR}/lib/crossref/gpu-source")
foreach(file IN LISTS gpu_source)
  configure_file("${PROJECT_SOURCE_DIR}/${file}" "${PROJECT_BINARY_DIR}/lib/crossref/gpu-source/${file}" COPYONLY)
endforeach()
# One unit takes a quarter of the time, since the vendor's headers are read once. So no two files may define one name.
list(FILTER gpu_source INCLUDE REGEX "[.]cu$")
list(TRANSFORM gpu_source REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${gpu_source})
file(WRITE "${PROJECT_BINARY_DIR}/lib/crossref/gpu-source/fused.cu" "${includes}")

crossref_add_gpu_compile(crossref-gpu-compile SOURCES ${kernels})
add_dependencies(crossref-gpu-compile crossref-fused-bindings)

# The kernels of `crossref doctor`, which are built on the user's machine.
foreach(file aten.jsonl kernels.cu kernels.jsonl kernels.py)
  configure_file(doctor/${file} "${PROJECT_BINARY_DIR}/lib/crossref/doctor/${file}" COPYONLY)
  install(FILES doctor/${file} DESTINATION lib/crossref/doctor)
endforeach()
