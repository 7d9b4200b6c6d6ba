#include "harness/run/name_checks.h"

#include <algorithm>

#include "base/input_error.h"
#include "harness/torch/environment.h"

namespace crossref::harness {
namespace {

/// The error for an op name that no server knows. Null if one does.
const std::string* unknown_to_all(const ForkServers& servers, const std::string& name) {
  const std::string* message = nullptr;
  for (const ForkServer& server : servers) {
    if (!server.plan.absent.empty()) continue;
    const auto found = server.plan.unknown.find(name);
    if (found == server.plan.unknown.end()) return nullptr;
    // The last servers have loaded the user's sources, so they suggest from the most names.
    if (message == nullptr || !found->second.empty()) message = &found->second;
  }
  return message;
}

}  // namespace

void check_op_names(const Job& job, const ForkServers& servers) {
  for (const std::string& pattern : job.ops) {
    if (const std::string* message = unknown_to_all(servers, pattern)) throw InputError("--op: " + *message);
  }
  for (const std::string& path : job.specs) {
    if (const std::string* message = unknown_to_all(servers, path)) throw InputError(path + ": " + *message);
  }
  for (const Case& call : job.examples) {
    if (const std::string* message = unknown_to_all(servers, call.origin))
      throw InputError(call.origin + ": " + *message);
  }
  // A rerun of earlier failures may hold cases of several libraries. Cases of those that are not loaded are
  // skipped.
  const auto is_known = [&](const Case& call) { return unknown_to_all(servers, call.op) == nullptr; };
  if (!job.only.empty() && std::ranges::any_of(job.cases, is_known)) return;
  for (const Case& call : job.cases) {
    if (const std::string* message = unknown_to_all(servers, call.op)) {
      throw InputError(
          text("{}: op: {}{}", call.origin, *message,
               call.op.starts_with("aten::") ? "" : " (is its library given with --load or --import?)"));
    }
  }
}

void check_entries(const Job& job, const ForkServers& servers, const Env& env) {
  std::vector<std::string> fields = device_fields();
  for (const auto& field : env) fields.push_back(field.first);
  for (const ForkServer& server : servers) {
    for (const auto& field : server.plan.env) fields.push_back(field.first);
  }
  const std::vector<std::string>& backends = servers.front().plan.backends;
  for (const Entry& entry : job.entries) {
    if (std::ranges::count(backends, entry.backend) == 0) {
      throw InputError(text("{}: {}", entry.place, unknown_name("backend", entry.backend, backends)));
    }
    // Only a backend that runs can say which fields and ops it adds.
    const auto server = std::ranges::find(servers, entry.backend, &ForkServer::backend);
    const bool runs = server != servers.end() && server->plan.absent.empty();
    for (const auto& [key, limits] : {std::pair{"env", &entry.env}, {"confirmed", &entry.confirmed}}) {
      for (const auto& limit : *limits) {
        const bool is_seed = limits == &entry.confirmed && limit.first == "seed";
        if (runs && !is_seed && std::ranges::count(fields, limit.first) == 0)
          throw InputError(text("{}.{}: {}", entry.place, key, unknown_name("field", limit.first, fields)));
      }
    }
    const std::string* message = unknown_to_all(servers, entry.op);
    if (message != nullptr && !message->empty() && (runs || entry.op.starts_with("aten::")) &&
        (!entry.env.contains("torch") || entry.applies(env))) {
      throw InputError(text("{}.op: {}", entry.place, *message));
    }
  }
}

}  // namespace crossref::harness
