# Configures only if xxhash and every one of PACKAGES are installed.
cmake_minimum_required(VERSION 3.25)
project(probe LANGUAGES CXX)
foreach(package IN LISTS PACKAGES)
  find_package(${package} CONFIG REQUIRED)
endforeach()
find_path(xxhash xxhash.h REQUIRED)
