add_executable(train-mnist models/train_mnist.cpp)
target_link_libraries(train-mnist PRIVATE crossref)
crossref_build_quickly(train-mnist)

add_library(model-stand-ins MODULE models/stand_ins.cpp)
target_link_libraries(model-stand-ins PRIVATE crossref::torch)
crossref_build_quickly(model-stand-ins)

add_library(example-kernels MODULE specs/kernels.cpp)
add_library(toy-device MODULE device/toy_device.cpp)
foreach(target example-kernels toy-device)
  target_link_libraries(${target} PRIVATE crossref::torch)
  crossref_build_quickly(${target})
endforeach()

# Only for the linters' sake: tests/install builds these as a project of their own.
add_library(example-project OBJECT EXCLUDE_FROM_ALL project/ops.cpp project/records.cpp project/ops_test.cpp)
target_link_libraries(example-project PRIVATE crossref GTest::gmock)
