#include "harness/tools/shrink_oracle.h"

#include "base/hash.h"
#include "base/input_error.h"
#include "harness/cases/resize.h"
#include "harness/checks/accuracy.h"
#include "harness/run/case_runner.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {
namespace {

Remote::Answer run_cases(const Job& job, Backend& backend, const std::string& backend_name) {
  return [&job, &backend, backend_name, runner = std::shared_ptr<CaseRunner>()](const std::string& question,
                                                                                Activity& activity) mutable {
    if (!runner) {
      runner = std::make_shared<CaseRunner>(backend, backend_name, job.refuses,
                                            [&activity](Phase phase) { activity.enter(phase); });
    }
    Result result = runner->run(parse_cases(question, "the case").at(0));
    result.case_json.clear();
    return (runner->spoiled() ? "!" : " ") + pack(result);
  };
}

}  // namespace

Prober::Prober(const Job& job, Backend& backend, const std::string& backend_name)
    : backend_name_(backend_name), remote_(run_cases(job, backend, backend_name), job.timeout) {}

Result Prober::run(const Case& call) {
  const Remote::Reply reply = remote_.ask(write_case(call));
  if (reply.death) {
    Result result = empty_result(call, backend_name_);
    result.unchecked = reply.death->message;
    if (reply.death->check) result.findings.fail(*reply.death->check, reply.death->message);
    return result;
  }
  if (reply.answer.starts_with('!')) remote_.replace_worker();
  return unpack_result(std::string_view(reply.answer).substr(1));
}

Oracle::Oracle(Prober& prober, const Subject& subject, const Failure& fault, double seconds)
    : prober_(prober),
      subject_(subject),
      check_(fault.check),
      symptom_(symptom(fault)),
      // A case at the very limit would be a poor witness, and might pass on another machine.
      least_error_(
          std::min(fault.error.value_or(0), 3 * (fault.check == Check::rmse ? rmse_limit : element_limit))) {
  allow(seconds);
}

void Oracle::allow(double seconds) {
  deadline_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
}

const Failure* Oracle::fault_in(const Result& result) const {
  for (const Failure& failure : result.findings.failures) {
    // An integer's error has no size.
    if (symptom(failure) == symptom_ && failure.error.value_or(HUGE_VAL) >= least_error_) return &failure;
  }
  return nullptr;
}

Oracle::Answer Oracle::ask(Case& call) {
  std::optional<Case> valid = out_of_time() ? std::nullopt : settled(subject_, call);
  if (!valid) return Answer::unclear;
  call = *std::move(valid);
  const auto [known, is_new] = known_.try_emplace(hash_bytes(write_case(call)), Answer::unclear);
  if (!is_new) return known->second;
  try {
    const Result result = prober_.run(call);
    if (fault_in(result) != nullptr) {
      known->second = Answer::fails;
    } else if (!result.findings.failed(check_) && result.unchecked.empty() &&
               !result.findings.failed(Check::error)) {
      known->second = Answer::passes;
    }
  } catch (const InputError&) {
    return Answer::unclear;
  }
  return known->second;
}

}  // namespace crossref::harness
