// The reference that a spec writes out. LibTorch's TorchScript compiler reads it, so it needs no Python.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "opinfo/spec/sizes.h"

namespace crossref::harness {

/// Takes the op's arguments. Gives what the reference returns, with lists flattened, and then the new content
/// of each argument in `written`.
using Script = std::function<torch::jit::Stack(torch::jit::Stack args, const Sizes& sizes)>;

/// Throws InputError.
Script compile_script(const Spec& spec, const Schema& schema, const std::vector<std::string>& written);

/// Appends the value, or each that a tuple or a list holds.
void flatten(const c10::IValue& value, torch::jit::Stack& values);

}  // namespace crossref::harness
