# The adapter: everything that includes LibTorch's headers, and is therefore compiled for each release of it. The checkout,
# the wheel and the build on a user's machine (Standalone.cmake) all use this file. That machine has only a compiler
# and LibTorch, so these sources must not include Eigen, nlohmann_json, CLI11, Boost or xxhash.

add_library(crossref SHARED)
add_library(crossref::crossref ALIAS crossref)
target_include_directories(crossref PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(crossref PUBLIC crossref-core crossref::torch ${CMAKE_DL_LIBS} PRIVATE crossref-sim)
# A program that calls only the core still needs the adapter.
target_link_options(crossref INTERFACE LINKER:--no-as-needed)
crossref_prefer_own_functions(crossref)

crossref_part(format ADAPTER GLOB base/format.cpp)
crossref_part(torch ADAPTER GLOB harness/torch/*.cpp UNITY 30)
crossref_part(torch-backends-and-models ADAPTER GLOB harness/torch/backends/*.cpp models/torch/*.cpp UNITY 30 OPTIMIZE 1)
crossref_part(torch-spec ADAPTER GLOB harness/torch/spec/*.cpp harness/torch/autograd/*.cpp UNITY 30)
crossref_vectorize(harness/torch/codec.cpp)
crossref_place_with_adapter(crossref)

file(GLOB binding CONFIGURE_DEPENDS python/*.cpp)
add_library(crossref-python MODULE ${binding})
target_link_libraries(crossref-python PRIVATE crossref)
crossref_place_with_adapter(crossref-python)

# The fused ops' schemas and CPU kernels, which every backend loads.
add_library(crossref-fused SHARED kernels/contracts.cpp kernels/twins.cpp)
target_link_libraries(crossref-fused PUBLIC crossref crossref-fused-records)
crossref_place_with_adapter(crossref-fused plugins)

# Their CUDA kernels, for each of the simulator's backends. The bindings name no vendor, so one object serves both.
add_library(crossref-fused-bindings OBJECT kernels/bindings.cpp)
target_link_libraries(crossref-fused-bindings PUBLIC crossref-fused)
foreach(backend sim32 sim64)
  add_library(crossref-fused-${backend} MODULE)
  target_link_libraries(crossref-fused-${backend} PRIVATE crossref-fused-bindings crossref-kernels-${backend})
  crossref_place_with_adapter(crossref-fused-${backend} plugins ${backend})
endforeach()

# ATen's ops on the virtual GPU. The device loads it into any program, so it links nothing else of crossref's.
file(GLOB virtual_aten CONFIGURE_DEPENDS harness/torch/virtual/*.cpp)
add_library(crossref-virtual-aten MODULE ${virtual_aten})
target_include_directories(crossref-virtual-aten PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(crossref-virtual-aten PRIVATE crossref::torch ${CMAKE_DL_LIBS})
target_compile_definitions(crossref-virtual-aten PRIVATE AT_PER_OPERATOR_HEADERS)
target_compile_options(crossref-virtual-aten PRIVATE -fvisibility-inlines-hidden)
crossref_place_with_adapter(crossref-virtual-aten)

# For the GPU backends, the vendor's compiler builds the kernels on first use, and they then load this library.
add_library(crossref-fused-gpu MODULE kernels/stream.cpp)
target_link_libraries(crossref-fused-gpu PRIVATE crossref-fused-bindings)
crossref_place_with_adapter(crossref-fused-gpu plugins gpu)

# These only forward calls, and the optimizer would double their build time.
foreach(target crossref-python crossref-fused crossref-fused-bindings crossref-virtual-aten)
  target_compile_options(${target} PRIVATE -O0)
  crossref_unity(${target} 30)
endforeach()

# A function that a release of LibTorch lacks is then an error of the build, and not of some later run.
foreach(target crossref crossref-python crossref-fused crossref-fused-sim32 crossref-fused-sim64 crossref-virtual-aten)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
endforeach()

# The releases that this adapter serves, one on each line. ci/wheel adds the patch releases that have the same headers.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/${CROSSREF_ADAPTER_FOLDER}/releases" CONTENT "${CROSSREF_TORCH_RELEASE}\n")
install(FILES "${PROJECT_BINARY_DIR}/${CROSSREF_ADAPTER_FOLDER}/releases" DESTINATION "${CROSSREF_ADAPTER_FOLDER}")

# Install.cmake ships these files.
set(CROSSREF_ADAPTER_SOURCES "")
get_directory_property(targets BUILDSYSTEM_TARGETS)
foreach(target IN LISTS targets)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    list(APPEND CROSSREF_ADAPTER_SOURCES "${source}")
  endforeach()
endforeach()
