// The fork server of one backend. It loads the plug-ins once, and forks each worker from that state.
#pragma once

#include <string>

#include "harness/child.h"
#include "harness/job.h"

namespace crossref {

/// Sends its plan. When the parent answers, it runs the plan and sends the results.
void serve(const Job& job, const std::string& backend_name, Channel& parent);

}  // namespace crossref
