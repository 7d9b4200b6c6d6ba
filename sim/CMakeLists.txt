include("${PROJECT_SOURCE_DIR}/cmake/Simulator.cmake")

# The runtime knows nothing of LibTorch. Every library that is built for the simulator links it.

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(crossref-sim SHARED ${runtime_sources} process.cpp)
target_include_directories(crossref-sim PUBLIC "${PROJECT_SOURCE_DIR}")
# A fiber has no shadow stack.
target_compile_options(crossref-sim PRIVATE -fcf-protection=none -fno-plt)
target_link_libraries(crossref-sim PRIVATE Boost::context ${CMAKE_DL_LIBS})

add_library(crossref-sim-translator OBJECT translate/tokens.cpp translate/translate.cpp)
target_include_directories(crossref-sim-translator PUBLIC "${PROJECT_SOURCE_DIR}")
add_executable(crossref-sim-translate translate/main.cpp)
target_link_libraries(crossref-sim-translate PRIVATE crossref-sim-translator)

include(headers.cmake)

# Building users' sources, which needs no LibTorch headers either.
foreach(pair "flags;CROSSREF_SIM_FLAGS" "device_flags;CROSSREF_SIM_DEVICE_FLAGS" "link_flags;CROSSREF_SIM_LINK_FLAGS")
  list(GET pair 0 name)
  list(GET pair 1 variable)
  list(TRANSFORM ${variable} REPLACE ".+" "R\"(\\0)\"" OUTPUT_VARIABLE quoted)
  list(JOIN quoted ", " ${name})
endforeach()

# A cached build is out of date when these files change.
function(crossref_sim_digest result)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(digest "")
  foreach(file IN LISTS files)
    file(SHA256 "${file}" own)
    string(SHA256 digest "${digest}${own}")
  endforeach()
  set(${result} "${digest}" PARENT_SCOPE)
endfunction()
crossref_sim_digest(headers_digest include/* headers.cmake)
crossref_sim_digest(translator_digest translate/*)
configure_file(load/toolchain.h.in toolchain.h @ONLY)

crossref_part(sim-load GLOB load/*.cpp)
target_include_directories(crossref-sim-load PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(crossref PRIVATE crossref-sim crossref-sim-translator)
crossref_part(sim-backend GLOB backend.cpp USES crossref::torch)
