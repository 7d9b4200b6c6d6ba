// Runs one case in this process: the kernel twice, the reference, the meta kernel, and every check.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/execution.h"
#include "reports/pattern.h"
#include "reports/report.h"

namespace crossref {

/// What a worker is doing, so that a crash or a hang is laid at the right door.
enum class Phase : uint8_t { idle, samples, inputs, kernel, reference, meta };

/// A result that only names the case.
Result empty_result(const Case& call, const std::string& backend);

class CaseRunner {
 public:
  CaseRunner(
      Backend& backend, std::string backend_name, std::vector<Regex> refuses,
      std::function<void(Phase)> on_phase = [](Phase) {});

  /// The op must exist. Throws InputError if the case does not fit it.
  Result run(const Case& call);

  [[nodiscard]] std::string device() const { return executor_.device(); }

  /// Whether a kernel has left this process unfit for more cases.
  [[nodiscard]] bool spoiled() const { return spoiled_; }

 private:
  struct Expectation;

  void check(const Case& call, Result& result);
  void check_raised(const Case& call, const Operator& op, const Raised& raised, const Expectation& expected,
                    Result& result) const;

  Executor executor_;
  std::string backend_name_;
  std::vector<Regex> refuses_;
  std::function<void(Phase)> on_phase_;
  bool spoiled_ = false;
};

}  // namespace crossref
