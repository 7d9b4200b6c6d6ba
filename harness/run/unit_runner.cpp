#include "harness/run/unit_runner.h"

#include <algorithm>
#include <bit>

#include "base/python_interpreter.h"
#include "harness/backends/backend.h"
#include "harness/run/rerun.h"
#include "harness/run/shard.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"

namespace crossref::harness {
namespace {

constexpr int hangs_before_cut = 2;
/// The limit for an op that a table expects to hang on some cases.
constexpr int expected_hangs_before_cut = 20;
/// Under Python, a fork takes as long as dozens of cases.
constexpr int restarts_before_cut = 8;

uint32_t bit_of(const Result& result) { return uint32_t{1} << static_cast<int>(main_failure(result).check); }

Result no_samples(const Assignment& assignment, const std::string& op) {
  Result result = empty_result({.op = op, .sample = "none"}, assignment.backend_name);
  result.ran = false;
  result.leave_unchecked(
      Skip::no_reference,
      "the op has no samples: name a registry op with --like, give a --spec, or write cases for `crossref "
      "replay`");
  return result;
}

/// Runs as much of a task as one process can.
class UnitRunner {
 public:
  UnitRunner(const Assignment& assignment, CaseRunner& runner, Task& task, const ReplySink& send)
      : assignment_(assignment),
        runner_(runner),
        task_(task),
        send_(send),
        shard_(shard_cases(assignment, task.unit)) {}

  /// Returns false if it stops early, because the rest needs a fresh process. `is_damaged` skips every case.
  bool run(bool is_damaged) {
    if (shard_.has_no_samples) send_result(no_samples(assignment_, assignment_.plan.unit(task_.unit).op));
    const bool inherits = task_.death || task_.suspect;
    if (inherits && !settle_inherited_case()) return false;
    if (task_.next > 0) {
      if (!inherits) task_.since = task_.next;
      send_(Checkpoint{task_});
    }
    while (task_.next < shard_.cases.size()) {
      if (const auto unconfirmed = task_.unconfirmed.extract(task_.next)) {
        task_.suspect = unconfirmed.mapped().result;
        task_.since = unconfirmed.mapped().since;
        return false;
      }
      if (std::optional<Result> result = without_running(is_damaged)) {
        finish(*std::move(result));
      } else if (!run_next()) {
        return false;
      }
    }
    send_(UnitFinished{.unit = task_.unit, .dropped = shard_.dropped});
    return true;
  }

 private:
  [[nodiscard]] const Case& call() const { return shard_.cases[task_.next]; }

  [[nodiscard]] int64_t place() const { return static_cast<int64_t>(shard_.positions[task_.next]); }

  void send_result(const Result& result) { send_(CaseFinished{task_.unit, Packed(result)}); }

  void finish(Result result) {
    if (result.findings.failed(Check::timeout)) {
      task_.hangs = task_.hung_op == result.op ? task_.hangs + 1 : 1;
      task_.hung_op = result.op;
    }
    result.place = place();
    send_result(result);
    task_.advance();
  }

  /// The result of the next case if it is to be skipped.
  [[nodiscard]] std::optional<Result> without_running(bool is_damaged) const {
    const bool is_cut = task_.restarts >= restarts_before_cut && has_python() &&
                        assignment_.job.cases.empty() && !call().op.starts_with("aten::");
    const auto [first, last] = assignment_.entries.equal_range(call().op);
    const bool may_skip = std::any_of(first, last, [](const auto& entry) { return entry.second->skip; });
    if (!is_damaged && !is_cut && task_.hangs == 0 && !may_skip) return std::nullopt;
    Result result = empty_result(call(), assignment_.backend_name);
    result.ran = false;
    const bool may_hang =
        std::any_of(first, last, [](const auto& entry) { return entry.second->check == Check::timeout; });
    if (is_damaged)
      result.leave_unchecked(Skip::not_run, "not run: an earlier case has damaged this process");
    if (is_cut)
      result.leave_unchecked(Skip::not_run,
                             text("not run: {} damaged its process again and again", call().op));
    if (call().op == task_.hung_op &&
        task_.hangs >= (may_hang ? expected_hangs_before_cut : hangs_before_cut))
      result.leave_unchecked(Skip::not_run, text("not run: {} hung again and again", call().op));
    if (const Entry* entry = assignment_.skipping(result))
      result.leave_unchecked(Skip::by_table, text("not run, by {}: {}", entry->place, entry->reason));
    return result.unchecked.empty() ? std::nullopt : std::optional(result);
  }

  [[nodiscard]] bool workers_start_quickly() const {
    const Plan& plan = assignment_.plan;
    return !assignment_.backend.compiles() && !plan.makes_contexts && !plan.loads_in_workers;
  }

  /// A kernel that is wrong throughout would cost a fork for each case, so fewer failures get one while they
  /// keep repeating.
  [[nodiscard]] bool wants_fresh_process(const Result& result) const {
    const bool is_news =
        (task_.failed_checks & bit_of(result)) == 0 || task_.failures == 16 || task_.failures == 256;
    return task_.failures == 0 || task_.has_damage ||
           (task_.unrepeated > 0 && task_.unrepeated < most_searches) ||
           (workers_start_quickly() && is_news && task_.unrepeated == 0);
  }

  /// The first few failures run again, then ever fewer, and more of them once one has not repeated.
  [[nodiscard]] bool wants_retry() const {
    constexpr int enough_unrepeated = 6;
    return (task_.unrepeated > 0 && task_.unrepeated < enough_unrepeated) || task_.failures < 4 ||
           std::has_single_bit(task_.failures);
  }

  /// A batch is no quicker where each case must be compiled, and of no use once a failure has not repeated.
  [[nodiscard]] bool can_defer() const {
    return task_.defers && workers_start_quickly() && task_.unrepeated == 0 && !runner_.spoiled();
  }

  void count_failure(const Result& result) {
    ++task_.failures;
    task_.failed_checks |= bit_of(result);
  }

  /// Returns false if the rest needs a fresh process.
  bool run_next() {
    Result result = runner_.run(call());
    if (!assignment_.is_unexpected(result)) {
      finish(std::move(result));
      return !runner_.spoiled();
    }
    if (can_defer()) {
      result.place = place();
      if (wants_fresh_process(result) || wants_retry()) send_(DeferredFailure{task_, Packed(result)});
    } else if (!retry_here(result)) {
      task_.suspect = Packed(result);
      return false;
    }
    task_.restarts += runner_.spoiled() ? 1 : 0;
    count_failure(result);
    finish(std::move(result));
    send_(Checkpoint{task_});
    return !runner_.spoiled();
  }

  /// Runs a failing case again if that is due, and marks it as flaky if it then passes. Returns false if the
  /// failure must be left to a fresh process.
  bool retry_here(Result& result) {
    const bool can_fork = !assignment_.job.in_process;
    if (can_fork && wants_fresh_process(result)) return false;
    const bool passes =
        wants_retry() && !runner_.spoiled() && !assignment_.is_unexpected(runner_.run(call()));
    task_.was_retried = passes;
    if (passes && can_fork && task_.unrepeated < most_searches) return false;
    result.flaky = passes;
    task_.unrepeated += passes ? 1 : 0;
    return true;
  }

  [[nodiscard]] Result result_of_death() const {
    if (std::optional<Result> raised = runner_.judge_abort(call(), *task_.death)) return *std::move(raised);
    Result result = empty_result(call(), assignment_.backend_name);
    result.leave_unchecked(Skip::died, first_line(task_.death->message));
    if (task_.death->check) {
      result.findings.fail(*task_.death->check, task_.death->message);
      result.case_json = write_case(call());
    }
    return result;
  }

  /// Reports the case at which the last worker stopped or died. This process has run no kernel yet, so it can
  /// fork fresh processes, or be one itself. Returns false if the rest needs another.
  bool settle_inherited_case() {
    const bool is_suspect = task_.suspect.has_value();
    Result result = is_suspect ? task_.suspect->unpacked() : result_of_death();
    std::size_t first_here = task_.next + 1;
    if (assignment_.is_unexpected(result)) {
      // Running a hang again costs the whole timeout.
      const bool is_expensive = result.findings.failed(Check::timeout) && task_.hangs > 0;
      const bool spoils = !is_suspect || result.findings.failed(Check::memory);
      if (!spoils && !task_.was_retried && (task_.unrepeated == 0 || task_.has_damage)) {
        if (!try_as_first_case(result)) return false;
        first_here = task_.next;
      } else if (is_suspect ? !task_.death : wants_fresh_process(result) && !is_expensive) {
        send_(Checkpoint{task_});
        if (const std::optional<Result> blame = attribute_failure(assignment_, shard_.cases, task_, result))
          send_(Blamed{task_.unit, Packed(*blame)});
      }
      task_.restarts += spoils || task_.has_damage ? 1 : 0;
      if (!result.findings.failures.empty()) count_failure(result);
    }
    task_.since = first_here;
    finish(std::move(result));
    return !runner_.spoiled();
  }

  /// Runs the suspect as the first case of this process. Returns false if it passes, so that the next worker
  /// must find out why.
  bool try_as_first_case(Result& result) {
    task_.was_retried = true;
    send_(Checkpoint{task_});
    Result again = runner_.run(call());
    if (assignment_.is_unexpected(again)) return true;
    // The case that does the damage has been blamed already, so this one is innocent.
    if (task_.has_damage) result = std::move(again);
    return task_.has_damage;
  }

  const Assignment& assignment_;
  CaseRunner& runner_;
  Task& task_;
  const ReplySink& send_;
  ShardCases shard_;
};

}  // namespace

bool run_task(const Assignment& assignment, CaseRunner& runner, Task& task, const ReplySink& send) {
  return UnitRunner(assignment, runner, task, send).run(/*is_damaged=*/false);
}

void run_in_this_process(const Assignment& assignment, const std::vector<std::size_t>& units,
                         const EventSink& report) {
  Activity unwatched;
  CaseRunner runner = assignment.make_runner(unwatched);
  const ReplySink send = [&](const WorkerReply& reply) {
    if (const auto* event = std::get_if<Event>(&reply)) report(*event);
  };
  bool is_damaged = false;
  for (const std::size_t unit : units) {
    for (Task task{.unit = unit}; !UnitRunner(assignment, runner, task, send).run(is_damaged);)
      is_damaged = true;
  }
}

}  // namespace crossref::harness
