#include "harness/gradient/check.h"

#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <cmath>

#include "harness/backend.h"
#include "harness/gradient/judge.h"
#include "opinfo/case_file.h"

namespace crossref {
namespace {

/// A -inf is a mask.
bool is_moderate(const Args& args) {
  bool moderate = true;
  args.for_each_tensor([&](const std::string&, const Array& input) {
    moderate = moderate && std::ranges::all_of(input.real, [](double x) {
                 return (std::abs(x) <= 0x1p20 && std::abs(x) >= 0x1p-200) || x == 0 || x == -HUGE_VAL;
               });
  });
  return moderate;
}

/// Whether the kernel has read the call in another way than the formula, as it may where rounding picks a
/// pixel. Its derivative is then that of another function.
bool has_chosen_otherwise(const Trial& trial) {
  const auto& settle = trial.subject.info.accuracy.choice.settle;
  if (!settle || trial.want == nullptr) return false;
  Outputs settled = *trial.want;
  const std::vector<const Seen*> seen = pair_outputs(trial.first, settled);
  std::vector<Array> got;
  for (std::size_t i = 0; i < settled.size(); ++i) {
    const Array& own = settled[i].value;
    const bool fits =
        seen[i] != nullptr && seen[i]->value.dtype == own.dtype && seen[i]->value.sizes == own.sizes;
    got.push_back(fits ? seen[i]->value : own);
  }
  settle(trial.inputs.values, got, settled);
  const auto is_near = [](double one, double other) {
    return !(std::abs(one - other) > 0x1p-20 * std::abs(other));
  };
  return !std::ranges::equal(settled, *trial.want, [&](const Output& one, const Output& other) {
    return std::ranges::equal(one.value.real, other.value.real, is_near);
  });
}

/// Whether autograd says that there is no formula, which is no wrong one.
bool lacks_formula(const Raised& raised) {
  const auto says = [&](const char* words) { return raised.message.find(words) != std::string::npos; };
  return raised.unsupported || says("not differentiable") || says("not implemented") ||
         says("NotImplementedError") || says("no autograd formula") || says("automatic differentiation") ||
         says("must implement either") || says("which is not supported") ||
         says("fork-based multiprocessing");
}

void keep_used(const std::vector<bool>& used, Inputs& incoming) {
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (used[i]) continue;
    (*incoming.specs.items[0].value.as<Value::List>())[i] = none;
    (*incoming.values.items[0].value.as<Incoming>())[i] = none;
  }
}

}  // namespace

/// The check of one case.
class GradientCheck::Run {
 public:
  Run(GradientCheck& check, const Trial& trial, Findings& findings)
      : check_(check),
        trial_(trial),
        op_(*trial.subject.op),
        args_(trial.inputs.values),
        findings_(findings),
        is_declared_(op_.is_aten || op_.autograd == Autograd::own),
        leaves_(leaves_of(trial.subject, trial.inputs.specs)) {
    std::erase_if(
        leaves_, [&](const std::string& leaf) { return check.constants_.contains({op_.schema.name, leaf}); });
  }

  /// False if no other layout of the incoming gradients needs a try.
  bool with(const std::string& layout, const Value::List& seeds, bool takes_slopes) {
    label_ = layout.empty() || layout == "contiguous" ? "" : text("with the incoming gradient {}, ", layout);
    Inputs incoming = make_inputs({{incoming_name, seeds}}, trial_.call.seed);
    std::optional<Gradients> got = run_kernel(trial_.inputs, incoming);
    if (!got) return false;
    keep_used(got->used, incoming);
    const Twin twin(trial_.subject, leaves_);
    const Incoming& values = incoming.values.list(incoming_name);
    // Only shared elements make the values depend on the layout.
    if (!want_ || layout.starts_with("expanded") || was_expanded_) want_ = twin(args_, values);
    was_expanded_ = layout.starts_with("expanded");
    if (!want_) return takes_slopes && by_slopes_alone(incoming, coarsest_dtype(got->values, values));
    if (want_->used != got->used) {
      keep_used(want_->used, incoming);
      got = run_kernel(trial_.inputs, incoming);
      if (!got) return false;
    }
    GradientVerdict verdict = judge_gradients(trial_, leaves_, twin, values, *got, *want_);
    const bool by_convention = !trial_.subject.info.derivative.by_convention.empty();
    // The derivative of a registry op is in doubt only when it accuses this one. A spec may name any op.
    const bool needs_slopes = !by_convention && ((takes_slopes && !trial_.subject.likeness) ||
                                                 (verdict.failure && !twin.is_the_op()));
    const Slopes slopes = needs_slopes
                              ? compare_slopes(trial_.subject, args_, values, leaves_, twin, DType::float64)
                              : Slopes();
    if (!slopes.leaf.empty())
      return twin.is_the_op() ? fail(slopes) : by_slopes_alone(incoming, coarsest_dtype(got->values, values));
    if (verdict.failure) return fail(*std::move(verdict.failure));
    if (twin.is_the_op() && !slopes.decided && label_.empty() &&
        coarsest_dtype(got->values, values) == DType::float64)
      verdict.unchecked = "the only reference is this very backward pass";
    verdict.unchecked.empty() ? findings_.pass(Check::gradient)
                              : findings_.skip(Check::gradient, verdict.unchecked);
    return true;
  }

 private:
  bool skip(const std::string& why) {
    findings_.skip(Check::gradient, why);
    return false;
  }

  bool fail(Failure failure) {
    failure.message = label_ + failure.message;
    findings_.fail(std::move(failure));
    return false;
  }

  bool fail(const Slopes& slopes) {
    return fail(
        {.check = Check::gradient,
         .message = text("the gradient of '{}' is not the derivative of the reference\nalong one direction "
                         "it gives a slope of {:.7g}, and finite differences give {:.7g}",
                         slopes.leaf, slopes.derived, slopes.measured),
         .witness = Witness{.argument = slopes.leaf}});
  }

  BackwardRun attempt(const Inputs& inputs, const Inputs& incoming, const std::vector<std::string>& leaves) {
    check_.on_phase_(Phase::backward);
    BackwardRun run = check_.backward_.run(op_, inputs, incoming, leaves);
    if (!run.execution.findings.failed(Check::memory)) check_.on_phase_(Phase::reference);
    return run;
  }

  /// Drops the leaves that have no formula. Nothing if it has skipped or failed the check.
  std::optional<Gradients> run_kernel(const Inputs& inputs, const Inputs& incoming) {
    BackwardRun run = leaves_.empty() ? BackwardRun() : attempt(inputs, incoming, leaves_);
    if (run.execution.raised && lacks_formula(*run.execution.raised) && leaves_.size() > 1) {
      std::erase_if(leaves_, [&](const std::string& leaf) {
        const std::optional<Raised> raised = attempt(inputs, incoming, {leaf}).execution.raised;
        if (raised && op_.is_aten && raised->message.find("not differentiable") != std::string::npos)
          check_.constants_.emplace(op_.schema.name, leaf);
        return raised && lacks_formula(*raised);
      });
      if (!leaves_.empty()) run = attempt(inputs, incoming, leaves_);
    }
    if (!is_sound(run)) return std::nullopt;
    Gradients gradients{.used = run.used};
    std::vector<std::string> reached;
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      Seen& seen = run.execution.outputs[i];
      const Array& leaf = tensor_named(args_, leaves_[i]);
      if (!seen.defined && !is_declared_) continue;
      reached.push_back(leaves_[i]);
      gradients.values.push_back(seen.defined ? std::move(seen.value) : Array::zeros(leaf.dtype, leaf.sizes));
    }
    if (reached != leaves_) want_.reset();
    leaves_ = std::move(reached);
    return gradients;
  }

  bool is_sound(const BackwardRun& run) {
    const Execution& execution = run.execution;
    for (const Failure& failure : execution.findings.failures)
      findings_.fail(failure.check, text("{}in the backward pass, {}", label_, failure.message));
    if (!execution.findings.failures.empty()) return false;
    if (!execution.declined.empty()) return skip(execution.declined);
    if (execution.raised) {
      // A function that never claimed a backward pass may well refuse tensors that ask for one.
      if (lacks_formula(*execution.raised) || (!is_declared_ && label_.empty()))
        return skip("it has no backward pass: " + first_line(execution.raised->message));
      return fail(
          {.check = Check::gradient, .message = "the backward pass raises: " + execution.raised->message});
    }
    // An op that only compares or counts has nothing to check.
    if (std::ranges::count(run.used, true) == 0) return op_.is_aten ? false : skip("it has no backward pass");
    if (run.is_blind && !is_declared_) return skip("autograd does not see what it computes");
    for (const auto& [name, touched] : execution.arguments) {
      const std::string parameter = name.substr(0, name.find('['));
      const Parameter* known = op_.schema.find(parameter);
      if (touched.changed && (known == nullptr || !known->written) &&
          !trial_.first.arguments.contains(name)) {
        return fail({.check = Check::gradient,
                     .message = text("the backward pass writes into {}",
                                     known != nullptr ? text("'{}'", name) : "its " + parameter)});
      }
    }
    return true;
  }

  /// For an op that autograd cannot follow in float64.
  bool by_slopes_alone(const Inputs& incoming, DType dtype) {
    if (facts(dtype).precision < 24) return skip("it has no backward pass in float64 to compare with");
    const Differentiate kernel = [&](const Args& point, const Incoming& seeds) {
      // Dense tensors hold any values.
      Inputs dense{trial_.inputs.specs, point};
      Inputs dense_seeds{incoming.specs, {{incoming_name, seeds}}};
      for (std::size_t i = 0; i < seeds.size(); ++i) {
        if (seeds[i].is_none()) (*dense_seeds.specs.items[0].value.as<Value::List>())[i] = none;
      }
      for (Inputs* inputs : {&dense, &dense_seeds}) {
        inputs->specs.for_each_tensor([](const std::string&, TensorSpec& tensor) {
          if (!tensor.view_of.empty() || is_expanded(tensor.sizes, tensor.actual_strides()))
            tensor = {.dtype = tensor.dtype, .sizes = tensor.sizes};
        });
        inputs->values.for_each_tensor([&](const std::string& name, Array& array) {
          inputs->specs.for_each_tensor([&](const std::string& own, const TensorSpec& tensor) {
            if (own == name) array.strides = tensor.actual_strides();
          });
        });
      }
      const std::vector<std::string> before = leaves_;
      const std::optional<Gradients> gradients = run_kernel(dense, dense_seeds);
      return leaves_ == before ? gradients : std::nullopt;
    };
    const Slopes slopes = compare_slopes(trial_.subject, args_, incoming.values.list(incoming_name),
                                         std::vector(leaves_), kernel, dtype);
    if (!slopes.leaf.empty()) return fail(slopes);
    if (!slopes.decided) return skip("kinks or rounding noise swamp the finite differences");
    findings_.pass(Check::gradient);
    return true;
  }

  GradientCheck& check_;
  const Trial& trial_;
  const Operator& op_;
  const Args& args_;
  Findings& findings_;
  bool is_declared_;  ///< The op says that it has a backward pass.
  std::vector<std::string> leaves_;
  std::string label_;
  std::optional<Gradients> want_;
  bool was_expanded_ = false;
};

GradientCheck::GradientCheck(Backend& backend, std::function<void(Phase)> on_phase)
    : differentiates_(backend.differentiates()), backward_(backend), on_phase_(std::move(on_phase)) {}

void GradientCheck::check(const Trial& trial, Findings& findings) {
  const Subject& subject = trial.subject;
  const std::string why_not = !differentiates_ ? "autograd does not run on this backend"
                              : subject.op->autograd == Autograd::none ? "it has no backward pass"
                              : !is_moderate(trial.inputs.values)      ? "the inputs are extreme"
                                                                       : subject.info.derivative.unchecked;
  if (!why_not.empty()) return findings.skip(Check::gradient, why_not);
  if (has_chosen_otherwise(trial))
    return findings.skip(Check::gradient, "rounding decides what the op selects");
  std::vector<TensorSpec> results;
  results.reserve(trial.first.outputs.size());
  for (const Seen& output : trial.first.outputs)
    results.push_back(
        {.dtype = output.defined ? output.value.dtype : DType::boolean, .sizes = output.value.sizes});
  if (std::ranges::all_of(results, is_whole, &TensorSpec::dtype) &&
      trial.call.grads[0].as<std::string>() != nullptr)
    return;
  // The caller may be Python code that has turned autograd off.
  const c10::InferenceMode inference(false);
  Run run(*this, trial, findings);
  const auto layouts = incoming_gradients(trial.call, results);
  for (const auto& [layout, seeds] : layouts) {
    // The slopes of ATen's ops are the same in every layout and dtype, and cost a few references.
    const bool is_news =
        facts(trial.dtype.value()).precision == 24 && !trial.call.sample.starts_with("layout/");
    const bool takes_slopes =
        !subject.op->is_aten || layout.empty() || layout == "contiguous" || (layouts.size() == 1 && is_news);
    if (!run.with(layout, seeds, takes_slopes)) return;
  }
}

}  // namespace crossref
