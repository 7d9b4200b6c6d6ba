// Each backend has a fork server: a child that loads the plug-ins once, plans the job, and forks its workers
// from that state. If the user's code starts a driver as it loads, no such fork could use the device. The
// server then only plans, and a second one, which has not loaded that code, forks workers that each load it.
#pragma once

#include <list>
#include <variant>

#include "harness/run/backend_setup.h"
#include "harness/run/child.h"
#include "harness/run/worker_pool.h"

namespace crossref::harness {

/// With Job::in_process nothing is forked, and this object does the server's work itself.
class ForkServer {
 public:
  ForkServer(const Job& job, const std::string& name);
  ~ForkServer();

  /// Waits for the server to load its code, and sets `plan`.
  void await_plan();

  /// `on_idle` is called whenever no event is waiting, and at least ten times a second. It may throw to stop.
  void run(const WorkOrder& order, const EventSink& report, const std::function<void()>& on_idle);

  void stop() const;

  std::string backend;
  Plan plan;

 private:
  /// A server sends its plan, and then the events of the order that it gets.
  using Reply = std::variant<Packed<Plan>, Event>;

  void start_child(const std::function<void(Parent<Reply, WorkOrder>&)>& main);
  void serve(Parent<Reply, WorkOrder>& parent) const;
  static void take_order(const WorkerSetup& setup, Parent<Reply, WorkOrder>& parent);

  const Job& job_;
  std::optional<Child<Reply, WorkOrder>> child_;
  StartedBackend in_process_;
  std::function<void()> restore_settings_;
};

using ForkServers = std::list<ForkServer>;

/// Starts a server for each of the job's backends, all at once, and waits for their plans.
ForkServers start_servers(const Job& job);

}  // namespace crossref::harness
