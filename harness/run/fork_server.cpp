#include "harness/run/fork_server.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "base/float_mode.h"
#include "harness/backends/backend.h"
#include "harness/backends/installation.h"
#include "harness/backends/plugins.h"
#include "harness/cases/find_subject.h"
#include "harness/cases/subject.h"
#include "harness/run/worker.h"
#include "harness/torch/backends/private_backend.h"
#include "harness/torch/environment.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/python_calls.h"

namespace crossref::harness {
namespace {

Plan probe(const Backend& backend, bool in_process) {
  const auto here = [&] {
    Probe found = backend.probe();
    return Plan{.absent = std::move(found.absent),
                .env = std::move(found.env),
                .devices = std::max(found.devices, 1)};
  };
  if (in_process || !backend.probe_touches_device()) return here();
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

StartedBackend start_backend(const Job& job, const std::string& backend_name, const Send& tell) {
  forget_subjects();
  // One thread, until the workers are forked: with GNU OpenMP, a fork after a parallel op hangs.
  pin_settings();
  install_guarded_allocator();
  const std::set<std::string> libraries_before = loaded_libraries();
  std::set<std::string> code;
  load_folder(shipped_folder());
  StartedBackend started;
  if (has_python() && !job.in_process) prepare_python_server();
  for (const std::string& library : job.libraries) {
    tell(message::loading, library);
    record_new_ops([&] { load_library(library); }, started.loaded);
  }
  for (const std::string& module : job.imports) {
    tell(message::loading, module);
    const FloatModeGuard float_mode;
    record_new_ops(
        [&] {
          for (const std::string& file : import_python(module)) code.insert(file);
        },
        started.loaded);
  }
  if (!job.libraries.empty() || !job.imports.empty()) pin_settings();
  add_private_backend();
  started.backend = make_backend(backend_name);
  started.plan = probe(*started.backend, job.in_process);
  started.plan.backends = backend_names();
  started.plan.default_backends = default_backend_names();
  if (started.plan.absent.empty()) {
    tell(message::loading, join(job.sources.files, ", "));
    const auto load = [&] { started.backend->load(backend_name, job.sources); };
    job.sources.files.empty() ? load() : record_new_ops(load, started.loaded);
  }
  if (!job.journal.empty()) {
    std::ranges::set_difference(loaded_libraries(), libraries_before, std::inserter(code, code.end()));
    started.plan.code = stamp_of(code);
  }
  assign_specs(job, started.loaded);
  tell(message::loading, "");
  return started;
}

StartedBackend plan_backend(const Job& job, const std::string& backend_name, const Send& tell) {
  StartedBackend started = start_backend(job, backend_name, tell);
  if (started.plan.absent.empty()) plan_ops(job, *started.backend, started.loaded, started.plan);
  return started;
}

Assignment assign(const Job& job, const std::string& backend_name, const StartedBackend& started,
                  std::vector<std::size_t> units) {
  Assignment assignment{.job = job,
                        .plan = started.plan,
                        .backend = *started.backend,
                        .backend_name = backend_name,
                        .units = std::move(units)};
  Env fields = started.plan.env;
  fields.merge(describe_environment(job.settings));
  for (const Entry& entry : job.entries) {
    if (entry.backend == backend_name && entry.applies(fields)) assignment.entries.emplace(entry.op, &entry);
  }
  return assignment;
}

std::string write_order(double fuzz_seconds, const std::vector<std::size_t>& units) {
  std::string order = text("{}", fuzz_seconds);
  for (const std::size_t unit : units) order += text(" {}", unit);
  return order;
}

void serve(const Job& job, const std::string& backend_name, Channel& parent) {
  const StartedBackend started = plan_backend(job, backend_name, parent.sender());
  parent.send(message::plan, write_plan(started.plan));
  const std::optional<Channel::Message> order = parent.receive();
  if (!order) return;
  std::istringstream fields(order->body);
  double fuzz_seconds = 0;
  fields >> fuzz_seconds;
  run_pool(assign(job, backend_name, started, {std::istream_iterator<std::size_t>(fields), {}}), fuzz_seconds,
           parent);
  parent.send(message::finished);
}

}  // namespace crossref::harness
