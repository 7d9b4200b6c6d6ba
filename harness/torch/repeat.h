// Tests a kernel on more than 2^31 elements, too many for a float64 reference, by stacking copies of a small
// case.
#pragma once

#include "harness/torch/backends/torch_backend.h"
#include "opinfo/case/case.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// Which copy of the output to check. If the first is correct, and so is the one farthest from it, all are.
enum class Block : uint8_t { first, farthest };

/// A program that stacks copies of the repeated arguments, runs `program`, and gives back one block of each
/// output.
Program repeated(Program program, const Schema& schema, const Repeat& repeat, Block which);

}  // namespace crossref::harness
