#include "harness/run/backend_setup.h"

#include <algorithm>
#include <iterator>

#include "base/float_mode.h"
#include "base/input_error.h"
#include "harness/backends/backend.h"
#include "harness/backends/installation.h"
#include "harness/backends/plugins.h"
#include "harness/cases/find_subject.h"
#include "harness/cases/subject.h"
#include "harness/run/child.h"
#include "harness/run/driver_state.h"
#include "harness/torch/autograd/backward.h"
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
                .devices = std::max(found.devices, 1),
                .makes_contexts = backend.probe_touches_device()};
  };
  if (in_process || !backend.probe_touches_device() || has_started_driver()) return here();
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

/// `stamps` asks for Plan::code.
StartedBackend set_up(const Job& job, const std::string& backend_name, Activity& activity, bool stamps) {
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
  pin_settings();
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
  if (stamps) {
    std::ranges::set_difference(loaded_libraries(), libraries_before, std::inserter(code, code.end()));
    started.plan.code = stamp_of(code);
  }
  assign_specs(job, started.loaded);
  loading("");
  if (!job.in_process && (has_started_driver() || has_autograd_threads())) {
    started.plan.loads_in_workers = true;
    started.plan.makes_contexts = started.plan.makes_contexts || has_started_driver();
    // The tensors that the code has made would be on another device than some workers' inputs.
    started.plan.devices = 1;
  }
  return started;
}

}  // namespace

StartedBackend start_backend(const Job& job, const std::string& backend_name, Activity& activity) {
  return set_up(job, backend_name, activity, /*stamps=*/!job.journal.empty());
}

std::shared_ptr<Backend> load_in_worker(const Job& job, const std::string& backend_name, Activity& activity) {
  activity.enter(Phase::idle);
  StartedBackend started = set_up(job, backend_name, activity, /*stamps=*/false);
  if (!started.plan.absent.empty())
    throw std::runtime_error(text("the backend {} is gone: {}", backend_name, started.plan.absent));
  return std::move(started.backend);
}

void require_inheritable(const Job& job, const StartedBackend& started, const std::string& command) {
  if (!started.plan.loads_in_workers || !started.backend->probe_touches_device()) return;
  throw InputError(text(
      "{}: loading it starts the GPU's driver, which the forked workers of `{}` then cannot use. Create "
      "CUDA tensors and ask about the device inside the kernel, and set TORCH_CUDA_ARCH_LIST if it builds "
      "an extension",
      join(job.imports.empty() ? job.libraries : job.imports, ", "), command));
}

StartedBackend plan_backend(const Job& job, const std::string& backend_name, Activity& activity) {
  StartedBackend started = start_backend(job, backend_name, activity);
  if (started.plan.absent.empty()) plan_ops(job, *started.backend, started.loaded, started.plan);
  return started;
}

}  // namespace crossref::harness
