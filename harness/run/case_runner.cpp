#include "harness/run/case_runner.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/input_error.h"
#include "harness/cases/find_subject.h"
#include "harness/checks/check_list.h"
#include "harness/torch/environment.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/python_calls.h"
#include "harness/torch/spec/spec_subject.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/settings.h"

namespace crossref::harness {

namespace {

/// Triton's interpreter takes milliseconds for each row, so a sound kernel would run into the timeout. The
/// rows lie along `dim`, or else along the last dimension.
void limit_interpreted_rows(const Arguments& args) {
  constexpr int64_t most_rows = 4096;
  const auto* dim = args.get_if<int64_t>("dim");
  args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
    const int64_t rank = std::ssize(tensor.sizes);
    if (rank == 0) return;
    const int64_t along = dim != nullptr && *dim >= -rank && *dim < rank ? (*dim + rank) % rank : rank - 1;
    if (numel(tensor.sizes) > most_rows * tensor.sizes[along])
      throw TooLarge(text("Triton's interpreter is too slow for more than {} rows", most_rows));
  });
}

/// The arguments that the op may write and does not return.
std::vector<std::string> written_arguments(const Subject& subject) {
  const Schema& schema = subject.op->schema;
  std::vector<std::string> names = subject.info.writes;
  for (const Parameter& parameter : schema.parameters) {
    if (parameter.written && std::ranges::count(schema.returns, parameter.name) == 0)
      names.push_back(parameter.name);
  }
  return names;
}

/// Adds the result of one more autotune configuration. A case is only as good as its worst.
void add_configuration(Result own, Result& all) {
  if (!own.findings.failures.empty() || (!own.unchecked.empty() && all.unchecked.empty())) {
    all = std::move(own);
    return;
  }
  all.eager_only = all.eager_only || own.eager_only;
  all.rmse = std::max(all.rmse, own.rmse);
  all.noise = std::max(all.noise, own.noise);
  all.findings.merge({.allowances = own.findings.allowances, .imprecise = own.findings.imprecise});
}

}  // namespace

Result empty_result(const Case& call, const std::string& backend) {
  const std::optional<DType> dtype = tested_dtype(call);
  return {.op = call.op,
          .backend = backend,
          .dtype = dtype ? std::string(name(*dtype)) : "none",
          .sample = call.sample,
          .tags = tags_of(call),
          .required = call.required};
}

CaseRunner::CaseRunner(Backend& backend, std::string backend_name, const std::vector<Regex>& refuses,
                       std::function<void(Phase)> on_phase)
    : executor_(backend),
      checks_(make_checks(backend, refuses)),
      backend_name_(std::move(backend_name)),
      on_phase_(std::move(on_phase)) {}

Result CaseRunner::run(const Case& call) {
  Result result = record(call, [&](Result& found) {
    on_phase_(Phase::inputs);
    const std::string& origin = call.origin.empty() ? call.sample : call.origin;
    const Operator& op = *find_operator(call.op);
    Inputs inputs{.specs = bind_arguments(op.schema, call.args, origin)};
    if (op.is_interpreted && call.required.empty() && call.origin.empty())
      limit_interpreted_rows(inputs.specs);
    try {
      inputs = make_inputs(std::move(inputs.specs), call.seed);
      inputs.earlier = make_inputs(call.earlier, call.seed).values;
    } catch (const InputError& error) {
      throw InputError(text("{}: {}", origin, error.what()));
    }
    check(call, inputs, found);
  });
  // A plain function promises only its values, so these checks do not apply, and are no skips.
  std::erase_if(result.findings.skips, [&](const SkippedCheck& skipped) {
    constexpr std::array of_ops = {Check::alias, Check::meta, Check::stride, Check::memory_format};
    return std::ranges::count(of_ops, skipped.check) > 0 && find_operator(call.op)->is_plain;
  });
  if (!result.findings.failures.empty()) result.case_json = write_case(call);
  return result;
}

Result CaseRunner::run(const Case& call, const Inputs& inputs) {
  return record(call, [&](Result& found) { check(call, inputs, found); });
}

std::optional<Result> CaseRunner::judge_abort(const Case& call, const Death& death) {
  // HIP names the trap of an assertion so. An illegal access has other words.
  const std::size_t trap = death.message.find("HSA_STATUS_ERROR_EXCEPTION");
  if (death.check != Check::crash || death.phase != Phase::kernel || trap == std::string::npos)
    return std::nullopt;
  assertion_ = {.message = "a device-side assertion ended the process: " + death.message.substr(trap)};
  Result result = run(call);
  assertion_.reset();
  return result;
}

Result CaseRunner::record(const Case& call, const std::function<void(Result&)>& checks) const {
  const auto start = std::chrono::steady_clock::now();
  Result result = empty_result(call, backend_name_);
  try {
    checks(result);
  } catch (const TooLarge& error) {
    result.leave_unchecked(Skip::too_large, error.what());
  }
  // Values that no GPU kernel computed say nothing of one.
  for (const SkippedCheck& skipped : result.findings.skips) {
    if (skipped.check == Check::gpu && skipped.kind == Skip::not_run && result.unchecked.empty())
      result.leave_unchecked(Skip::declined, skipped.reason);
  }
  if (!result.unchecked.empty()) result.findings.skip(Check::element, result.unchecked, result.skip);
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

std::optional<CaseRunner::Runs> CaseRunner::run_twice(const Subject& subject, const Case& call,
                                                      const Inputs& inputs,
                                                      const std::vector<std::string>& watched,
                                                      Result& result) {
  const auto run = [&](std::byte poison) {
    if (assertion_) return Execution{.raised = assertion_};
    on_phase_(Phase::kernel);
    if (subject.info.random.misfit) executor_.seed(call.seed);
    return executor_.run(*subject.op, inputs, watched, poison, call.repeat);
  };
  Runs runs{.first = run(first_poison)};
  if (!runs.first.raised && runs.first.declined.empty()) runs.second = run(second_poison);
  Findings& findings = result.findings;
  findings = runs.first.findings;
  // The second run would report the same damage again, with the other poison's numbers.
  if (findings.failures.empty()) findings.merge(runs.second.findings);
  const bool ended_early = runs.first.raised || runs.second.raised || findings.failed(Check::crash);
  spoiled_ = findings.failed(Check::memory) || (ended_early && !assertion_ && !executor_.healthy());
  if (findings.failed(Check::crash)) {
    findings.passes.reset();
    result.leave_unchecked(Skip::died, "the device's context is lost");
    return std::nullopt;
  }
  if (!runs.first.declined.empty()) {
    findings.passes.reset();
    result.leave_unchecked(Skip::declined, runs.first.declined);
    return std::nullopt;
  }
  findings.pass(Check::crash);
  findings.pass(Check::timeout);
  return runs;
}

void CaseRunner::check(const Case& call, const Inputs& inputs, Result& result) {
  using Kind = Expectation::Kind;
  const Subject& subject = find_subject(call.op, call.like, call.spec);
  apply_settings(call.settings);
  allow_expensive_reference(!call.required.empty());
  spoiled_ = false;

  std::optional<Expectation> expected;
  if (call.outcome == Outcome::error) {
    expected = {.subject = &subject, .kind = Kind::invalid, .why = "the case says so"};
  } else if (subject.reference == ReferenceKind::spec) {
    // Only the reference knows whether a spec's sample is valid, and a kernel may crash on one that is not.
    on_phase_(Phase::validation);
    expected = expectation_of(subject, inputs);
    result.reference = name(subject.reference);
    require_usable_reference(call, inputs, expected->outputs, expected->why);
    if (expected->kind == Kind::unknown ||
        (expected->kind == Kind::invalid && call.outcome == Outcome::value))
      return result.leave_unchecked(Skip::no_reference, expected->why);
  }

  for (int64_t index = 0, count = 1; index < count && result.findings.failures.empty() && !spoiled_;
       ++index) {
    Result own = empty_result(call, backend_name_);
    const Autotuned tuned = with_autotune_configuration(
        *subject.op, index, [&] { run_checks(subject, call, inputs, expected, index == 0 ? result : own); });
    count = std::max(count, tuned.configurations);
    if (index > 0) add_configuration(std::move(own), result);
    for (Failure& failure : result.findings.failures) {
      if (!tuned.chosen.empty()) failure.message = text("with {}, {}", tuned.chosen, failure.message);
    }
  }
}

void CaseRunner::run_checks(const Subject& subject, const Case& call, const Inputs& inputs,
                            std::optional<Expectation>& expected, Result& result) {
  using Kind = Expectation::Kind;
  const std::vector<std::string> watched = written_arguments(subject);
  const std::optional<Runs> runs = run_twice(subject, call, inputs, watched, result);
  if (!runs) return;

  // After a stray write, any crash is still the kernel's fault.
  if (!spoiled_) on_phase_(Phase::reference);
  if (!expected) expected = expectation_of(subject, inputs);
  if (subject.likeness && subject.likeness->has_open_results())
    expected->keep_returns(std::max<std::size_t>(runs->first.outputs.size(), 1));
  result.reference = name(expected->subject->reference);

  const Trial trial{.subject = *expected->subject,
                    .inputs = inputs,
                    .call = call,
                    .dtype = tested_dtype(call),
                    .device = executor_.device(),
                    .first = runs->first,
                    .second = runs->second,
                    .want = expected->kind == Kind::values ? &expected->outputs : nullptr};
  CheckContext context{.trial = trial,
                       .expected = *expected,
                       .result = result,
                       .executor = executor_,
                       .watched = watched,
                       .enter = on_phase_,
                       .spoiled = spoiled_};
  for (const CaseCheck& check : checks_) {
    if (check(context) == Next::stop) break;
  }
}

}  // namespace crossref::harness
