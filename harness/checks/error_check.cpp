#include "harness/checks/error_check.h"

#include <algorithm>

namespace crossref::harness {

namespace {

/// Why ATen's kernel for a GPU may refuse the call, or "".
std::string limit_of_gpu(const Trial& trial) {
  const auto& refuses = trial.subject.info.on_gpu.refuses;
  return trial.is_on_gpu() && trial.want != nullptr && refuses ? refuses(trial.inputs.values) : "";
}

/// Why only ATen's kernel for a GPU takes the call, or "".
std::string need_of_gpu(const Trial& trial) {
  const auto& needs_gpu = trial.subject.info.needs_gpu;
  return !trial.is_on_gpu() && trial.want != nullptr && needs_gpu ? needs_gpu(trial.inputs.values) : "";
}

void judge_raised(const CheckContext& context, const std::vector<Regex>& refuses, bool must_raise) {
  using Kind = Expectation::Kind;
  const Expectation& expected = context.expected;
  const Outcome outcome = context.trial.call.outcome;
  const Raised& raised = *context.trial.first.raised;
  const bool is_aten = context.trial.subject.op->is_aten;
  Result& result = context.result;
  const std::string cause = first_line(raised.message);
  // A kernel that refuses a dtype also raises on invalid input of that dtype, so this error proves nothing.
  if (std::ranges::any_of(refuses, [&](const Regex& refusal) { return refusal.found_in(raised.message); })) {
    result.leave_unchecked(Skip::refused, "refused: " + cause);
  } else if (!must_raise && is_aten && raised.unsupported) {
    result.leave_unchecked(Skip::unsupported, "unsupported: " + cause);
  } else if (const std::string limit = must_raise ? "" : limit_of_gpu(context.trial); !limit.empty()) {
    result.leave_unchecked(Skip::unsupported, "unsupported on a GPU: " + limit);
  } else if (const std::string need = must_raise ? "" : need_of_gpu(context.trial); !need.empty()) {
    result.leave_unchecked(Skip::unsupported, "unsupported without a GPU: " + need);
  } else if (must_raise || outcome == Outcome::either || expected.kind == Kind::undefined) {
    result.findings.pass(Check::error);
  } else if (std::ranges::any_of(expected.outputs, &Output::may_raise)) {
    result.findings.pass(Check::error);
    result.findings.use(Allowance::may_raise);
  } else if (expected.kind == Kind::invalid) {
    result.leave_unchecked(Skip::no_reference, "the case asks for a value, but is invalid: " + expected.why);
  } else if (expected.kind == Kind::unknown && is_aten && outcome != Outcome::value) {
    result.leave_unchecked(Skip::no_reference,
                           "the kernel raises, and no reference says whether the call is valid: " + cause);
  } else {
    result.findings.fail(Check::error, "it raises on valid input: " + raised.message);
    result.refusal = raised.message;
  }
}

}  // namespace

CaseCheck error_check(std::vector<Regex> refuses) {
  return [refuses = std::move(refuses)](CheckContext& context) {
    const Outcome outcome = context.trial.call.outcome;
    const bool must_raise =
        outcome == Outcome::error ||
        (outcome == Outcome::as_reference && context.expected.kind == Expectation::Kind::invalid);
    if (context.trial.first.raised) {
      judge_raised(context, refuses, must_raise);
      return Next::stop;
    }
    if (must_raise) {
      const std::string why = outcome == Outcome::error ? "" : ": " + context.expected.why;
      context.result.findings.fail(Check::error, "it takes invalid input without raising" + why);
      return Next::stop;
    }
    context.result.findings.pass(Check::error);
    return Next::go_on;
  };
}

}  // namespace crossref::harness
