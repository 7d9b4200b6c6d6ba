// The calls into `torch_crossref._host` that the core makes. They need has_python(), and throw as
// call_python() does.
#pragma once

#include <string>
#include <vector>

#include "base/python_interpreter.h"

namespace crossref::harness {

/// Prepares the interpreter of a process that will fork workers.
void prepare_python_server();

/// Imports a module or a file, and gives the source files that this loaded.
std::vector<std::string> import_python(const std::string& module);

/// Writes the calls that these entries of PyTorch's op_db make to `folder`/cases.jsonl, and gives a summary
/// for the user.
std::string write_op_db_cases(const std::vector<std::string>& entries, const std::vector<std::string>& dtypes,
                              const std::vector<std::string>& ops, const std::string& folder);

}  // namespace crossref::harness
