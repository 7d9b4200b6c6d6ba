# Configures only if every one of PACKAGES is installed.
cmake_minimum_required(VERSION 3.25)
project(probe LANGUAGES CXX)
foreach(package IN LISTS PACKAGES)
  find_package(${package} CONFIG REQUIRED)
endforeach()
