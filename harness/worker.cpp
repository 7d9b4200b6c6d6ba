#include "harness/worker.h"

#include <cstdio>
#include <sstream>

#include "opinfo/case_file.h"
#include "reports/render.h"

namespace crossref {
namespace {

Task parse_task(const std::string& body) {
  std::istringstream fields(body);
  Task task;
  int check = 0;
  fields >> task.unit >> task.next >> task.cut_short >> check;
  if (check >= 0) task.death.check = static_cast<Check>(check);
  task.death.message = body.substr(body.find('\n') + 1);
  return task;
}

/// The result of a case that is not to be run, or not again. Nothing if it is.
std::optional<Result> without_running(const Assignment& assignment, const Task& task, std::size_t index,
                                      const Case& call) {
  Result result = empty_result(call, assignment.backend_name);
  if (index == task.next && !task.death.message.empty()) {
    result.unchecked = first_line(task.death.message);
    if (task.death.check) {
      result.findings.fail(*task.death.check, task.death.message);
      result.case_json = write_case(call);
    }
    return result;
  }
  result.ran = false;
  if (task.cut_short) {
    result.unchecked = assignment.job.in_process ? "not run: an earlier case has damaged this process"
                                                 : text("not run: {} hung again and again", call.op);
  }
  for (const Entry* entry : assignment.skips) {
    if (entry->op == call.op && entry->selects(result.dtype, result.sample))
      result.unchecked = text("not run, by {}: {}", entry->place, entry->reason);
  }
  return result.unchecked.empty() ? std::nullopt : std::optional(result);
}

Result no_samples(const Assignment& assignment, const std::string& op) {
  Result result = empty_result({.op = op, .sample = "none"}, assignment.backend_name);
  result.ran = false;
  result.unchecked =
      "the op has no samples: name a registry op with --like, give a --spec, or write cases for `crossref "
      "replay`";
  return result;
}

/// False if it stops early, because a kernel has spoiled the process. The task then says how far it got.
bool run_task(const Assignment& assignment, CaseRunner& runner, Task& task, const Send& send) {
  const Unit unit = assignment.plan.unit(task.unit);
  int64_t dropped = 0;
  const std::vector<Case> cases = unit_cases(assignment.job, unit, assignment.backend, dropped);
  if (unit.dtype.empty() && unit.cases.empty())
    send(message::result, write_result(no_samples(assignment, unit.op)));
  for (std::size_t index = task.next; index < cases.size(); ++index) {
    const std::optional<Result> result = without_running(assignment, task, index, cases[index]);
    send(message::result, write_result(result ? *result : runner.run(cases[index])));
    if (result || !runner.spoiled()) continue;
    task.next = index + 1;
    return false;
  }
  send(message::done, std::to_string(dropped));
  return true;
}

}  // namespace

std::string write_task(const Task& task) {
  return text("{} {} {:d} {}\n{}", task.unit, task.next, task.cut_short,
              task.death.check ? static_cast<int>(*task.death.check) : -1, task.death.message);
}

void work(const Assignment& assignment, Channel& channel, Activity& activity) {
  prepare_worker();
  const auto enter = [&](Phase phase) {
    activity.enter(phase);
    if (phase == Phase::inputs) ++activity.position;
  };
  CaseRunner runner(assignment.backend, assignment.backend_name, assignment.job.refuses, enter);
  while (const std::optional<Channel::Message> request = channel.receive()) {
    Task task = parse_task(request->body);
    enter(Phase::samples);
    const bool is_done = run_task(assignment, runner, task, [&](char kind, std::string_view body) {
      // What a kernel printed would be lost when the worker is killed.
      std::fflush(stdout);
      enter(Phase::idle);
      channel.send(kind, body);
    });
    if (!is_done) return channel.send(message::spoiled);
  }
}

void run_here(const Assignment& assignment, const Send& send) {
  CaseRunner runner(assignment.backend, assignment.backend_name, assignment.job.refuses);
  bool is_spoiled = false;
  for (std::size_t unit = 0; unit < assignment.plan.units.size(); ++unit) {
    send(message::unit, std::to_string(unit));
    for (Task task{.unit = unit, .cut_short = is_spoiled}; !run_task(assignment, runner, task, send);)
      task.cut_short = is_spoiled = true;
  }
}

}  // namespace crossref
