// torch/extension.h without Python.
#pragma once

#include <Python.h>
#include <torch/all.h>

namespace torch {

template <class Function>
Function wrap_pybind_function(Function function) {
  return function;
}

}  // namespace torch
