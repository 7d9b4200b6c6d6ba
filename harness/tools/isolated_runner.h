// Runs single cases in a worker, so that a crash or a hang is just another result.
#pragma once

#include <optional>
#include <string>

#include "harness/run/backend_setup.h"
#include "harness/run/case_runner.h"
#include "harness/run/job.h"
#include "harness/run/restarting_worker.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {

struct IsolatedResult {
  Result result;
  bool spoiled = false;  ///< The kernel has left the worker unfit for more cases.
};
CROSSREF_PACKED_FIELDS(IsolatedResult, result, spoiled)

class IsolatedRunner {
 public:
  /// It must be made before the user's code is loaded, in case workers cannot inherit that.
  IsolatedRunner(const Job& job, std::string backend_name);

  /// Call it once, before run().
  void use(const StartedBackend& started);

  /// Throws InputError if the case does not fit its op.
  Result run(const Case& call);

 private:
  IsolatedResult run_in_worker(const std::string& case_json, Activity& activity);

  const Job& job_;
  std::shared_ptr<Backend> backend_;  ///< Null in a worker that has still to load the user's code.
  std::string backend_name_;
  std::optional<CaseRunner> runner_;  ///< Only the worker has one.
  /// Cases travel as the text of a case file, so that what is run is exactly what would be saved.
  RestartingWorker<IsolatedResult, std::string> worker_;
};

}  // namespace crossref::harness
