#include "harness/run/backend_setup.h"

#include <algorithm>
#include <iterator>

#include "base/float_mode.h"
#include "harness/backends/backend.h"
#include "harness/backends/installation.h"
#include "harness/backends/plugins.h"
#include "harness/cases/find_subject.h"
#include "harness/cases/subject.h"
#include "harness/run/child.h"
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
  try {
    return run_in_child("the process", [&](Activity&) { return here(); });
  } catch (const std::runtime_error& error) {
    return {.absent = text("looking for the device failed: {}", error.what())};
  }
}

/// Runs `load`, and adds the ops that it registers to `loaded`.
void record_new_ops(const std::function<void()>& load, std::vector<std::string>& loaded) {
  const std::vector<std::string> before = operator_names();
  load();
  std::ranges::set_difference(operator_names(), before, std::back_inserter(loaded));
}

}  // namespace

StartedBackend start_backend(const Job& job, const std::string& backend_name, Activity& activity) {
  const auto loading = [&](const std::string& file) {
    activity.set_loading(file.empty() ? "" : file + ": cannot load the library");
  };
  forget_subjects();
  // Use one thread until the workers are forked. With GNU OpenMP, a fork after a parallel op hangs.
  pin_settings();
  install_guarded_allocator();
  const std::set<std::string> libraries_before = loaded_libraries();
  std::set<std::string> code;
  load_folder(plugin_folder());
  StartedBackend started;
  if (has_python() && !job.in_process) prepare_python_server();
  for (const std::string& library : job.libraries) {
    loading(library);
    record_new_ops([&] { load_library(library); }, started.loaded);
  }
  for (const std::string& module : job.imports) {
    loading(module);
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
  started.backend->choose_device(job.device.value_or(0));
  started.plan = probe(*started.backend, job.in_process);
  started.plan.backends = backend_names();
  started.plan.default_backends = default_backend_names();
  if (started.plan.absent.empty()) {
    loading(join(job.sources.files, ", "));
    const auto load = [&] { started.backend->load(backend_name, job.sources); };
    job.sources.files.empty() ? load() : record_new_ops(load, started.loaded);
  }
  if (!job.journal.empty()) {
    std::ranges::set_difference(loaded_libraries(), libraries_before, std::inserter(code, code.end()));
    started.plan.code = stamp_of(code);
  }
  assign_specs(job, started.loaded);
  loading("");
  return started;
}

StartedBackend plan_backend(const Job& job, const std::string& backend_name, Activity& activity) {
  StartedBackend started = start_backend(job, backend_name, activity);
  if (started.plan.absent.empty()) plan_ops(job, *started.backend, started.loaded, started.plan);
  return started;
}

}  // namespace crossref::harness
