# It reaches the device through LibTorch's dispatcher and events, so it builds with any LibTorch.
add_executable(crossref-gpu-benchmarks fused.cpp)
target_compile_options(crossref-gpu-benchmarks PRIVATE -O1)
target_link_libraries(crossref-gpu-benchmarks PRIVATE crossref-fused benchmark::benchmark)
add_dependencies(crossref-gpu-compile crossref-gpu-benchmarks)
add_dependencies(crossref-gpu-benchmarks crossref-fused-gpu)

add_test(NAME gpu-benchmarks.rehearsal COMMAND crossref-gpu-benchmarks --rehearse)
set_tests_properties(gpu-benchmarks.rehearsal PROPERTIES LABELS kernels)
