// Runs one case in this process: the kernel twice, the reference, the meta kernel, and every check.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/pattern.h"
#include "harness/checks/case_check.h"
#include "harness/run/activity.h"
#include "reports/results/report.h"

namespace crossref::harness {

/// A result that only names the case.
Result empty_result(const Case& call, const std::string& backend);

class CaseRunner {
 public:
  CaseRunner(
      Backend& backend, std::string backend_name, const std::vector<Regex>& refuses,
      std::function<void(Phase)> on_phase = [](Phase) {});

  /// The op must exist. Throws InputError if the case does not fit it.
  Result run(const Case& call);

  /// With these values in place of those that the case describes. The result holds no case.
  Result run(const Case& call, const Inputs& inputs);

  /// On ROCm, a device-side assertion may abort the process. If that is how an earlier worker died on this
  /// case, the result is that of a kernel which raises. It runs no kernel.
  std::optional<Result> judge_abort(const Case& call, const Death& death);

  [[nodiscard]] std::string device() const { return executor_.device(); }

  /// Whether a kernel has left this process unfit for more cases.
  [[nodiscard]] bool spoiled() const { return spoiled_; }

 private:
  struct Runs {
    Execution first;
    Execution second;  ///< With another poison byte. It is empty if the first run raised.
  };

  [[nodiscard]] Result record(const Case& call, const std::function<void(Result&)>& checks) const;
  void check(const Case& call, const Inputs& inputs, Result& result);
  /// Runs the kernel in its present configuration. It computes `expected` if that is empty.
  void run_checks(const Subject& subject, const Case& call, const Inputs& inputs,
                  std::optional<Expectation>& expected, Result& result);
  /// Nothing if the kernel broke the device or the backend declined the call. The result then says so.
  std::optional<Runs> run_twice(const Subject& subject, const Case& call, const Inputs& inputs,
                                const std::vector<std::string>& watched, Result& result);

  Executor executor_;
  std::vector<CaseCheck> checks_;
  std::string backend_name_;
  std::function<void(Phase)> on_phase_;
  bool spoiled_ = false;
  std::optional<Raised> assertion_;  ///< If set, it stands for the kernel's run.
};

}  // namespace crossref::harness
