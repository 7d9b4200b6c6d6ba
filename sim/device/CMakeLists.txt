# The stand-in for CUDA's driver and runtime, which `crossref simulate` preloads into every process of a command.
# It exports only CUDA's API, and brings its own C++ library, so that it cannot disturb the program's.
set(folder lib/crossref/device)
# A sanitizer's runtime must not follow it into those processes.
if(CROSSREF_SANITIZE)
  set_property(DIRECTORY PROPERTY LINK_OPTIONS "")
endif()

file(STRINGS api/absent.txt absent REGEX "^[^#]")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS api/absent.txt)
string(REGEX REPLACE "([^ ;]+)[ ;]?" "CROSSREF_ABSENT(\\1)\n" absent "${absent}")
file(CONFIGURE OUTPUT absent.inc CONTENT "@absent@" @ONLY)

file(GLOB core CONFIGURE_DEPENDS *.cpp)
file(GLOB api CONFIGURE_DEPENDS api/*.cpp)
add_library(crossref-device-api OBJECT ${api})
add_library(crossref-device MODULE ${core} $<TARGET_OBJECTS:crossref-device-api>)
target_compile_options(crossref-device-api PRIVATE -O0)
target_compile_options(crossref-device PRIVATE -O1)
foreach(target crossref-device crossref-device-api)
  crossref_unity(${target} 30)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
  target_compile_options(${target} PRIVATE -fvisibility=hidden -fvisibility-inlines-hidden)
endforeach()
target_link_libraries(crossref-device PRIVATE crossref-ptx ${CMAKE_DL_LIBS})
file(CONFIGURE OUTPUT device.map CONTENT "{ global: cu*; __cuda*; nvrtc*; crossref_*; local: *; };\n")
target_link_options(crossref-device PRIVATE -static-libstdc++ -static-libgcc LINKER:-soname,libcuda.so.1
  LINKER:-Bsymbolic LINKER:--no-undefined "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/device.map")
# Triton links against a file of this name, and a wheel can hold no symbolic link.
set_target_properties(crossref-device PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
set(libraries crossref-device)

# These are empty. They take the runtime's names, so that NVIDIA's is never loaded, and lead to the device.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(release 12 13)
  set(target crossref-cudart${release})
  file(CONFIGURE OUTPUT cudart${release}.map CONTENT "libcudart.so.${release} {};\n")
  add_library(${target} MODULE "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
  target_link_options(${target} PRIVATE LINKER:-soname,libcudart.so.${release}
    "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/cudart${release}.map"
    LINKER:--no-as-needed $<TARGET_FILE:crossref-device> LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN")
  add_dependencies(${target} crossref-device)
  list(APPEND libraries ${target})
endforeach()

set_target_properties(${libraries} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
install(TARGETS ${libraries} DESTINATION ${folder})
configure_file(ptxas "${PROJECT_BINARY_DIR}/${folder}/ptxas" COPYONLY)
install(PROGRAMS ptxas DESTINATION ${folder})

# All that `crossref simulate` needs.
add_custom_target(crossref-simulate DEPENDS ${libraries} crossref-cli)
add_dependencies(crossref-run ${libraries})
