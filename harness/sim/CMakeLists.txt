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
