#include "harness/tools/shrink_job.h"

#include <algorithm>

#include "base/input_error.h"
#include "harness/cases/find_subject.h"
#include "harness/cases/inputs.h"
#include "harness/run/backend_setup.h"
#include "harness/run/child.h"
#include "harness/tools/python_text.h"
#include "harness/tools/repro_script.h"
#include "harness/tools/shrink_search.h"
#include "opinfo/case/case_file.h"
#include "reports/analysis/causes.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {

CROSSREF_PACKED_FIELDS(Shrunk, origin, unchanged, result, check, call, conditions, script, no_script,
                       elements_before, elements_after, runs, out_of_time)

namespace {

std::string describe_call(const Schema& schema, const Case& call) {
  std::vector<std::string> lines;
  for (const Parameter& parameter : schema.parameters) {
    const Value& value = *call.args.find(parameter.name);
    visit_tensors(parameter.name, value, [&](const std::string& name, const TensorSpec& tensor) {
      lines.push_back(text("{}: {} {}{}", name, crossref::name(tensor.dtype), bracketed(tensor.sizes),
                           tensor.strides ? ", strides " + bracketed(*tensor.strides) : ""));
    });
    const bool is_default = parameter.default_value && python_value(parameter, *parameter.default_value) ==
                                                           python_value(parameter, value);
    if (!is_default && !value.is_none() &&
        (parameter.kind != Parameter::Kind::tensor || value.as<double>() != nullptr ||
         value.as<int64_t>() != nullptr))
      lines.push_back(text("{}: {}", parameter.name, python_value(parameter, value)));
  }
  return join(lines, "\n");
}

/// Records in the case whether the call is valid, so that shrinking does not change that.
void pin_outcome(const Subject& subject, Case& call) {
  if (!subject.info.reference) return;
  try {
    subject.info.reference(make_inputs(call.args, call.seed).values);
    if (call.outcome == Outcome::as_reference) call.outcome = Outcome::value;
  } catch (const Invalid&) {
    // Only the reference can tell whether a smaller call is still invalid.
    if (call.outcome == Outcome::error) call.outcome = Outcome::as_reference;
  } catch (const std::runtime_error&) {
    return;
  }
}

Shrunk shrink(const Job& job, IsolatedRunner& runner, Case call, std::optional<Check> check, double seconds) {
  const Subject& subject = find_subject(call.op, call.like, call.spec);
  Shrunk shrunk{.origin = call.origin, .elements_before = input_elements(call)};
  call.args = bind_arguments(subject.op->schema, call.args, call.origin);
  pin_outcome(subject, call);
  Result first = runner.run(call);
  if (check)
    std::erase_if(first.findings.failures, [&](const Failure& failure) { return failure.check != *check; });
  if (first.findings.failures.empty()) {
    shrunk.unchanged = !first.unchecked.empty() ? "it is skipped: " + first.unchecked
                       : check                  ? text("it does not fail the check {}", name(*check))
                                                : "it passes";
    return shrunk;
  }
  Oracle oracle(runner, subject, main_failure(first), seconds);
  // If only the case says that the call is invalid, shrinking could make it valid unnoticed, so it is left as
  // it is.
  const Case small = call.outcome == Outcome::error ? call : reduce(oracle, call);
  shrunk.out_of_time = oracle.out_of_time();
  oracle.allow(seconds / 2);
  if (call.outcome != Outcome::error) shrunk.conditions = what_matters(oracle, small);
  shrunk.result = runner.run(small);
  const Failure* fault = oracle.fault_in(shrunk.result);
  if (fault == nullptr) {
    shrunk.unchanged = "it fails only now and then";
    return shrunk;
  }
  shrunk.result.status = Status::fail;
  shrunk.result.case_json = write_case(small);
  shrunk.check = name(fault->check);
  shrunk.call = describe_call(subject.op->schema, small);
  shrunk.elements_after = input_elements(small);
  shrunk.runs = oracle.runs();
  const bool runs_differ = shrunk.result.findings.failed(Check::determinism);
  const Evidence evidence{job,
                          job.backends[0],
                          subject,
                          small,
                          *fault,
                          runs_differ,
                          text("{} in {}: {}\n{}", small.op, shrunk.result.dtype, fault->message,
                               describe_conditions(shrunk.conditions))};
  shrunk.no_script = why_no_script(evidence);
  if (shrunk.no_script.empty()) shrunk.script = write_script(evidence);
  return shrunk;
}

std::vector<Shrunk> shrink_here(const Job& job, std::optional<Check> check, double seconds,
                                Activity& activity) {
  const std::string& backend = job.backends[0];
  IsolatedRunner runner(job, backend);
  const StartedBackend started = plan_backend(job, backend, activity);
  if (!started.plan.absent.empty())
    throw InputError(text("--backend {}: it is absent: {}", backend, started.plan.absent));
  for (const Case& call : job.cases) {
    if (started.plan.unknown.contains(call.op))
      throw InputError(text("{}: op: {} (is its library given with --load or --import?)", call.origin,
                            started.plan.unknown.at(call.op)));
    if (std::ranges::count(started.plan.ops, call.op, &PlannedOp::op) == 0)
      throw InputError(text("{}: the backend {} has no kernel for {}; choose one with --backend", call.origin,
                            backend, call.op));
  }
  runner.use(started);
  std::vector<Shrunk> all;
  int64_t dropped = 0;
  for (const Unit& unit : started.plan.units) {
    for (const Case& call : unit_cases(job, unit, *started.backend, dropped))
      all.push_back(shrink(job, runner, call, check, seconds));
  }
  return all;
}

}  // namespace

std::string describe_conditions(const std::vector<std::string>& conditions) {
  if (conditions.empty()) return "No layout, size, value or option was found to matter.";
  const std::string all_but_last = join({conditions.begin(), conditions.end() - 1}, ", ");
  return text("It fails only when {}{}{}.", all_but_last, all_but_last.empty() ? "" : " and ",
              conditions.back());
}

std::vector<Shrunk> shrink_job(const Job& job, std::optional<Check> check, double seconds) {
  return run_in_child("the server of the backend " + job.backends[0],
                      [&](Activity& activity) { return shrink_here(job, check, seconds, activity); });
}

}  // namespace crossref::harness
