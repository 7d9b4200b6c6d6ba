#include "harness/tools/op_db.h"

#include <algorithm>

#include "base/child.h"
#include "base/input_error.h"
#include "harness/run/worker.h"
#include "harness/torch/python_calls.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {

std::vector<Case> op_db_cases(const std::vector<std::string>& entries, const Job& job,
                              const std::filesystem::path& folder, std::ostream& log) {
  // The samples run their ops, for the values that one call hands to the next.
  Child child([&](const Channel& parent) {
    std::vector<std::string> dtypes;
    dtypes.reserve(job.dtypes.size());
    for (const DType dtype : job.dtypes) dtypes.emplace_back(name(dtype));
    prepare_python_server();
    parent.send(message::finished, write_op_db_cases(entries, dtypes, job.ops, folder));
  });
  const std::optional<Channel::Message> account = child.channel().receive();
  if (!account) throw std::runtime_error("the process that made op_db's samples " + child.wait());
  rethrow(*account);
  log << account->body;
  const std::filesystem::path file = folder / "cases.jsonl";
  std::vector<Case> cases = std::filesystem::is_empty(file) ? std::vector<Case>() : read_cases(file);
  std::erase_if(cases, [&](const Case& call) { return !selects_sample(job, call.sample); });
  if (cases.empty()) throw InputError("--op-db: the entries make no call that is selected");
  std::ranges::stable_sort(cases, {}, &Case::op);
  return cases;
}

}  // namespace crossref::harness
