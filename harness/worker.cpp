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
  if (task.cut_short) result.unchecked = text("not run: {} hung again and again", call.op);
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
      "the op has no samples: name a registry op with --like, or write cases for `crossref replay`";
  return result;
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
    const Task task = parse_task(request->body);
    const Unit& unit = assignment.plan.units[task.unit];
    enter(Phase::samples);
    int64_t dropped = 0;
    const std::vector<Case> cases = unit_cases(assignment.job, unit, runner.device(), dropped);
    if (unit.dtype.empty() && unit.cases.empty())
      channel.send(message::result, write_result(no_samples(assignment, unit.op)));
    for (std::size_t index = task.next; index < cases.size(); ++index) {
      std::optional<Result> result = without_running(assignment, task, index, cases[index]);
      if (!result) result = runner.run(cases[index]);
      const std::string row = write_result(*result);
      // What a kernel printed would be lost when the worker is killed.
      std::fflush(stdout);
      enter(Phase::idle);
      channel.send(message::result, row);
      if (runner.spoiled()) return channel.send(message::spoiled);
    }
    enter(Phase::idle);
    channel.send(message::done, std::to_string(dropped));
  }
}

}  // namespace crossref
