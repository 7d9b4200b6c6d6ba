list(JOIN CROSSREF_TORCH_INCLUDES ")\", R\"(" torch_includes)
configure_file(build_facts.h.in build_facts.h @ONLY)

crossref_part(harness GLOB *.cpp gradient/*.cpp model/*.cpp mutate/*.cpp shrink/*.cpp python/*.cpp spec/*.cpp USES crossref::torch nlohmann_json::nlohmann_json)
crossref_vectorize(screen.cpp codec.cpp)
target_include_directories(crossref-harness PRIVATE "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}/include")

add_subdirectory(gpu)
add_subdirectory(sim)
