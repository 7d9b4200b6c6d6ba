// The Python that this process may be. libcrossref does not link it, and finds its few functions by name.
#pragma once

#include <sys/types.h>

#include <string>

namespace crossref::inline base {

/// The binding calls this when `torch_crossref` loads it.
void adopt_python();
bool has_python();

/// "3.13.1", or "none".
std::string python_version();

/// fork(), with what Python needs around it.
pid_t fork_process();

/// "ValueError: ...", if a Python kernel has left an exception behind in this thread. It clears that.
std::string take_python_error();

}  // namespace crossref::inline base
