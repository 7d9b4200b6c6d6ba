// Prepares a process to run one backend: it loads the plug-ins and the user's code, and probes the device.
#pragma once

#include <memory>
#include <string>

#include "harness/run/activity.h"
#include "harness/run/plan.h"

namespace crossref::harness {

struct StartedBackend {
  std::shared_ptr<Backend> backend;
  Plan plan;
  std::vector<std::string> loaded;  ///< The ops that the user's libraries added.
};

/// Sets the backend up in this process, and leaves the plan's ops empty. `activity` is told which file is
/// being loaded, so that a crash can be blamed on it.
StartedBackend start_backend(const Job& job, const std::string& backend_name, Activity& activity);

/// The same for a worker that loads the user's code itself. Throws if the backend is absent by now.
std::shared_ptr<Backend> load_in_worker(const Job& job, const std::string& backend_name, Activity& activity);

/// For a command whose workers must inherit the user's code. Throws InputError if they could not use the
/// device.
void require_inheritable(const Job& job, const StartedBackend& started, const std::string& command);

/// Calls start_backend(), and then plans the job's ops.
StartedBackend plan_backend(const Job& job, const std::string& backend_name, Activity& activity);

}  // namespace crossref::harness
