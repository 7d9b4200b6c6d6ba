// Access to the Python interpreter, when crossref runs inside one. libcrossref does not link against Python,
// so it looks up the few functions that it needs with dlsym().
#pragma once

#include <sys/types.h>

#include <string>

namespace crossref::inline base {

/// Records that this process runs Python. The binding calls it when `torch_crossref` loads the library.
void adopt_python();
bool has_python();

/// "3.13.1", or "none".
std::string python_version();

/// sys.executable. Needs has_python().
std::string python_executable();

/// Calls fork(), along with Python's fork hooks if this process runs Python.
pid_t fork_process();

/// Clears the Python exception that a kernel left pending in this thread, and returns it as "ValueError:
/// ...". Returns an empty string if there is none.
std::string take_python_error();

}  // namespace crossref::inline base
