#include "harness/run/confirmation.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/input_error.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

enum class Repetition : uint8_t { fails_alike, fails_otherwise, passes_a_check };

Repetition run_again(CaseRunner& runner, const Result& before) {
  Findings again;
  try {
    again = runner.run(parse_cases(before.case_json, "the failing case").at(0)).findings;
  } catch (const InputError&) {
    // The case is past a limit of case files. After the rollback it runs from memory.
    return Repetition::fails_otherwise;
  }
  const std::vector<Failure>& failures = before.findings.failures;
  if (!std::ranges::all_of(failures, [&](const Failure& failure) { return again.failed(failure.check); }))
    return Repetition::passes_a_check;
  const auto are_alike = [](const Failure& a, const Failure& b) {
    return a.check == b.check && a.message == b.message;
  };
  return std::ranges::equal(failures, again.failures, are_alike) ? Repetition::fails_alike
                                                                 : Repetition::fails_otherwise;
}

}  // namespace

ConfirmReply confirm_failures(CaseRunner& runner, const ConfirmRequest& request) {
  ConfirmReply reply;
  for (std::size_t i = request.failures.size(); i-- > 0;) {
    const Repetition repetition = run_again(runner, request.failures[i].unpacked());
    // After any difference the first failure is in doubt, since this process may have been damaged as well.
    // Of the failures that vanish only the earliest is, since the later ones may come from the same damage.
    if (repetition == Repetition::passes_a_check) reply.doubtful = {0, i};
    if (repetition == Repetition::fails_otherwise && reply.doubtful.empty()) reply.doubtful = {0};
  }
  return reply;
}

void FailureBatch::add(DeferredFailure failure) {
  if (empty()) started_ = std::chrono::steady_clock::now();
  failures_.push_back(std::move(failure));
}

bool FailureBatch::has_unit(std::size_t unit) const {
  return std::ranges::any_of(failures_.rbegin(), failures_.rend(),
                             [&](const DeferredFailure& failure) { return failure.before.unit == unit; });
}

bool FailureBatch::is_due() const {
  constexpr std::chrono::seconds longest_wait{3};
  return !empty() && std::chrono::steady_clock::now() - started_ > longest_wait;
}

ConfirmRequest FailureBatch::request() const {
  ConfirmRequest request;
  request.failures.reserve(failures_.size());
  for (const DeferredFailure& failure : failures_) request.failures.push_back(failure.result);
  return request;
}

ConfirmReply FailureBatch::doubt_all() const {
  ConfirmReply reply{.doubtful = std::vector<std::size_t>(failures_.size())};
  std::iota(reply.doubtful.begin(), reply.doubtful.end(), 0);
  return reply;
}

std::vector<Task> FailureBatch::settle(const ConfirmReply& reply, const EventSink& report) {
  const std::vector<DeferredFailure> failures = std::exchange(failures_, {});
  const std::vector<UnitFinished> held = std::exchange(held_, {});
  std::vector<Task> again;
  if (reply.doubtful.empty()) {
    for (const UnitFinished& finished : held) report(finished);
    return again;
  }
  for (std::size_t i = 0; i < failures.size(); ++i) {
    const auto& [before, result] = failures[i];
    if (again.empty() || again.back().unit != before.unit) {
      again.emplace_back(before).defers = false;
      report(RolledBack{.unit = before.unit, .place = result.unpacked().place});
    }
    if (std::ranges::count(reply.doubtful, i) > 0)
      again.back().unconfirmed[before.next] = {.result = result, .since = before.since};
  }
  return again;
}

}  // namespace crossref::harness
