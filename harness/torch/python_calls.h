// The calls into `torch_crossref._host` that the core makes. They need has_python(), and throw as
// call_python() does.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/python_interpreter.h"
#include "harness/torch/catalog.h"

namespace crossref::harness {

/// Prepares the interpreter of a process that will fork workers.
void prepare_python_server();

/// Imports a module or a file, and gives the source files that this loaded.
std::vector<std::string> import_python(const std::string& module);

/// Compares two exported models. `request` has the options of `compare`, as Python's Request has them, in
/// JSON. The result is what parse_comparison() reads.
std::string compare_exported(const std::string& request);

/// What Triton's autotuners did during with_autotune_configuration().
struct Autotuned {
  int64_t configurations = 0;  ///< The most that any of them had to choose from.
  std::string chosen;          ///< Such as "matmul's configuration (BLOCK: 64)". Empty if none had a choice.
};

/// Runs `work`, in which each autotuner takes its configuration at `index`, or its first if it has too few,
/// and times none. This alone also works without Python.
Autotuned with_autotune_configuration(const Operator& op, int64_t index, const std::function<void()>& work);

/// Writes the calls that these entries of PyTorch's op_db make to `folder`/cases.jsonl, and gives a summary
/// for the user.
std::string write_op_db_cases(const std::vector<std::string>& entries, const std::vector<std::string>& dtypes,
                              const std::vector<std::string>& ops, const std::string& folder);

}  // namespace crossref::harness
