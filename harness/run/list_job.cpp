#include "harness/run/list_job.h"

#include <algorithm>

#include "harness/run/fork_server.h"
#include "harness/run/name_checks.h"

namespace crossref::harness {

Listing list_job(const Job& job) {
  const ForkServers servers = start_servers(job);
  check_op_names(job, servers);
  Listing listing;
  std::map<std::string, OpListing> ops;
  for (const ForkServer& server : servers) {
    listing.backends.push_back(
        {.name = server.backend, .absent = server.plan.absent, .env = server.plan.env});
    listing.left_out.insert(server.plan.left_out.begin(), server.plan.left_out.end());
    for (const PlannedOp& op : server.plan.ops) {
      ops.try_emplace(op.op,
                      OpListing{.op = op.op, .reference = op.reference, .dtypes = op.dtypes, .core = op.core})
          .first->second.backends.push_back(server.backend);
    }
  }
  for (auto& [name, op] : ops) {
    // An absent GPU cannot be asked. It would run ATen, and the source that the simulator runs.
    const bool for_gpus = name.starts_with("aten::")
                              ? !name.ends_with("_for_cpu")
                              : std::ranges::any_of(op.backends, [](const std::string& backend) {
                                  return backend.starts_with("sim");
                                });
    for (const BackendListing& backend : listing.backends) {
      if (for_gpus && !backend.absent.empty() && (backend.name == "cuda" || backend.name == "rocm"))
        op.backends.push_back(backend.name);
    }
    std::ranges::sort(op.backends);
    listing.ops.push_back(std::move(op));
  }
  return listing;
}

}  // namespace crossref::harness
