#include "harness/python/op_db.h"

#include <algorithm>

#include "harness/child.h"
#include "harness/python/host.h"
#include "harness/worker.h"
#include "opinfo/case_file.h"
#include "opinfo/input_error.h"

namespace crossref {

std::vector<Case> op_db_cases(const std::vector<std::string>& entries, const Job& job,
                              const std::filesystem::path& folder, std::ostream& log) {
  // The samples run their ops, for the values that one call hands to the next.
  Child child([&](const Channel& parent) {
    std::vector<std::string> dtypes;
    for (const DType dtype : job.dtypes) dtypes.emplace_back(name(dtype));
    call_python("prepare_server");
    const torch::jit::Stack found = call_python("op_db_cases", {entries, dtypes, job.ops, folder.string()});
    parent.send(message::result, found.at(0).toStringRef());
    parent.send(message::finished, found.at(1).toStringRef());
  });
  std::vector<Case> cases;
  while (const std::optional<Channel::Message> received = child.channel().receive()) {
    rethrow(*received);
    if (received->kind == message::result) {
      if (!received->body.empty())
        cases = parse_cases(received->body, std::filesystem::absolute(folder / "op_db"));
      continue;
    }
    log << received->body;
    std::erase_if(cases, [&](const Case& call) { return !selects_sample(job, call.sample); });
    if (cases.empty()) throw InputError("--op-db: the entries make no call that is selected");
    std::ranges::stable_sort(cases, {}, &Case::op);
    return cases;
  }
  throw std::runtime_error("the process that made op_db's samples " + child.wait());
}

}  // namespace crossref
