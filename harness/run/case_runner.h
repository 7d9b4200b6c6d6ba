// Runs one case in this process: the kernel twice, the reference, the meta kernel, and every check.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <memory>
#include "base/pattern.h"
#include "harness/run/activity.h"
#include "harness/torch/execution.h"
#include "reports/results/report.h"

namespace crossref::harness {

/// A result that only names the case.
Result empty_result(const Case& call, const std::string& backend);

class GradientCheck;

class CaseRunner {
 public:
  CaseRunner(
      Backend& backend, std::string backend_name, std::vector<Regex> refuses,
      std::function<void(Phase)> on_phase = [](Phase) {});

  /// The op must exist. Throws InputError if the case does not fit it.
  Result run(const Case& call);

  /// With these values in place of those that the case describes. The result holds no case.
  Result run(const Case& call, const Inputs& inputs);

  [[nodiscard]] std::string device() const { return executor_.device(); }

  /// Whether a kernel has left this process unfit for more cases.
  [[nodiscard]] bool spoiled() const { return spoiled_; }

 private:
  struct Expectation;

  [[nodiscard]] Result record(const Case& call, const std::function<void(Result&)>& checks) const;
  void check(const Case& call, const Inputs& inputs, Result& result);
  void check_raised(const Case& call, const Operator& op, const Raised& raised, const Expectation& expected,
                    Result& result) const;

  Executor executor_;
  std::shared_ptr<GradientCheck> gradient_;
  std::string backend_name_;
  std::vector<Regex> refuses_;
  std::function<void(Phase)> on_phase_;
  bool spoiled_ = false;
};

}  // namespace crossref::harness
