#include "harness/run/fork_server.h"

#include <algorithm>

#include "base/input_error.h"
#include "harness/backends/plugins.h"
#include "harness/run/unit_runner.h"
#include "harness/torch/environment.h"
#include "harness/torch/guarded_memory.h"

namespace crossref::harness {

ForkServer::ForkServer(const Job& job, const std::string& name) : backend(name), job_(job) {
  if (!job.in_process) start_child([&](Parent<Reply, WorkOrder>& parent) { serve(parent); });
}

void ForkServer::start_child(const std::function<void(Parent<Reply, WorkOrder>&)>& main) {
  child_.emplace(ChildOptions{.name = "the server of the backend " + backend}, main);
}

ForkServer::~ForkServer() {
  if (!restore_settings_) return;
  retire_guarded_allocator();
  restore_settings_();
}

void ForkServer::serve(Parent<Reply, WorkOrder>& parent) const {
  const StartedBackend started = plan_backend(job_, backend, parent.activity());
  parent.send(Packed(started.plan));
  if (!started.plan.loads_in_workers) take_order({job_, started.plan, backend, started.backend}, parent);
}

void ForkServer::take_order(const WorkerSetup& setup, Parent<Reply, WorkOrder>& parent) {
  const std::optional<WorkOrder> order = parent.receive();
  if (!order) return;
  run_on_workers(setup, *order, [&](const Event& event) { parent.queue(event); }, [&] { parent.flush(); });
}

void ForkServer::await_plan() {
  if (child_) {
    plan = std::get<Packed<Plan>>(child_->expect()).unpacked();
    if (plan.loads_in_workers)
      start_child(
          [&](Parent<Reply, WorkOrder>& parent) { take_order({job_, plan, backend, nullptr}, parent); });
    return;
  }
  restore_settings_ = saved_settings();
  Activity unwatched;
  in_process_ = plan_backend(job_, backend, unwatched);
  plan = in_process_.plan;
}

void ForkServer::run(const WorkOrder& order, const EventSink& report, const std::function<void()>& on_idle) {
  if (!child_) {
    const Assignment assignment(job_, plan, *in_process_.backend, backend);
    return run_in_this_process(assignment, order.units, [&](const Event& event) {
      report(event);
      on_idle();
    });
  }
  constexpr int patience_ms = 100;
  constexpr int most_in_a_row = 1000;
  child_->send(order);
  while (!child_->has_ended()) {
    for (int taken = 0; taken < most_in_a_row; ++taken) {
      const std::optional<Reply> reply = child_->receive(taken == 0 ? patience_ms : 0);
      if (!reply) break;
      report(std::get<Event>(*reply));
    }
    if (!child_->has_ended()) on_idle();
  }
  if (child_->death()) child_->throw_death();
}

void ForkServer::stop() const {
  if (child_) child_->kill();
}

ForkServers start_servers(const Job& job) {
  ForkServers servers;
  if (job.in_process && job.backends.size() != 1) throw InputError("--in-process: give one --backend");
  const auto start = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (std::ranges::count(servers, name, &ForkServer::backend) == 0) servers.emplace_back(job, name);
    }
  };
  start(job.backends.empty() ? default_backend_names() : job.backends);
  for (ForkServer& server : servers) {
    server.await_plan();
    if (job.backends.empty()) start(server.plan.default_backends);
  }
  return servers;
}

}  // namespace crossref::harness
