include("${PROJECT_SOURCE_DIR}/cmake/Simulator.cmake")

# The memory checker, which both simulators share.
file(GLOB memory CONFIGURE_DEPENDS memory/*.cpp)
add_library(crossref-sim-memory OBJECT ${memory} ../base/subprocess.cpp)
crossref_unity(crossref-sim-memory 30)
target_include_directories(crossref-sim-memory PRIVATE "${PROJECT_SOURCE_DIR}")

# The virtual GPU's engine.
file(GLOB ptx CONFIGURE_DEPENDS ptx/*.cpp ptx/*/*.cpp)
add_library(crossref-ptx STATIC ${ptx} $<TARGET_OBJECTS:crossref-sim-memory>)
crossref_unity(crossref-ptx 30)
target_include_directories(crossref-ptx PUBLIC "${PROJECT_SOURCE_DIR}")
target_compile_options(crossref-ptx PRIVATE -fvisibility=hidden -fopenmp-simd -fno-trapping-math -fno-math-errno)
target_link_libraries(crossref-ptx PRIVATE -pthread ${CMAKE_DL_LIBS})

# The source simulator's runtime knows nothing of LibTorch. Every library that is built for that simulator links it.
add_library(crossref-sim SHARED source/access_hooks.cpp source/engine_state.cpp source/float_overflow.cpp
                                source/kernel_memory.cpp source/progress.cpp source/scheduler.cpp source/simulate.cpp
                                $<TARGET_OBJECTS:crossref-sim-memory>)
crossref_unity(crossref-sim 30)
target_include_directories(crossref-sim PUBLIC "${PROJECT_SOURCE_DIR}")
# A fiber has no shadow stack.
target_compile_options(crossref-sim PRIVATE -fcf-protection=none -fno-plt)
target_link_libraries(crossref-sim PRIVATE Boost::context ${CMAKE_DL_LIBS})

add_library(crossref-sim-translator OBJECT source/host_pass.cpp source/shifts.cpp source/tokens.cpp source/translate.cpp)
target_include_directories(crossref-sim-translator PUBLIC "${PROJECT_SOURCE_DIR}")
add_executable(crossref-sim-translate source/translate_main.cpp)
target_link_libraries(crossref-sim-translate PRIVATE crossref-sim-translator)

include(source/headers.cmake)

add_subdirectory(device)
