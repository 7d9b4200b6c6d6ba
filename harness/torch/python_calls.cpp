#include "harness/torch/python_calls.h"

#include "harness/torch/python_host.h"

namespace crossref::harness {

void prepare_python_server() { call_python("prepare_server"); }

std::vector<std::string> import_python(const std::string& module) {
  std::vector<std::string> files;
  for (const c10::IValue& file : call_python("import_file", {module})) files.push_back(file.toStringRef());
  return files;
}

std::string compare_exported(const std::string& request) {
  return call_python("compare_exported", {request}).at(0).toStringRef();
}

Autotuned with_autotune_configuration(const Operator& op, int64_t index, const std::function<void()>& work) {
  if (!op.is_python) {
    work();
    return {};
  }
  call_python("pin_autotuners", {index});
  try {
    work();
  } catch (...) {
    call_python("release_autotuners");
    throw;
  }
  const torch::jit::Stack seen = call_python("release_autotuners");
  return {.configurations = seen.at(0).toInt(), .chosen = seen.at(1).toStringRef()};
}

std::string write_op_db_cases(const std::vector<std::string>& entries, const std::vector<std::string>& dtypes,
                              const std::vector<std::string>& ops, const std::string& folder) {
  return call_python("op_db_cases", {entries, dtypes, ops, folder}).at(0).toStringRef();
}

}  // namespace crossref::harness
