// Runs a small case as one of more than 2^31 elements, which no float64 reference could hold.
#pragma once

#include "harness/backends/backend.h"
#include "opinfo/case/case.h"
#include "opinfo/case/schema.h"

namespace crossref::harness {

/// If the first block is right, and so is the one that differs most from it, all are.
enum class Block : uint8_t { first, farthest };

/// A program that stacks copies of the repeated arguments, runs `program`, and gives back one block of each
/// output.
Program repeated(Program program, const Schema& schema, const Repeat& repeat, Block which);

}  // namespace crossref::harness
