#include "harness/tools/op_db.h"

#include <algorithm>

#include "base/input_error.h"
#include "harness/run/child.h"
#include "harness/torch/python_calls.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {

std::vector<Case> op_db_cases(const std::vector<std::string>& entries, const Job& job,
                              const std::filesystem::path& folder, std::ostream& log) {
  // It takes a child, because the samples run their ops to get the values that one call hands to the next.
  log << run_in_child("the process that made op_db's samples", [&](Activity&) {
    std::vector<std::string> dtypes;
    dtypes.reserve(job.dtypes.size());
    for (const DType dtype : job.dtypes) dtypes.emplace_back(name(dtype));
    prepare_python_server();
    return write_op_db_cases(entries, dtypes, job.ops, folder);
  });
  const std::filesystem::path file = folder / "cases.jsonl";
  std::vector<Case> cases = std::filesystem::is_empty(file) ? std::vector<Case>() : read_cases(file);
  std::erase_if(cases, [&](const Case& call) { return !selects_sample(job, call.sample); });
  if (cases.empty()) throw InputError("--op-db: the entries make no call that is selected");
  std::ranges::stable_sort(cases, {}, &Case::op);
  return cases;
}

}  // namespace crossref::harness
