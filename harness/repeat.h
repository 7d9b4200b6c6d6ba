// Runs a small case as one of more than 2^31 elements, which no float64 reference could hold.
#pragma once

#include "harness/backend.h"
#include "opinfo/case.h"
#include "opinfo/schema.h"

namespace crossref {

/// A program that stacks copies of the repeated arguments, runs `program`, and gives back one block of each
/// output: the one that differs most from the first, or the first if none does.
Program repeated(Program program, const Schema& schema, const Repeat& repeat);

}  // namespace crossref
