#include "harness/checks/gradient/gradient_check.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "harness/backends/backend.h"
#include "harness/checks/gradient/absence.h"
#include "harness/checks/gradient/judge.h"
#include "harness/checks/gradient/obstacle.h"
#include "harness/checks/gradient/selection.h"
#include "harness/checks/gradient/vanishing.h"
#include "harness/checks/launch_check.h"
#include "harness/checks/value_check.h"
#include "harness/torch/autograd/backward.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/settings.h"

namespace crossref::harness {
namespace {

void keep_used(const std::vector<bool>& used, Inputs& incoming) {
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (used[i]) continue;
    (*incoming.specs.items[0].value.as<Value::List>())[i] = none;
    (*incoming.values.items[0].value.as<Incoming>())[i] = none;
  }
}

/// Zeroes the incoming gradient in the rows where the kernel may have broken a tie differently. There it
/// computes another function of the inputs, but the other rows can still be checked.
void leave_out(const Undecided& undecided, Inputs& incoming) {
  Incoming& seeds = *incoming.values.items[0].value.as<Incoming>();
  for (std::size_t i = 0; i < std::min(undecided.size(), seeds.size()); ++i) {
    Array* seed = seeds[i].as<Array>();
    if (seed == nullptr || is_complex(seed->dtype)) continue;
    // Zero the full row, because an element whose value is unchanged may still have other derivatives.
    const int64_t width = seed->rank() < 2 ? 1 : seed->sizes.back();
    int64_t done = 0;
    for (const int64_t place : undecided[i]) {
      if (place < done || place >= seed->numel()) continue;
      done = (place / width + 1) * width;
      std::fill_n(seed->real.begin() + (done - width), width, 0.0);
    }
  }
}

}  // namespace

/// The state of the check that lasts from case to case. The nested class Run checks one case, and its methods
/// return false when there is no point in trying another layout of the incoming gradients.
class GradientCheck {
 public:
  GradientCheck(Backend& backend, std::vector<Regex> refuses);

  /// Returns false if no backward pass was tried.
  bool check(CheckContext& context);

 private:
  class Run;

  void run_on_either_stream(CheckContext& context);

  bool differentiates_;
  Backward backward_;
  std::vector<Regex> refuses_;
  DrawCache draws_;
  /// Pairs of an ATen op and an argument that has no derivative.
  std::set<std::pair<std::string, std::string>> constants_;
};

class GradientCheck::Run {
 public:
  Run(GradientCheck& check, const Trial& trial, const Undecided& undecided, Result& result,
      const std::function<void(Phase)>& enter, bool prefers_side_stream)
      : check_(check),
        enter_(enter),
        trial_(trial),
        undecided_(undecided),
        has_undecided_(!std::ranges::all_of(undecided, &std::vector<int64_t>::empty)),
        op_(*trial.subject.op),
        args_(trial.inputs.values),
        findings_(result.findings),
        eager_only_(result.eager_only),
        is_declared_(op_.is_aten || op_.autograd == Autograd::own),
        works_in_place_(setting(trial.call.settings, "inplace_backward") == "true"),
        prefers_side_stream_(prefers_side_stream),
        leaves_(leaves_of(trial.subject, trial.inputs.specs)) {
    std::erase_if(
        leaves_, [&](const std::string& leaf) { return check.constants_.contains({op_.schema.name, leaf}); });
    if (!op_.is_aten && trial.want != nullptr &&
        std::ranges::any_of(op_.schema.parameters, &Parameter::written)) {
      results_ = pair_outputs(trial.first, *trial.want);
      for (const Output& output : *trial.want) targets_.push_back(output.writes);
    } else {
      for (const ObservedTensor& output : trial.first.outputs) results_.push_back(&output);
    }
  }

  [[nodiscard]] bool used_side_stream() const { return used_side_stream_; }

  void in_each_layout() {
    std::vector<TensorSpec> results;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const bool is_scratch = !targets_.empty() && !targets_[i].empty() && (*trial_.want)[i].absent;
      results.push_back(
          results_[i] == nullptr || !results_[i]->defined || is_scratch
              ? TensorSpec{.dtype = DType::boolean}
              : TensorSpec{.dtype = results_[i]->value.dtype, .sizes = results_[i]->value.sizes});
    }
    const bool is_drawn = trial_.call.grads[0].as<std::string>() != nullptr;
    if (is_drawn && std::ranges::all_of(results, is_whole, &TensorSpec::dtype)) {
      if (!op_.is_aten) skip(Skip::no_backward_pass, "no result takes a gradient");
      return;
    }
    const Case dense{.grads = {"contiguous"}};
    // Single elements of an expanded gradient cannot be zeroed, so use a contiguous one when there are ties.
    const auto layouts = incoming_gradients(is_drawn && has_undecided_ ? dense : trial_.call, results);
    const bool has_several_leaves = leaves_.size() > 1;
    // Finite differences cost several reference calls, and for an ATen op they give the same answer in every
    // layout and dtype, so only some of its cases take them.
    const bool takes_differences =
        !op_.is_aten || (facts(trial_.dtype.value()).precision == 24 && trial_.call.axis != Axis::layout);
    for (const auto& [layout, seeds] : layouts) {
      if (has_written_ && layout.starts_with("expanded")) continue;
      if (!with(layout, seeds,
                layout.empty() || layout == "contiguous" || (layouts.size() == 1 && takes_differences)))
        break;
    }
    if (is_refused_ && is_drawn && layouts[0].first != "contiguous")
      with("contiguous", incoming_gradients(dense, results)[0].second, takes_differences);
    if (op_.is_aten) return;
    const auto* asked = trial_.call.grads[0].as<std::string>();
    if (has_several_leaves && asked != nullptr && *asked == every_layout)
      again(Usage::each_leaf_alone, layouts[0].first, layouts[0].second);
    if (!trial_.inputs.earlier.items.empty()) again(Usage::two_layers, layouts[0].first, layouts[0].second);
    // The check passed only in part. Findings::skip() would mark all of it as skipped, so add the notes
    // directly.
    if (!findings_.passed(Check::gradient)) return;
    if (shares_fault_) findings_.skips.push_back({Check::gradient, shared_fault(), Skip::no_reference});
    if (!excused_.empty()) {
      findings_.skips.push_back({.check = Check::gradient,
                                 .reason = text("the op gives no gradient to {}", join(excused_, ", ")),
                                 .kind = Skip::no_backward_pass});
    }
  }

 private:
  /// The ways in which a model may call the op.
  enum class Usage : uint8_t { plain, each_leaf_alone, two_layers };

  [[nodiscard]] std::string shared_fault() const {
    return text("PyTorch's own backward pass is wrong in {}, in the reference too",
                name(trial_.dtype.value()));
  }

  void again(Usage usage, const std::string& layout, const Value::List& seeds) {
    if (!findings_.passed(Check::gradient)) return;
    usage_ = usage;
    with(layout, seeds, /*takes_slopes=*/true);
  }

  bool with(const std::string& layout, const Value::List& seeds, bool takes_slopes) {
    layout_ = layout == "contiguous" ? "" : layout;
    is_refused_ = false;
    Inputs incoming = make_inputs({{incoming_name, seeds}}, trial_.call.seed);
    if (!layout.empty()) leave_out(undecided_, incoming);
    std::optional<Gradients> got = run_kernel(trial_.inputs, incoming);
    if (!got) return is_refused_;
    keep_used(got->used, incoming);
    // Among the layouts, only an expanded one changes the values of the incoming gradient.
    const bool is_expanded = layout.starts_with("expanded");
    const auto is_same = [](const Array& one, const Array& other) { return one.real == other.real; };
    if (!is_expanded && !op_.is_aten && std::ranges::equal(got->values, accepted_, is_same)) return true;
    const Twin twin(trial_.subject, leaves_);
    const Incoming& values = incoming.values.list(incoming_name);
    if (!want_ || is_expanded || was_expanded_) want_ = twin(args_, values);
    was_expanded_ = is_expanded;
    if (!want_ && !twin.is_the_op() && drop_constants(values)) return with(layout, seeds, takes_slopes);
    if (!want_)
      return (takes_slopes || !op_.is_aten) &&
             check_by_differences(incoming, coarsest_dtype(got->values, values));
    if (want_->used != got->used) {
      keep_used(want_->used, incoming);
      got = run_kernel(trial_.inputs, incoming);
      if (!got || !want_) return is_refused_;
    }
    const GradientTrial both{trial_, results_, leaves_, values, *got, *want_};
    GradientVerdict verdict{.failure = find_missing(both)};
    if (!verdict.failure) verdict = judge_gradients(both, twin, check_.draws_, findings_);
    const Slopes slopes = needs_slopes(twin, verdict, takes_slopes)
                              ? compare_slopes(trial_.subject, args_, values, leaves_, twin, DType::float64)
                              : Slopes();
    if (!slopes.leaf.empty())
      return twin.is_the_op() ? fail(slopes)
                              : check_by_differences(incoming, coarsest_dtype(got->values, values));
    if (verdict.failure) return fail(*std::move(verdict.failure));
    if (twin.is_the_op() && !slopes.decided && layout_.empty() &&
        coarsest_dtype(got->values, values) == DType::float64) {
      skip(Skip::no_reference, "the only reference is this very backward pass");
    } else if (!verdict.unchecked.empty()) {
      verdict.shares_fault ? skip(Skip::no_reference, shared_fault())
                           : skip(Skip::uninformative, verdict.unchecked);
    } else {
      findings_.pass(Check::gradient);
      eager_only_ = eager_only_ || verdict.eager_only;
      if (verdict.eager_only) findings_.use(Allowance::eager_rounding);
      if (verdict.approximates_sines) findings_.use(Allowance::approximate_sine);
      if (!trial_.subject.info.derivative.by_convention.empty())
        findings_.use(Allowance::gradient_by_convention);
      shares_fault_ = shares_fault_ || verdict.shares_fault;
    }
    if (!is_expanded) accepted_ = std::move(got->values);
    return true;
  }

  /// Drops the leaves for which PyTorch refuses to differentiate the reference. Returns whether it dropped
  /// any.
  bool drop_constants(const Incoming& incoming) {
    return std::erase_if(leaves_, [&](const std::string& leaf) {
             return !is_trainable(trial_.subject, leaf) &&
                    Twin(trial_.subject, {leaf}).refuses(args_, incoming);
           }) > 0;
  }

  /// Whether the reference gradients need to be confirmed by finite differences.
  [[nodiscard]] bool needs_slopes(const Twin& twin, const GradientVerdict& verdict, bool takes_slopes) const {
    if (!trial_.subject.info.derivative.by_convention.empty()) return false;
    if (twin.is_the_op()) return takes_slopes;
    // The derivative of a registry op is questioned only when it disagrees with the kernel.
    if (trial_.subject.likeness) return verdict.failure.has_value();
    // A reference made of LibTorch ops has the gradient that its author intends, including any detach().
    if (want_->is_builtin)
      return verdict.failure && verdict.failure->witness && is_zero(verdict.failure->witness->argument);
    return takes_slopes || verdict.failure;
  }

  /// Whether the reference gradient is all zero, as it is when item() hides the argument from autograd.
  [[nodiscard]] bool is_zero(const std::string& leaf) const {
    const Array& gradient = want_->values[std::ranges::find(leaves_, leaf) - leaves_.begin()];
    return std::ranges::all_of(gradient.real, [](double x) { return x == 0; });
  }

  /// Fails a leaf that got no gradient. Rounding cannot explain that, unless the true gradient is 0.
  [[nodiscard]] std::optional<Failure> find_missing(const GradientTrial& both) const {
    if (missing_.empty()) return std::nullopt;
    const std::vector<std::vector<double>> vanishing = vanishing_terms(both);
    for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      const Array& want = want_->values[leaf];
      const auto clear =
          std::ranges::find_if(want.real, [](double x) { return std::isfinite(x) && std::abs(x) > 0x1p-30; });
      if (!missing_.contains(leaves_[leaf]) || !vanishing[leaf].empty() || clear == want.real.end()) continue;
      Shape sizes = want.sizes;
      if (is_complex(want.dtype)) sizes.push_back(2);
      return Failure{
          .check = Check::gradient,
          .message =
              text("the gradient of '{0}' is missing: the backward pass gives None, or '{0}' is detached\n"
                   "If it is meant to be a constant, detach it in the reference too",
                   leaves_[leaf]),
          .witness = Witness{.argument = leaves_[leaf],
                             .index = coordinates(sizes, clear - want.real.begin()),
                             .want = text("{}", *clear),
                             .tolerance = std::abs(*clear) / 2}};
    }
    return std::nullopt;
  }

  bool skip(Skip kind, const std::string& why) {
    findings_.skip(Check::gradient, why, kind);
    return false;
  }

  bool fail(Failure failure) {
    if (!layout_.empty())
      failure.message = text("with the incoming gradient {}, {}", layout_, failure.message);
    if (usage_ == Usage::each_leaf_alone) {
      const std::string& leaf = failure.witness ? failure.witness->argument : failed_alone_;
      failure.message = text("when only {} requires a gradient, {}",
                             leaf.empty() ? "one argument" : text("'{}'", leaf), failure.message);
    } else if (usage_ == Usage::two_layers) {
      failure.message = "after a second forward pass on other tensors, " + failure.message;
    }
    // A single call with the case's own incoming gradients would not reproduce this failure.
    if (usage_ == Usage::two_layers || has_undecided_) failure.witness.reset();
    failure.incoming_layout = layout_;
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

  BackwardRun attempt(const Inputs& inputs, const Inputs& incoming, const std::vector<std::string>& leaves,
                      bool traces = false) {
    enter_(Phase::backward);
    // Other layouts and finite differences repeat the first call's launches, and keep the ordinary stream.
    const bool is_new_call = !has_run_ || usage_ == Usage::each_leaf_alone;
    BackwardRun run = check_.backward_.run(op_, inputs, incoming,
                                           {.leaves = leaves,
                                            .targets = targets_,
                                            .watches_results = !op_.is_aten && !works_in_place_,
                                            .traces_leaves = traces,
                                            .between = usage_ == Usage::two_layers ? &trial_.inputs : nullptr,
                                            .keeps_results = !op_.is_aten && !has_run_,
                                            .prefers_side_stream = prefers_side_stream_ && is_new_call});
    used_side_stream_ = used_side_stream_ || run.used_side_stream;
    if (!run.execution.findings.failed(Check::memory)) enter_(Phase::reference);
    return run;
  }

  /// Runs once for each leaf and merges the runs. If one of them goes wrong, returns that run alone.
  BackwardRun attempt_each_alone(const Inputs& inputs, const Inputs& incoming) {
    BackwardRun all{.pass = {.used = used_, .went_forward = true}};
    for (const std::string& leaf : leaves_) {
      BackwardRun run = attempt(inputs, incoming, {leaf});
      Execution& execution = run.execution;
      if (execution.raised || !execution.declined.empty() || !execution.findings.failures.empty()) {
        failed_alone_ = leaf;
        return run;
      }
      all.execution.outputs.push_back(std::move(execution.outputs[0]));
      all.pass.is_handwritten.push_back(run.pass.is_handwritten.at(0));
      all.execution.arguments.merge(execution.arguments);
      all.pass.overwrites_result = all.pass.overwrites_result || run.pass.overwrites_result;
    }
    return all;
  }

  /// Runs the kernel's backward pass, and drops the leaves that have no derivative formula. Returns nullopt
  /// if it has skipped or failed the check.
  std::optional<Gradients> run_kernel(const Inputs& inputs, const Inputs& incoming) {
    BackwardRun run = leaves_.empty()                    ? BackwardRun()
                      : usage_ == Usage::each_leaf_alone ? attempt_each_alone(inputs, incoming)
                                                         : attempt(inputs, incoming, leaves_);
    has_run_ = true;
    if (!gives_right_results(run)) return std::nullopt;
    const std::size_t count = leaves_.size();
    if (run.execution.raised && lacks_formula(*run.execution.raised) && !is_refusal(run) && count > 1 &&
        usage_ == Usage::plain) {
      std::erase_if(leaves_, [&](const std::string& leaf) {
        const std::optional<Raised> raised = attempt(inputs, incoming, {leaf}).execution.raised;
        if (raised && op_.is_aten && raised->message.find("not differentiable") != std::string::npos)
          check_.constants_.emplace(op_.schema.name, leaf);
        return raised && lacks_formula(*raised);
      });
      if (!leaves_.empty()) run = attempt(inputs, incoming, leaves_);
    }
    if (!backward_ran_cleanly(run)) return std::nullopt;
    Gradients gradients = collect(run, inputs, incoming);
    if (leaves_.size() != count) want_.reset();
    if (!leaves_.empty()) return gradients;
    skip(Skip::no_backward_pass, "it has no backward pass");
    return std::nullopt;
  }

  /// A kernel may take another path when an input requires grad, so its results are checked again.
  bool gives_right_results(BackwardRun& run) {
    const std::vector<ObservedTensor>& plain = trial_.first.outputs;
    std::optional<Execution> training;
    for (std::size_t i = 0; i < std::min(run.results.size(), plain.size()) && trial_.want != nullptr; ++i) {
      std::optional<Array>& own = run.results[i];
      if (!own || (own->real == plain[i].value.real && own->whole == plain[i].value.whole)) continue;
      if (!training) training = trial_.first;
      training->outputs[i].value = *std::move(own);
    }
    if (!training) return true;
    Result result;
    check_values(trial_.of(*training), result);
    if (result.findings.failures.empty()) return true;
    const Failure& wrong = result.findings.failures[0];
    findings_.fail(
        {.check = Check::gradient,
         .message = "when an input requires a gradient, the result itself is wrong: " + wrong.message,
         .allowed_by = wrong.allowed_by});
    return false;
  }

  /// Gathers the gradients, with zeros for a missing one. Drops the leaves that are not expected to get any.
  Gradients collect(BackwardRun& run, const Inputs& inputs, const Inputs& incoming) {
    used_ = run.pass.used;
    Gradients gradients{.used = used_};
    std::vector<std::string> kept;
    std::optional<Pass> traced;
    missing_.clear();
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      ObservedTensor& seen = run.execution.outputs[i];
      const Array& leaf = tensor_named(args_, leaves_[i]);
      if (!seen.defined && !op_.is_aten) {
        const bool is_by_name =
            is_constant_by_convention(leaves_[i]) && !is_trainable(trial_.subject, leaves_[i]);
        // A kernel on raw pointers offers no backward pass, even if a few ops follow it.
        const bool may_be_raw = !is_by_name && !is_declared_ && !run.pass.is_custom && usage_ == Usage::plain;
        if (may_be_raw && !traced) traced = attempt(inputs, incoming, leaves_, /*traces=*/true).pass;
        if ((is_by_name && usage_ == Usage::plain) ||
            (may_be_raw && (traced->flows.empty() || !traced->flows[i]))) {
          excused_.push_back(text("'{}'", leaves_[i]));
          continue;
        }
        missing_.insert(leaves_[i]);
      }
      kept.push_back(leaves_[i]);
      gradients.is_handwritten.push_back(run.pass.is_handwritten.at(i));
      gradients.values.push_back(seen.defined ? std::move(seen.value) : Array::zeros(leaf.dtype, leaf.sizes));
    }
    leaves_ = std::move(kept);
    return gradients;
  }

  [[nodiscard]] bool is_refusal(const BackwardRun& run) const {
    return std::ranges::any_of(check_.refuses_, [&](const Regex& refusal) {
      return refusal.found_in(run.execution.raised->message);
    });
  }

  bool backward_ran_cleanly(const BackwardRun& run) {
    const Execution& execution = run.execution;
    findings_.merge({.imprecise = execution.findings.imprecise});
    const char* pass = run.failed_forward ? "forward" : "backward";
    for (const Failure& failure : execution.findings.failures)
      fail({.check = failure.check, .message = text("in the {} pass, {}", pass, failure.message)});
    if (!execution.findings.failures.empty()) return false;
    if (!execution.declined.empty()) return skip(Skip::declined, execution.declined);
    // The backward pass may be the only one with a GPU kernel.
    if (execution.findings.passed(Check::gpu)) findings_.pass(Check::gpu);
    if (execution.raised) return report_error(run);
    // An op that only compares or counts has nothing to check.
    if (std::ranges::count(run.pass.used, true) == 0)
      return op_.is_aten ? false : skip(Skip::no_backward_pass, "it has no backward pass");
    if (run.pass.is_opaque_to_autograd && !is_declared_)
      return skip(Skip::no_backward_pass, "autograd does not see what it computes");
    const std::string written = overwritten(run);
    if (written.empty()) return true;
    if (!works_in_place_ && !has_written_) {
      fail({.check = Check::gradient,
            .message = text(
                "the backward pass writes into {}\nIf that is by design, declare it with inplace_backward",
                written)});
    }
    has_written_ = true;
    return !overwrites_shared_memory(run) || skip(Skip::undefined, shared_memory);
  }

  bool report_error(const BackwardRun& run) {
    const std::string& message = run.execution.raised->message;
    is_refused_ = is_refusal(run);
    if (is_refused_) return skip(Skip::refused, "refused: " + first_line(message));
    // An op that has run a backward pass for one layout must do so for every layout.
    if (lacks_formula(*run.execution.raised) ? accepted_.empty() || op_.is_aten
                                             : has_no_backward_pass(run, is_declared_))
      return skip(Skip::no_backward_pass, "it has no backward pass: " + first_line(message));
    if (works_in_place_ && message.find("single memory location") != std::string::npos)
      return skip(Skip::undefined, shared_memory);
    return fail({.check = Check::gradient, .message = "the backward pass raises: " + message});
  }

  /// Names a tensor that the backward pass changed and the forward pass did not, or returns "".
  [[nodiscard]] std::string overwritten(const BackwardRun& run) const {
    for (const auto& [name, touched] : run.execution.arguments) {
      const std::string parameter = name.substr(0, name.find('['));
      const Parameter* known = op_.schema.find(parameter);
      if (touched.changed && (known == nullptr || !known->written) && !trial_.first.arguments.contains(name))
        return known != nullptr ? text("'{}'", name) : "its " + parameter;
    }
    return run.pass.overwrites_result ? "the result of the forward pass" : "";
  }

  /// Whether it wrote a tensor whose elements share memory, so that the gradients depend on the order of
  /// writes.
  [[nodiscard]] bool overwrites_shared_memory(const BackwardRun& run) const {
    bool found = false;
    trial_.inputs.specs.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
      const bool is_shared = !tensor.view_of.empty() || is_expanded(tensor.sizes, tensor.actual_strides());
      found = found || (is_shared && run.execution.arguments.contains(name));
    });
    for (const auto& [name, touched] : run.execution.arguments)
      found = found || (name.starts_with(incoming_name) &&
                        is_expanded(touched.after.value.sizes, touched.after.value.strides));
    return found;
  }

  /// Checks the kernel's gradients by finite differences alone, when autograd gives no float64 reference.
  bool check_by_differences(const Inputs& incoming, DType dtype) {
    if (facts(dtype).precision < 24)
      return skip(Skip::no_reference, "it has no backward pass in float64 to compare with");
    const Differentiate kernel = [&](const Args& point, const Incoming& seeds) {
      // Expanded or overlapping tensors cannot hold arbitrary values, so make them dense.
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
    if (!slopes.decided)
      return skip(Skip::uninformative, "kinks or rounding noise swamp the finite differences");
    findings_.pass(Check::gradient);
    return true;
  }

  static constexpr const char* shared_memory = "it works in place, on a tensor whose elements share memory";

  GradientCheck& check_;
  const std::function<void(Phase)>& enter_;
  const Trial& trial_;
  const Undecided& undecided_;
  bool has_undecided_;
  const Operator& op_;
  const Args& args_;
  Findings& findings_;
  bool& eager_only_;
  bool is_declared_;  ///< The op says that it has a backward pass.
  bool works_in_place_;
  bool prefers_side_stream_;
  bool used_side_stream_ = false;
  std::vector<std::string> leaves_;
  std::vector<const ObservedTensor*> results_;
  std::vector<std::string> targets_;  ///< See PassPlan::targets.
  std::set<std::string> missing_;     ///< The leaves that got no gradient in the last run.
  std::string layout_;                ///< The layout of the incoming gradients, or "" if they are contiguous.
  std::vector<std::string> excused_;  ///< The quoted names of the leaves that get no gradient and need none.
  std::vector<bool> used_;            ///< Pass::used of the last run that gave gradients.
  Usage usage_ = Usage::plain;
  std::string failed_alone_;  ///< The leaf whose own run went wrong, if one did.
  std::optional<Gradients> want_;
  std::vector<Array> accepted_;  ///< Gradients that were judged already, in another layout.
  bool was_expanded_ = false;
  bool is_refused_ = false;
  bool has_written_ = false;
  bool has_run_ = false;
  bool shares_fault_ = false;  ///< See GradientVerdict::shares_fault.
};

GradientCheck::GradientCheck(Backend& backend, std::vector<Regex> refuses)
    : differentiates_(backend.differentiates()), backward_(backend), refuses_(std::move(refuses)) {}

/// A side stream costs a sound kernel no further pass. Only after a failure does the ordinary stream tell
/// whether the stream was its cause.
void GradientCheck::run_on_either_stream(CheckContext& context) {
  Result& result = context.result;
  const Findings before = result.findings;
  Run first(*this, context.trial, context.undecided, result, context.enter, /*prefers_side_stream=*/true);
  first.in_each_layout();
  if (!first.used_side_stream() || result.findings.failures.size() == before.failures.size() ||
      result.findings.failed(Check::memory) || !context.executor.healthy())
    return;
  Result plain{.findings = before};
  try {
    Run(*this, context.trial, context.undecided, plain, context.enter, /*prefers_side_stream=*/false)
        .in_each_layout();
  } catch (const TooLarge&) {
    return;
  }
  if (plain.findings.failures.size() == before.failures.size()) {
    for (const Failure& failure : result.findings.failures) {
      if (!before.failed(failure.check)) fail_in_mode("on a side stream", failure, plain.findings);
    }
  }
  result.findings = std::move(plain.findings);
}

bool GradientCheck::check(CheckContext& context) {
  const Trial& trial = context.trial;
  Result& result = context.result;
  const Subject& subject = trial.subject;
  const Case& call = trial.call;
  const auto skip = [&](Skip kind, const std::string& why) {
    result.findings.skip(Check::gradient, why, kind);
    return false;
  };
  if (call.grads.empty() && (subject.op->is_aten || leaves_of(subject, trial.inputs.specs).empty()))
    return false;
  if (const std::optional<SkippedCheck> obstacle = gradient_obstacle(subject, call, differentiates_))
    return skip(obstacle->kind, obstacle->reason);
  if (call.grads.empty()) return false;
  if (setting(call.settings, "gradients") != "true")
    return !subject.op->is_aten && skip(Skip::other, "the setting 'gradients' is off");
  if (const std::optional<SkippedCheck> obstacle = gradient_obstacle(trial, result))
    return skip(obstacle->kind, obstacle->reason);
  try {
    // The caller may be Python code that has turned autograd off.
    outside_inference_mode([&] { run_on_either_stream(context); });
  } catch (const TooLarge& error) {
    skip(Skip::too_large, error.what());
  }
  return true;
}

CaseCheck gradient_check(Backend& backend, std::vector<Regex> refuses) {
  return [check = std::make_shared<GradientCheck>(backend, std::move(refuses))](CheckContext& context) {
    const Findings& findings = context.result.findings;
    if (check->check(context))
      context.spoiled = context.spoiled || findings.failed(Check::memory) || !context.executor.healthy();
    return Next::go_on;
  };
}

}  // namespace crossref::harness
