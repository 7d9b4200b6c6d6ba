#include "harness/tools/isolated_runner.h"

#include "harness/run/assignment.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {

IsolatedRunner::IsolatedRunner(const Job& job, std::string backend_name)
    : job_(job),
      backend_name_(std::move(backend_name)),
      worker_(std::bind_front(&IsolatedRunner::run_in_worker, this), job.timeout) {
  worker_.keep_present_state();
}

void IsolatedRunner::use(const StartedBackend& started) {
  backend_ = started.backend;
  if (!started.plan.loads_in_workers) worker_.follow_this_process();
}

Result IsolatedRunner::run(const Case& call) {
  std::variant<IsolatedResult, Death> reply = worker_.call(write_case(call));
  if (const auto* death = std::get_if<Death>(&reply)) {
    Result result = empty_result(call, backend_name_);
    result.unchecked = death->message;
    if (death->check) result.findings.fail(*death->check, death->message);
    return result;
  }
  auto& [result, spoiled] = std::get<IsolatedResult>(reply);
  if (spoiled) worker_.restart();
  return std::move(result);
}

IsolatedResult IsolatedRunner::run_in_worker(const std::string& case_json, Activity& activity) {
  if (!backend_) backend_ = load_in_worker(job_, backend_name_, activity);
  if (!runner_) runner_.emplace(*backend_, backend_name_, job_.refuses, phase_recorder(*backend_, activity));
  Result result = runner_->run(parse_cases(case_json, "the case").at(0));
  result.case_json.clear();
  return {.result = std::move(result), .spoiled = runner_->spoiled()};
}

}  // namespace crossref::harness
