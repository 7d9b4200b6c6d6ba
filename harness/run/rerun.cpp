#include "harness/run/rerun.h"

#include <algorithm>
#include <span>

#include "harness/run/backend_setup.h"
#include "harness/run/child.h"
#include "harness/run/shard.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"

namespace crossref::harness {
namespace {

// With these counts, a kernel that fails at random is mistaken for a victim in under one search in a
// thousand.
constexpr int passes_alone = 5;
constexpr int failures_together = 3;

using Positions = std::span<const std::size_t>;

/// Returns the result of the last.
Result run_in_order(const Assignment& assignment, const std::vector<Case>& cases, Positions positions,
                    Activity& activity) {
  CaseRunner runner = assignment.make_runner(activity);
  for (const std::size_t position : positions.first(positions.size() - 1)) runner.run(cases.at(position));
  return runner.run(cases.at(positions.back()));
}

class Reruns {
 public:
  Reruns(const Assignment& assignment, const std::vector<Case>& cases, const Task& task)
      : assignment_(assignment), cases_(cases), unit_(task.unit), suspect_(task.next) {}

  /// The suspect's result after these cases, in a process of their own. It is empty if the suspect
  /// fails or the process dies.
  [[nodiscard]] std::optional<Result> passes_after(Positions earlier) const {
    RerunRequest request{unit_, {earlier.begin(), earlier.end()}};
    request.positions.push_back(suspect_);
    const auto in_fork = [&](Parent<Result>& parent) {
      parent.send(run_in_order(assignment_, cases_, request.positions, parent.activity()));
    };
    const std::optional<Result> result =
        assignment_.rerunner != nullptr
            ? assignment_.rerunner->run(request)
            : Child<Result>({.timeout = assignment_.job.timeout, .discards_output = true}, in_fork).receive();
    return result && !assignment_.is_unexpected(*result) ? result : std::nullopt;
  }

  [[nodiscard]] bool is_steady(Positions earlier, bool passes) const {
    for (int trial = 0; trial < (passes ? passes_alone : failures_together); ++trial) {
      if (passes_after(earlier).has_value() != passes) return false;
    }
    return true;
  }

  /// The fewest of the earlier cases after which the suspect always fails. Empty if there are none.
  [[nodiscard]] Positions culprits(Positions earlier) const {
    if (earlier.empty()) return {};
    // Stale state usually comes from the call just before.
    if (is_steady(earlier.last(1), false)) return earlier.last(1);
    if (passes_after(earlier)) return {};
    std::size_t low = 0;
    for (std::size_t high = earlier.size(); high - low > 1;) {
      const std::size_t middle = (low + high) / 2;
      (passes_after(earlier.subspan(middle)) ? high : low) = middle;
    }
    for (const Positions few : {earlier.subspan(low, 1), earlier.subspan(low)}) {
      if (is_steady(few, false)) return few;
    }
    return {};
  }

  [[nodiscard]] Result blame(Positions culprits, const Result& victim) const {
    const Case& first = cases_[culprits[0]];
    const Failure& failure = main_failure(victim);
    Result result = empty_result(first, assignment_.backend_name);
    result.case_json = write_case(first);
    for (const std::size_t position : culprits.subspan(1))
      result.sequel.push_back(write_case(cases_[position]));
    result.sequel.push_back(write_case(cases_[suspect_]));
    const std::string effect = text("{} passes alone, and then fails {}: {}", victim.sample,
                                    name(failure.check), first_line(failure.message));
    if (culprits.size() == 1) {
      result.findings.fail(Check::memory,
                           "it corrupts memory or keeps state, so that a later case fails\n" + effect);
      return result;
    }
    result.sample += "/afterwards";
    result.unchecked = "it is no case";
    result.flaky = true;
    result.findings.fail(
        Check::memory, text("a run of {} cases corrupts memory or keeps state, so that a later one fails\n{}",
                            culprits.size(), effect));
    return result;
  }

 private:
  const Assignment& assignment_;
  const std::vector<Case>& cases_;
  std::size_t unit_;
  std::size_t suspect_;
};

}  // namespace

Rerunner::Rerunner(const Job& job, const Plan& plan, const std::string& backend_name)
    : worker_(
          [&job, &plan, backend_name](const RerunRequest& request, Activity& activity) {
            const std::shared_ptr<Backend> backend = load_in_worker(job, backend_name, activity);
            const Assignment assignment(job, plan, *backend, backend_name);
            return run_in_order(assignment, shard_cases(assignment, request.unit).cases, request.positions,
                                activity);
          },
          job.timeout) {
  worker_.keep_present_state();
}

std::optional<Result> Rerunner::run(const RerunRequest& request) {
  std::variant<Result, Death> outcome = worker_.call(request);
  worker_.restart();
  Result* result = std::get_if<Result>(&outcome);
  return result != nullptr ? std::optional(std::move(*result)) : std::nullopt;
}

std::optional<Result> attribute_failure(const Assignment& assignment, const std::vector<Case>& cases,
                                        Task& task, Result& result) {
  const Reruns reruns(assignment, cases, task);
  std::optional<Result> alone = reruns.passes_after({});
  if (!alone) {
    result.flaky = task.was_retried && !task.has_damage;
    task.unrepeated += result.flaky ? 1 : 0;
    return std::nullopt;
  }
  std::optional<Result> blame;
  const bool searches = ++task.unrepeated <= most_searches && !task.has_damage;
  if (searches && reruns.is_steady({}, true)) {
    std::vector<std::size_t> earlier;
    for (std::size_t position = task.since; position < task.next; ++position) {
      if (assignment.skipping(empty_result(cases[position], "")) == nullptr) earlier.push_back(position);
    }
    if (const Positions culprits = reruns.culprits(earlier); !culprits.empty())
      blame = reruns.blame(culprits, result);
  }
  task.has_damage = task.has_damage || blame;
  if (blame || (!searches && task.has_damage)) {
    result = *std::move(alone);
  } else {
    result.flaky = true;
  }
  return blame;
}

}  // namespace crossref::harness
