#include "harness/tools/shrink_oracle.h"

#include "base/hash.h"
#include "base/input_error.h"
#include "harness/cases/resize.h"
#include "harness/checks/accuracy.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"

namespace crossref::harness {

Oracle::Oracle(IsolatedRunner& runner, const Subject& subject, const Failure& fault, double seconds)
    : runner_(runner),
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
    // A wrong integer has no error in noise units, and always counts.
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
    const Result result = runner_.run(call);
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
