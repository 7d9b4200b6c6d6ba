// Turns code addresses into source lines, with binutils' addr2line.
#pragma once

#include <string>

#include "sim/memory/fault.h"

namespace crossref::sim {

/// The address that a call into the runtime returns to.
using CallSite = const void*;

/// The innermost line that is the user's: inlined intrinsics and library helpers are passed over.
SourceLine source_line(CallSite site);

/// Whether a line is in a header of the simulator, the standard library, PyTorch or CUDA.
bool is_library_code(const SourceLine& line);

/// Whether two calls are one in the source, which the compiler may have copied.
bool same_source(CallSite a, CallSite b);

/// "softmax.cu:12"
std::string describe(const SourceLine& line);

}  // namespace crossref::sim
