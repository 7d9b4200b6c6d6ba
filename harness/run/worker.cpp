#include "harness/run/worker.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <sstream>

#include "base/python_interpreter.h"
#include "harness/backends/backend.h"
#include "harness/run/rerun.h"
#include "harness/run/share.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {
namespace {

constexpr int hangs_before_cut = 2;
/// For an op that a table expects to hang on some cases.
constexpr int expected_hangs_before_cut = 20;
/// A fork of Python takes as long as dozens of cases.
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

/// One process's part of a task.
class Stint {
 public:
  Stint(const Assignment& assignment, CaseRunner& runner, Task& task, const Send& send)
      : assignment_(assignment),
        runner_(runner),
        task_(task),
        send_(send),
        share_(share_of(assignment, task.unit)) {}

  /// False if it stops early, because the rest needs a fresh process. The task then says how far it got.
  bool run(bool is_damaged) {
    if (share_.has_no_samples) send_result(no_samples(assignment_, assignment_.plan.unit(task_.unit).op), 0);
    const bool inherits = !task_.death.message.empty() || !task_.suspect.empty();
    if (inherits && !settle_inheritance()) return false;
    if (task_.next > 0) {
      if (!inherits) task_.since = task_.next;
      send_(message::task, write_task(task_));
    }
    while (task_.next < share_.cases.size()) {
      if (std::optional<Result> result = without_running(is_damaged)) {
        finish(*std::move(result));
      } else if (!run_next()) {
        return false;
      }
    }
    send_(message::done, std::to_string(share_.dropped));
    return true;
  }

 private:
  [[nodiscard]] const Case& call() const { return share_.cases[task_.next]; }

  void send_result(Result result, std::size_t position) {
    result.place = static_cast<int64_t>(position);
    send_(message::result, pack(result));
  }

  void finish(Result result) {
    if (result.findings.failed(Check::timeout)) {
      task_.hangs = task_.hung_op == result.op ? task_.hangs + 1 : 1;
      task_.hung_op = result.op;
    }
    send_result(std::move(result), share_.positions[task_.next]);
    ++task_.next;
  }

  [[nodiscard]] std::optional<Result> without_running(bool is_damaged) const {
    const bool is_cut = task_.restarts >= restarts_before_cut && has_python() &&
                        assignment_.job.cases.empty() && !call().op.starts_with("aten::");
    if (!is_damaged && !is_cut && task_.hangs == 0 && !assignment_.entries.contains(call().op))
      return std::nullopt;
    Result result = empty_result(call(), assignment_.backend_name);
    result.ran = false;
    const auto [first, last] = assignment_.entries.equal_range(call().op);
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

  /// A kernel that is wrong throughout would cost a fork a case, so trust grows while failures repeat.
  [[nodiscard]] bool wants_fresh_process(const Result& result) const {
    const Backend& backend = assignment_.backend;
    const bool starts_quickly = !backend.compiles() && !backend.probe_touches_device();
    const bool is_news =
        (task_.failed_checks & bit_of(result)) == 0 || task_.failures == 16 || task_.failures == 256;
    return task_.failures == 0 || task_.damages || (task_.doubts > 0 && task_.doubts < most_searches) ||
           (starts_quickly && is_news && task_.doubts == 0);
  }

  /// It runs some failures again, and more while those show chance.
  bool passes_next_time() {
    constexpr int enough_doubts = 6;
    const bool is_due = (task_.doubts > 0 && task_.doubts < enough_doubts) || task_.failures < 4 ||
                        std::has_single_bit(task_.failures);
    return is_due && !runner_.spoiled() && !assignment_.is_unexpected(runner_.run(call()));
  }

  void count_failure(const Result& result) {
    ++task_.failures;
    task_.failed_checks |= bit_of(result);
  }

  bool run_next() {
    Result result = runner_.run(call());
    if (!assignment_.is_unexpected(result)) {
      finish(std::move(result));
      return !runner_.spoiled();
    }
    const bool can_fork = !assignment_.job.in_process;
    const bool wants_look = can_fork && wants_fresh_process(result);
    const bool is_flaky = !wants_look && passes_next_time();
    if (wants_look || (is_flaky && can_fork && task_.doubts < most_searches)) {
      task_.suspect = pack(result);
      task_.is_doubted = is_flaky;
      return false;
    }
    result.flaky = is_flaky;
    task_.doubts += is_flaky ? 1 : 0;
    task_.restarts += runner_.spoiled() ? 1 : 0;
    count_failure(result);
    finish(std::move(result));
    send_(message::task, write_task(task_));
    return !runner_.spoiled();
  }

  [[nodiscard]] Result result_of_death() const {
    Result result = empty_result(call(), assignment_.backend_name);
    result.leave_unchecked(Skip::died, first_line(task_.death.message));
    if (task_.death.check) {
      result.findings.fail(*task_.death.check, task_.death.message);
      result.case_json = write_case(call());
    }
    return result;
  }

  /// The case on which the last worker ended. This process has run no kernel yet, so it can fork, or be the
  /// fresh process itself. False if the rest needs another.
  bool settle_inheritance() {
    const bool is_suspect = !task_.suspect.empty();
    Result result = is_suspect ? unpack_result(task_.suspect) : result_of_death();
    std::size_t first_here = task_.next + 1;
    if (assignment_.is_unexpected(result)) {
      // A second look at a hang costs the whole timeout.
      const bool is_dear = result.findings.failed(Check::timeout) && task_.hangs > 0;
      const bool spoils = !is_suspect || result.findings.failed(Check::memory);
      if (!spoils && !task_.is_doubted && (task_.doubts == 0 || task_.damages)) {
        if (!try_as_first_case(result)) return false;
        first_here = task_.next;
      } else if (is_suspect ? task_.death.message.empty() : wants_fresh_process(result) && !is_dear) {
        send_(message::task, write_task(task_));
        if (const std::optional<Result> blame = take_second_look(assignment_, share_.cases, task_, result))
          send_(message::blame, pack(*blame));
      }
      task_.restarts += spoils || task_.damages ? 1 : 0;
      if (!result.findings.failures.empty()) count_failure(result);
    }
    task_.since = first_here;
    task_.is_doubted = false;
    task_.death = {};
    task_.suspect.clear();
    finish(std::move(result));
    return !runner_.spoiled();
  }

  /// False if it passes here, and the next worker must find out why.
  bool try_as_first_case(Result& result) {
    task_.is_doubted = true;
    send_(message::task, write_task(task_));
    Result again = runner_.run(call());
    if (assignment_.is_unexpected(again)) return true;
    // The case that does such damage has its blame already.
    if (task_.damages) result = std::move(again);
    return task_.damages;
  }

  const Assignment& assignment_;
  CaseRunner& runner_;
  Task& task_;
  const Send& send_;
  Share share_;
};

}  // namespace

const Entry* Assignment::excusing(const Result& result, const Failure& failure) const {
  for (auto [entry, last] = entries.equal_range(result.op); entry != last; ++entry) {
    if (entry->second->excuses(result, failure)) return entry->second;
  }
  return nullptr;
}

bool Assignment::is_unexpected(const Result& result) const {
  return std::ranges::any_of(result.findings.failures,
                             [&](const Failure& failure) { return excusing(result, failure) == nullptr; });
}

const Entry* Assignment::skipping(const Result& named) const {
  for (auto [entry, last] = entries.equal_range(named.op); entry != last; ++entry) {
    if (entry->second->skip && entry->second->selects(named)) return entry->second;
  }
  return nullptr;
}

std::string write_task(const Task& task) {
  return text("{} {} {} {} {} {:d} {} {:d} {} {} {} {} {}\n{}{}{}", task.unit, task.next, task.since,
              task.failures, task.doubts, task.damages, task.failed_checks, task.is_doubted, task.restarts,
              task.hangs, task.death.check ? static_cast<int>(*task.death.check) : -1, task.hung_op.size(),
              task.death.message.size(), task.hung_op, task.death.message, task.suspect);
}

Task parse_task(const std::string& body) {
  const std::size_t words = body.find('\n') + 1;
  std::istringstream fields(body.substr(0, words));
  Task task;
  int check = 0;
  std::size_t op_size = 0;
  std::size_t message_size = 0;
  fields >> task.unit >> task.next >> task.since >> task.failures >> task.doubts >> task.damages >>
      task.failed_checks >> task.is_doubted >> task.restarts >> task.hangs >> check >> op_size >>
      message_size;
  if (check >= 0) task.death.check = static_cast<Check>(check);
  task.hung_op = body.substr(words, op_size);
  task.death.message = body.substr(words + op_size, message_size);
  task.suspect = body.substr(words + op_size + message_size);
  return task;
}

void work(const Assignment& assignment, Channel& channel, Activity& activity, const Send& send) {
  prepare_worker(activity);
  const auto enter = [&](Phase phase) {
    activity.enter(phase);
    if (phase == Phase::inputs) ++activity.position;
  };
  const Send report = [&](char kind, std::string_view body) {
    // What a kernel printed would be lost when the worker is killed.
    std::fflush(stdout);
    enter(Phase::idle);
    send(kind, body);
  };
  CaseRunner runner(assignment.backend, assignment.backend_name, assignment.job.refuses, enter);
  while (const std::optional<Channel::Message> request = channel.receive()) {
    Task task = parse_task(request->body);
    enter(Phase::samples);
    if (!Stint(assignment, runner, task, report).run(false))
      return report(message::spoiled, write_task(task));
  }
}

void run_here(const Assignment& assignment, const Send& send) {
  CaseRunner runner(assignment.backend, assignment.backend_name, assignment.job.refuses);
  const Send results = [&](char kind, std::string_view body) {
    if (kind != message::task) send(kind, body);
  };
  bool is_damaged = false;
  for (const std::size_t unit : assignment.units) {
    send(message::unit, std::to_string(unit));
    for (Task task{.unit = unit}; !Stint(assignment, runner, task, results).run(is_damaged);)
      is_damaged = true;
  }
}

}  // namespace crossref::harness
