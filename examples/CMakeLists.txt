add_executable(train-mnist models/train_mnist.cpp)
target_link_libraries(train-mnist PRIVATE crossref)
target_compile_options(train-mnist PRIVATE -O0)

add_library(model-stand-ins MODULE models/stand_ins.cpp)
target_link_libraries(model-stand-ins PRIVATE crossref::torch)
target_compile_options(model-stand-ins PRIVATE -O0)
