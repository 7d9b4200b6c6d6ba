// The fork server of one backend. It loads the plug-ins once, and forks each worker from that state.
#pragma once

#include <memory>
#include <string>

#include "base/child.h"
#include "harness/run/plan.h"
#include "harness/run/worker.h"

namespace crossref::harness {

struct StartedBackend {
  std::shared_ptr<Backend> backend;
  Plan plan;                        ///< It has no ops yet.
  std::vector<std::string> loaded;  ///< The ops that the user's libraries added.
};

/// Makes this process a fork server: it loads the plug-ins, and tells the parent which it is loading.
StartedBackend start_backend(const Job& job, const std::string& backend_name, const Send& tell);

/// That, with the job's ops planned.
StartedBackend plan_backend(const Job& job, const std::string& backend_name, const Send& tell);

Assignment assign(const Job& job, const std::string& backend_name, const StartedBackend& started,
                  std::vector<std::size_t> units);

/// The parent's answer to a plan: the units to run, or how long to fuzz.
std::string write_order(double fuzz_seconds, const std::vector<std::size_t>& units);

/// Sends its plan. When the parent answers, it runs the plan and sends the results.
void serve(const Job& job, const std::string& backend_name, Channel& parent);

}  // namespace crossref::harness
