// Compiles a reference that is written inline in a spec. It uses TorchScript, so it needs no Python.
#pragma once

#include <ATen/core/stack.h>

#include <functional>

#include "opinfo/spec/sizes.h"

namespace crossref::harness {

/// Takes the op's arguments. Returns the reference's results, with lists flattened, followed by the new value
/// of each argument in `written`.
using Script = std::function<torch::jit::Stack(torch::jit::Stack args, const Sizes& sizes)>;

/// Throws InputError.
Script compile_script(const Spec& spec, const Schema& schema, const std::vector<std::string>& written);

/// Appends the value to `values`, or each of its items if it is a tuple or a list.
void flatten(const c10::IValue& value, torch::jit::Stack& values);

}  // namespace crossref::harness
