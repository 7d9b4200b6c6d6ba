// The parent's side of the fork servers, one for each backend.
#pragma once

#include <list>

#include "harness/run/fork_server.h"

namespace crossref::harness {

/// With Job::in_process, it stands in for one in this process.
class Server {
 public:
  Server(const Job& job, const std::string& name);
  ~Server();

  void await_plan();

  /// `at_rest` is called when all that has arrived is taken, and ten times a second. It may throw to stop.
  void run(double fuzz_seconds, std::vector<std::size_t> units, const Send& take,
           const std::function<void()>& at_rest);

  void dismiss() const;

  std::string backend;
  Plan plan;

 private:
  std::runtime_error lost();

  const Job& job_;
  std::optional<Child> process_;
  StartedBackend here_;
  std::function<void()> restore_;
};

using Servers = std::list<Server>;

/// Starts a server for each backend, all at once, and waits for their plans.
Servers start_servers(const Job& job);

/// These throw InputError for a name that no server knows.
void check_op_names(const Job& job, const Servers& servers);
void check_entries(const Job& job, const Servers& servers, const Env& env);

}  // namespace crossref::harness
