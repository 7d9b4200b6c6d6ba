crossref_part(command-line GLOB run_command.cpp OPTIMIZE 0)

add_executable(crossref-cli main.cpp)
add_executable(crossref::cli ALIAS crossref-cli)
target_include_directories(crossref-cli PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
target_link_libraries(crossref-cli PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(crossref-cli PROPERTIES OUTPUT_NAME crossref BUILD_RPATH "$ORIGIN/../lib;${CROSSREF_TORCH_LIB}")
add_dependencies(crossref-cli crossref)
add_dependencies(crossref-run crossref-cli)
