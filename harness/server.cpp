#include "harness/server.h"

#include <algorithm>
#include <iterator>

#include "harness/backend.h"
#include "harness/environment.h"
#include "harness/guarded_memory.h"
#include "harness/plugins.h"
#include "harness/worker.h"

namespace crossref {
namespace {

Plan probe(const Backend& backend) {
  const auto here = [&] {
    Probe found = backend.probe();
    return Plan{.absent = std::move(found.absent), .env = std::move(found.env)};
  };
  if (!backend.probe_touches_device()) return here();
  Child prober([&](Channel& server) { server.send(message::plan, write_plan(here())); });
  const std::optional<Channel::Message> answer = prober.channel().receive();
  if (answer && answer->kind == message::plan) return parse_plan(answer->body);
  return {.absent =
              "looking for the device failed: " + (answer ? answer->body : "the process " + prober.wait())};
}

/// Runs `load`, and adds the ops that it registers to `loaded`.
void record_new_ops(const std::function<void()>& load, std::vector<std::string>& loaded) {
  const std::vector<std::string> before = operator_names();
  load();
  std::ranges::set_difference(operator_names(), before, std::back_inserter(loaded));
}

}  // namespace

StartedBackend start_backend(const Job& job, const std::string& backend_name, const Channel& parent) {
  // One thread, until the workers are forked: with GNU OpenMP, a fork after a parallel op hangs.
  apply_settings({});
  install_guarded_allocator();
  load_folder(shipped_folder());
  StartedBackend started;
  for (const std::string& library : job.libraries) {
    parent.send(message::loading, library);
    record_new_ops([&] { load_library(library); }, started.loaded);
  }
  started.backend = make_backend(backend_name);
  started.plan = probe(*started.backend);
  started.plan.backends = backend_names();
  started.plan.default_backends = default_backend_names();
  if (started.plan.absent.empty()) {
    parent.send(message::loading, join(job.sources.files, ", "));
    const auto load = [&] { started.backend->load(backend_name, job.sources); };
    job.sources.files.empty() ? load() : record_new_ops(load, started.loaded);
  }
  parent.send(message::loading);
  return started;
}

void serve(const Job& job, const std::string& backend_name, Channel& parent) {
  auto [backend, plan, loaded] = start_backend(job, backend_name, parent);
  if (plan.absent.empty()) plan_ops(job, *backend, loaded, plan);
  parent.send(message::plan, write_plan(plan));
  if (!parent.receive()) return;

  Assignment assignment{.job = job, .plan = plan, .backend = *backend, .backend_name = backend_name};
  for (const Entry& entry : job.entries) {
    if (!entry.skip || entry.backend != backend_name) continue;
    Env fields = plan.env;
    fields.merge(describe_environment(job.settings));
    if (entry.applies(fields)) assignment.skips.push_back(&entry);
  }
  run_pool(assignment, parent);
  parent.send(message::finished);
}

}  // namespace crossref
