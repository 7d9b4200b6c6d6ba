// Finds compilers and other build tools, and turns their failures into errors that a user can read.
#pragma once

#include <string>

#include "base/subprocess.h"
#include "harness/backends/build_cache.h"

namespace crossref::harness {

Words operator+(Words left, const Words& right);

/// The full path of a program on PATH, or empty.
std::string find_program(const std::string& name);

/// The C++ compiler for what is built on the user's machine: $CROSSREF_CXX, or else crossref's own g++.
std::string wanted_compiler();

/// Whether a failed compilation may succeed with -DCROSSREF_WHOLE_TORCH.
bool misses_part_of_torch(const Finished& compiler);

/// Throws InputError, with the tool's errors, if it failed.
void require_success(const Finished& tool, const std::string& what);

}  // namespace crossref::harness
