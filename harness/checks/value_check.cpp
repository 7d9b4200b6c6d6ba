#include "harness/checks/value_check.h"

#include <algorithm>
#include <cmath>

#include "harness/checks/accuracy.h"
#include "harness/checks/nonfinite.h"
#include "harness/checks/verdict.h"
#include "opinfo/case/strides.h"

namespace crossref::harness {
namespace {

class ValueCheck {
 public:
  ValueCheck(const Trial& trial, Findings& findings)
      : trial_(trial),
        info_(trial.subject.info),
        args_(trial.inputs.values),
        got_(pair_outputs(trial.first, *trial.want)),
        is_fallback_(trial.subject.reference == ReferenceKind::aten_float64) {
    const std::optional<Likeness>& likeness = trial.subject.likeness;
    const std::size_t extra = likeness ? likeness->extra_results() : 0;
    const std::size_t returns = std::ranges::count(*trial.want, "", &Output::writes) + extra;
    const bool may_give_more =
        likeness && likeness->has_open_results() && returns < trial.first.outputs.size();
    if (returns != trial.first.outputs.size() && !may_give_more) {
      findings.fail(Check::shape, text("got {} outputs, want {}", trial.first.outputs.size(), returns));
    }
    for (std::size_t i = 0; i < got_.size(); ++i) {
      if (!is_comparable(i, findings)) got_[i] = nullptr;
    }
  }

  Undecided judge(Result& result) const {
    const auto* stepwise = info_.reference.target<Stepwise>();
    const Composition composition = stepwise != nullptr ? stepwise->composition() : Composition();
    const std::size_t earlier_failures = result.findings.failures.size();
    std::string why = pointless();
    const Skip kind = why.empty() ? Skip::other : Skip::undefined;
    result.leave_unchecked(kind, std::move(why));
    Undecided undecided = result.unchecked.empty() ? compare_values(result) : Undecided();
    for (std::size_t i = 0; i < got_.size() && result.findings.failures.size() == earlier_failures; ++i) {
      if (got_[i] != nullptr)
        note_shared_nans(i, shared_nans(composition, args_, got_[i]->value, (*trial_.want)[i]), result);
    }
    return undecided;
  }

 private:
  /// Why a comparison would prove nothing, or "" if it is worth making.
  [[nodiscard]] std::string pointless() const {
    bool defines_any = false;
    bool same_as_kernel = is_fallback_ && !trial_.subject.likeness && trial_.device == "cpu";
    for (std::size_t i = 0; i < got_.size(); ++i) {
      if (got_[i] == nullptr) continue;
      const Output& want = (*trial_.want)[i];
      defines_any = defines_any || want.leeway.empty() ||
                    std::ranges::count(want.leeway, Leeway::any) < std::ssize(want.leeway);
      same_as_kernel = same_as_kernel && got_[i]->value.dtype == want.value.dtype;
    }
    args_.for_each_tensor([&](const std::string&, const Array& input) {
      const bool widened = !is_whole(input.dtype) && facts(input.dtype).precision < 53;
      same_as_kernel = same_as_kernel && !widened && input.strides == contiguous_strides(input.sizes);
    });
    if (!defines_any && !info_.leaves_unset && !info_.random.misfit)
      return "no output has a value to compare";
    return same_as_kernel ? "the only reference is this very kernel, in the same dtype and layout" : "";
  }

  Undecided compare_values(Result& result) const {
    std::vector<const Array*> got;
    got.reserve(got_.size());
    for (const ObservedTensor* seen : got_) got.push_back(seen == nullptr ? nullptr : &seen->value);
    Verdict verdict = ValueJudge(trial_, got).judge();
    if (!verdict.passed() && verdict.beyond_noise) {
      const std::optional<Allowance> missing =
          missing_setting(trial_, trial_.first.findings,
                          [&](const Trial& other) { return ValueJudge(other, got).judge().passed(); });
      for (Failure& failure : verdict.findings.failures) failure.allowed_by = missing;
    }
    result.rmse = verdict.rmse;
    result.noise = verdict.worst;
    if (verdict.out_of_range) {
      result.leave_unchecked(Skip::uninformative,
                             "uninformative: with values this large, a step of the "
                             "reference may overflow float16 in eager PyTorch");
    } else if (verdict.passed() && verdict.swamped) {
      result.leave_unchecked(Skip::uninformative, "uninformative: rounding noise swamps the result");
    } else {
      result.eager_only = result.eager_only || verdict.eager_only;
      result.findings.merge(verdict.findings);
    }
    return std::move(verdict.undecided);
  }

  [[nodiscard]] Witness about(std::size_t i, Witness witness) const {
    witness.output = static_cast<int64_t>(i);
    witness.argument = (*trial_.want)[i].writes;
    return witness;
  }

  /// A second line for a wrong dtype, if the user's own reference may be what is wrong.
  [[nodiscard]] std::string dtype_advice(DType got, const Output& want) const {
    if (trial_.subject.reference != ReferenceKind::spec || !want.writes.empty() || !is_floating(got) ||
        !is_floating(want.value.dtype))
      return "";
    return text(
        "\nthe reference decides the dtype, unless a spec's `returns` does; if the kernel is meant to "
        "return {}, end the reference with `.to(torch.{})`",
        name(got), name(got));
  }

  bool is_comparable(std::size_t i, Findings& findings) const {
    const Output& want = (*trial_.want)[i];
    const std::string label = output_label(*trial_.want, i);
    if (want.absent) {
      if (got_[i] != nullptr && got_[i]->defined && got_[i]->value.numel() > 0)
        findings.use(Allowance::undefined_output);
      return false;
    }
    if (got_[i] == nullptr || !got_[i]->defined || got_[i]->value.sizes != want.value.sizes) {
      const std::string got =
          got_[i] != nullptr && got_[i]->defined ? "sizes " + bracketed(got_[i]->value.sizes) : "no tensor";
      findings.fail({.check = Check::shape,
                     .message = text("{}got {}, want {}", label, got, bracketed(want.value.sizes)),
                     .witness = about(i, {.want = bracketed(want.value.sizes)})});
      return false;
    }
    findings.pass(Check::shape);
    const DType got = got_[i]->value.dtype;
    const bool same_category = facts(got).category == facts(want.value.dtype).category;
    if (is_fallback_ && same_category && !is_whole(got)) {
      findings.skip(Check::dtype, "the op has no dtype rule in the registry");
    } else if (got != want.value.dtype && got != want.other_dtype &&
               (got != DType::float32 || !may_be_float32(trial_, want))) {
      findings.fail({.check = Check::dtype,
                     .message = text("{}got {}, want {}{}", label, name(got), name(want.value.dtype),
                                     dtype_advice(got, want)),
                     .witness = about(i, {.want = std::string(name(want.value.dtype))})});
    } else {
      findings.pass(Check::dtype);
      if (got != want.value.dtype)
        findings.use(got == want.other_dtype ? Allowance::other_dtype : Allowance::float32_result);
    }
    return same_category;
  }

  /// Handles NaNs that the kernel and the reference both produce. In a quantised result that is a bug, since
  /// it should saturate. Elsewhere the input may be outside the op's domain, so the case is skipped.
  void note_shared_nans(std::size_t i, const std::vector<int64_t>& shared, Result& result) const {
    if (shared.empty()) return;
    const Array& got = got_[i]->value;
    if (facts(got.dtype).bytes > 1) {
      result.eager_only = false;
      return result.leave_unchecked(
          Skip::shared_nan, "the kernel makes a NaN of finite input, and so does the reference, as by 0 / 0");
    }
    result.leave_unchecked(Skip::other, "");
    result.findings.fail(
        Check::nonfinite,
        text("{}{}\nthe input is finite; the reference has the same fault, such as a scale of 0",
             output_label(*trial_.want, i), describe_places(got.sizes, shared, "quantised to NaN")));
  }

  const Trial& trial_;
  const OpInfo& info_;
  const Args& args_;
  std::vector<const ObservedTensor*> got_;  ///< Null for an output that cannot be compared.
  bool is_fallback_;
};

}  // namespace

Undecided check_values(const Trial& trial, Result& result) {
  return ValueCheck(trial, result.findings).judge(result);
}

void check_shapes_and_dtypes(const Trial& trial, Findings& findings) {
  const ValueCheck check(trial, findings);
}

Next value_check(CheckContext& context) {
  using Kind = Expectation::Kind;
  const Trial& trial = context.trial;
  const Expectation& expected = context.expected;
  Result& result = context.result;
  if (expected.kind == Kind::undefined) {
    result.leave_unchecked(Skip::undefined, expected.why);
    return Next::stop;
  }
  if (expected.kind != Kind::values) {
    const std::string lead = expected.kind == Kind::invalid ? "the reference finds the call invalid: " : "";
    result.leave_unchecked(Skip::no_reference, lead + expected.why);
    return Next::go_on;
  }
  context.undecided = check_values(trial, result);
  // The two runs of a repeated case return different blocks of the output, so both are compared.
  if (trial.call.repeat && !trial.second.raised && result.findings.failures.empty())
    check_values(trial.of(trial.second), result);
  return Next::go_on;
}

}  // namespace crossref::harness
