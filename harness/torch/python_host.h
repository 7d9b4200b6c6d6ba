// Calls into `torch_crossref._host`. They go through an op that it registers, so that LibTorch's dispatcher
// converts the values, and libcrossref needs no header of Python's.
#pragma once

#include <ATen/core/stack.h>

#include <string>

#include "base/python_interpreter.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// Needs has_python(). Throws InputError, Declined or std::runtime_error, as the function raises.
torch::jit::Stack call_python(const std::string& function, const torch::jit::Stack& args = {});

c10::IValue python_list(const torch::jit::Stack& items);

/// A call's arguments as a list in which dtypes, layouts and memory formats go by name.
c10::IValue python_arguments(const Schema& schema, torch::jit::Stack args);

}  // namespace crossref::harness
