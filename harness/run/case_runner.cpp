#include "harness/run/case_runner.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/input_error.h"
#include "base/python_interpreter.h"
#include "harness/checks/checks.h"
#include "harness/checks/gradient/gradient_check.h"
#include "harness/torch/environment.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/spec/spec_subject.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/settings.h"

namespace crossref::harness {

namespace {

/// A written argument that overlaps another, so that the result depends on the order of the writes. Only a
/// pointwise op may write the very tensor that it reads. Empty if there is none.
std::string overlapping_target(const Subject& subject, const Arguments& args) {
  std::string found;
  args.for_each_tensor([&](const std::string& name, const TensorSpec& target) {
    if (!subject.op->schema.find(name.substr(0, name.find('[')))->written) return;
    args.for_each_tensor([&](const std::string& other_name, const TensorSpec& other) {
      const bool share = (target.view_of.empty() ? name : target.view_of) ==
                         (other.view_of.empty() ? other_name : other.view_of);
      const bool meet = target.offset < other.storage_elements() && other.offset < target.storage_elements();
      const bool same = target.offset == other.offset && target.sizes == other.sizes &&
                        target.actual_strides() == other.actual_strides();
      if (other_name != name && share && meet && (!same || subject.info.accuracy.reduces)) found = name;
    });
  });
  return found;
}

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

}  // namespace

/// What the reference says of a call.
struct CaseRunner::Expectation {
  enum class Kind : uint8_t { values, invalid, undefined, unknown };

  const Subject* subject = nullptr;
  Kind kind = Kind::unknown;
  Outputs outputs;
  std::string why;  ///< For every kind but `values`.

  static Expectation of(const Subject& subject, const Inputs& inputs) {
    const Args& args = inputs.values;
    if (!subject.info.reference) return {.subject = &subject, .why = subject.no_reference};
    try {
      if (const std::string target = overlapping_target(subject, inputs.specs); !target.empty())
        throw Undefined(text("'{}' overlaps another argument", target));
      if (subject.reference == ReferenceKind::eigen) require_covered_dtypes(subject.info, args);
      return {.subject = &subject, .kind = Kind::values, .outputs = subject.info.reference(args)};
    } catch (const Invalid& error) {
      return {.subject = &subject, .kind = Kind::invalid, .why = error.what()};
    } catch (const Undefined& error) {
      return {.subject = &subject,
              .kind = Kind::undefined,
              .why = text("the op does not define the result: {}", error.what())};
    } catch (const Uncovered& error) {
      if (subject.reference == ReferenceKind::eigen && subject.op->is_aten && !subject.likeness)
        return of(fallback_subject(subject.op->schema.name), inputs);
      return {.subject = &subject, .why = error.what()};
    }
  }

  void keep_returns(std::size_t count) {
    std::size_t seen = 0;
    std::erase_if(outputs, [&](const Output& output) { return output.writes.empty() && ++seen > count; });
  }

  static void require_covered_dtypes(const OpInfo& info, const Args& args) {
    args.for_each_tensor([&](const std::string& argument, const Array& input) {
      // No formula reads its values, and an op on real numbers may have a complex result.
      if (argument == "out") return;
      if ((is_complex(input.dtype) && std::ranges::none_of(info.dtypes, is_complex)) ||
          input.dtype == DType::uint64)
        throw Uncovered(text("the reference takes no {}", name(input.dtype)));
    });
  }
};

Result empty_result(const Case& call, const std::string& backend) {
  const std::optional<DType> dtype = tested_dtype(call);
  return {.op = call.op,
          .backend = backend,
          .dtype = dtype ? std::string(name(*dtype)) : "none",
          .sample = call.sample,
          .tags = tags_of(call),
          .required = call.required};
}

CaseRunner::CaseRunner(Backend& backend, std::string backend_name, std::vector<Regex> refuses,
                       std::function<void(Phase)> on_phase)
    : executor_(backend),
      gradient_(std::make_shared<GradientCheck>(backend, refuses, on_phase)),
      backend_name_(std::move(backend_name)),
      refuses_(std::move(refuses)),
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
    if (skipped.check == Check::gpu && result.unchecked.empty() && !result.findings.passed(Check::gpu))
      result.leave_unchecked(Skip::declined, skipped.reason);
  }
  if (!result.unchecked.empty()) result.findings.skip(Check::element, result.unchecked, result.skip);
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

void CaseRunner::check_raised(const Case& call, const Operator& op, const Raised& raised,
                              const Expectation& expected, Result& result) const {
  using Kind = Expectation::Kind;
  const bool must_raise = call.outcome == Outcome::error ||
                          (call.outcome == Outcome::as_reference && expected.kind == Kind::invalid);
  const bool may_raise = call.outcome == Outcome::either || expected.kind == Kind::undefined ||
                         std::ranges::any_of(expected.outputs, &Output::may_raise);
  const std::string cause = first_line(raised.message);
  // A kernel that refuses a dtype raises on invalid input of that dtype too, which shows nothing.
  if (std::ranges::any_of(refuses_, [&](const Regex& refusal) { return refusal.found_in(raised.message); })) {
    result.leave_unchecked(Skip::refused, "refused: " + cause);
  } else if (!must_raise && op.is_aten && raised.unsupported) {
    result.leave_unchecked(Skip::unsupported, "unsupported: " + cause);
  } else if (must_raise || may_raise) {
    result.findings.pass(Check::error);
  } else if (expected.kind == Kind::invalid) {
    result.leave_unchecked(Skip::no_reference, "the case asks for a value, but is invalid: " + expected.why);
  } else if (expected.kind == Kind::unknown && op.is_aten && call.outcome != Outcome::value) {
    result.leave_unchecked(Skip::no_reference,
                           "the kernel raises, and no reference says whether the call is valid: " + cause);
  } else {
    result.findings.fail(Check::error, "it raises on valid input: " + raised.message);
    result.refusal = raised.message;
  }
}

void CaseRunner::check(const Case& call, const Inputs& inputs, Result& result) {
  using Kind = Expectation::Kind;
  const Subject& subject = find_subject(call.op, call.like, call.spec);
  const Operator& op = *subject.op;

  std::vector<std::string> watched = subject.info.writes;
  for (const Parameter& parameter : op.schema.parameters) {
    if (parameter.written && std::ranges::count(op.schema.returns, parameter.name) == 0)
      watched.push_back(parameter.name);
  }
  apply_settings(call.settings);
  allow_expensive_reference(!call.required.empty());

  // Only its reference knows whether a spec's sample is valid, and a kernel may crash on one that is not.
  std::optional<Expectation> known;
  if (call.outcome == Outcome::error) {
    known = {.subject = &subject, .kind = Kind::invalid, .why = "the case says so"};
  } else if (subject.reference == ReferenceKind::spec) {
    on_phase_(Phase::validation);
    known = Expectation::of(subject, inputs);
    result.reference = name(subject.reference);
    vet_reference(call, inputs, known->outputs, known->why);
    if (known->kind == Kind::unknown || (known->kind == Kind::invalid && call.outcome == Outcome::value)) {
      result.leave_unchecked(Skip::no_reference, known->why);
      return;
    }
  }

  const bool is_random = static_cast<bool>(subject.info.random.misfit);
  on_phase_(Phase::kernel);
  if (is_random) executor_.seed(call.seed);
  const Execution first = executor_.run(op, inputs, watched, first_poison, call.repeat);
  const bool returned = !first.raised && first.declined.empty();
  on_phase_(Phase::kernel);
  if (is_random) executor_.seed(call.seed);
  const Execution second =
      returned ? executor_.run(op, inputs, watched, second_poison, call.repeat) : Execution();
  Findings& findings = result.findings;
  findings = first.findings;
  // The second run is there for its other poison. It would word the same damage with other numbers.
  if (findings.failures.empty()) findings.merge(second.findings);
  const std::optional<Raised>& raised = first.raised ? first.raised : second.raised;
  const bool broke_device = raised && !executor_.healthy();
  spoiled_ = findings.failed(Check::memory) || broke_device;
  // A device reports an illegal access as an error, but it is no refusal. An assertion is how it raises.
  if (broke_device && raised->message.find("device-side assert") == std::string::npos) {
    result.leave_unchecked(Skip::died, "the device's context is lost");
    return findings.fail(Check::crash, "it broke the device's context: " + raised->message);
  }
  if (!first.declined.empty()) {
    findings.passes.reset();
    result.leave_unchecked(Skip::declined, first.declined);
    return;
  }
  findings.pass(Check::crash);
  findings.pass(Check::timeout);

  // After a stray write, any crash is the kernel's doing.
  if (!spoiled_) on_phase_(Phase::reference);
  Expectation expected = known ? *std::move(known) : Expectation::of(subject, inputs);
  if (subject.likeness && subject.likeness->has_open_results())
    expected.keep_returns(std::max<std::size_t>(first.outputs.size(), 1));
  result.reference = name(expected.subject->reference);
  if (first.raised) return check_raised(call, op, *first.raised, expected, result);
  if (expected.kind == Kind::invalid &&
      (call.outcome == Outcome::error || call.outcome == Outcome::as_reference)) {
    return findings.fail(Check::error, call.outcome == Outcome::error
                                           ? "it takes invalid input without raising"
                                           : "it takes invalid input without raising: " + expected.why);
  }
  findings.pass(Check::error);

  const Trial trial{.subject = *expected.subject,
                    .inputs = inputs,
                    .call = call,
                    .dtype = tested_dtype(call),
                    .device = executor_.device(),
                    .first = first,
                    .second = call.repeat && !second.raised ? first : second,
                    .want = expected.kind == Kind::values ? &expected.outputs : nullptr};
  Undecided undecided;
  if (trial.want != nullptr) {
    undecided = check_values(trial, result);
    if (call.repeat && !second.raised && findings.failures.empty()) check_values(trial.of(second), result);
  } else {
    result.leave_unchecked(expected.kind == Kind::undefined ? Skip::undefined : Skip::no_reference,
                           expected.kind == Kind::invalid
                               ? "the reference finds the call invalid: " + expected.why
                               : expected.why);
  }
  if (expected.kind == Kind::undefined) return;
  if (is_random && trial.want != nullptr) {
    on_phase_(Phase::kernel);
    check_randomness(trial, executor_, result);
    on_phase_(Phase::reference);
  }
  check_effects(trial, findings);
  if (call.repeat) {
    findings.passes.reset(static_cast<std::size_t>(Check::determinism));
    findings.skip(Check::determinism, "the two runs of a repeated case give different blocks");
  }
  std::optional<Execution> meta;
  // Fake tensors know more of ATen's ops than the dispatcher does.
  if (op.meta != MetaKernel::none || (op.is_aten && has_python())) {
    if (!spoiled_) on_phase_(Phase::meta);
    meta = run_on_meta(op, inputs, trial.device, first.outputs);
    if (!spoiled_) on_phase_(Phase::reference);
  }
  check_layout(trial, meta, findings);
  if (gradient_->check(trial, undecided, result))
    spoiled_ = findings.failed(Check::memory) || (findings.failed(Check::gradient) && !executor_.healthy());
  if (!result.unchecked.empty() || !findings.failures.empty() || call.repeat || is_random) return;
  on_phase_(Phase::kernel);
  const auto modes = executor_.run_in_other_modes(op, inputs, watched);
  on_phase_(Phase::reference);
  check_other_modes(trial, modes, findings);
  spoiled_ = findings.failed(Check::gpu) || (!modes.empty() && !findings.passed(Check::gpu));
}

}  // namespace crossref::harness
