#include <algorithm>
#include <cmath>

#include "harness/accuracy.h"
#include "harness/checks.h"
#include "harness/sensitivity.h"
#include "opinfo/settings.h"
#include "opinfo/strides.h"

namespace crossref {
namespace {

/// The outcome of comparing every output.
struct Verdict {
  Findings findings;
  std::optional<double> rmse;
  std::optional<double> worst;
  bool swamped = false;
  bool beyond_noise = false;  ///< A floating output that need not be exact is wrong.

  [[nodiscard]] bool passed() const { return findings.failures.empty(); }
};

/// The arguments with each floating scalar, or tensor without dimensions, rounded to `dtype`. Nothing if that
/// changes none.
std::optional<Args> with_rounded_scalars(const Args& args, DType dtype) {
  std::optional<Args> rounded;
  for (const auto& [name, value] : args.items) {
    const auto* tensor = value.as<Array>();
    const bool is_scalar_tensor = tensor != nullptr && tensor->rank() == 0 && is_floating(tensor->dtype);
    const double* number = is_scalar_tensor ? tensor->real.data() : value.as<double>();
    if (number == nullptr || std::isnan(*number) || round_to(dtype, *number) == *number) continue;
    if (!rounded) rounded = args;
    if (is_scalar_tensor) {
      rounded->tensor(name).real[0] = round_to(dtype, *number);
    } else {
      rounded->set(name, round_to(dtype, *number));
    }
  }
  return rounded;
}

/// A pointwise op converts integer operands to the type of its floating result, so they have a sensitivity
/// too.
Args with_floating_integers(Args args, const Seen* result) {
  if (result == nullptr || !is_floating(result->value.dtype)) return args;
  args.for_each_tensor([&](const std::string&, Array& input) {
    if (facts(input.dtype).category != Category::integer) return;
    input = cast(input, DType::float64);
    input.dtype = result->value.dtype;
  });
  return args;
}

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

  /// Why comparing would show nothing. Empty if it would.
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

  Verdict judge() {
    Verdict verdict = compare_all(*trial_.want);
    if (verdict.beyond_noise) {
      // Sensitivity only widens the unit, and costs two references a draw, so it is measured only as needed.
      const bool is_converted = !info_.accuracy.reduces && trial_.subject.reference != ReferenceKind::spec;
      const Args movable = is_converted ? with_floating_integers(args_, got_[0]) : args_;
      Sensitivity sensitivity(info_.reference, movable, *trial_.want);
      for (int draws = 2; draws <= Sensitivity::draws && verdict.beyond_noise; draws *= 4) {
        sensitivity.draw_until(draws);
        slopes_.clear();
        for (std::size_t i = 0; i < got_.size(); ++i) slopes_.push_back(sensitivity.of(i));
        verdict = compare_all(*trial_.want);
      }
    }
    if (verdict.passed() || !trial_.dtype || facts(*trial_.dtype).precision == 53) return verdict;
    for (const DType dtype : {*trial_.dtype, DType::float32}) {
      if (std::optional<Verdict> other = with_scalars_in(dtype); other && other->passed())
        return *std::move(other);
    }
    return verdict;
  }

 private:
  [[nodiscard]] Witness about(std::size_t i, Witness witness) const {
    witness.output = static_cast<int64_t>(i);
    witness.argument = (*trial_.want)[i].writes;
    return witness;
  }

  bool is_comparable(std::size_t i, Findings& findings) const {
    const Output& want = (*trial_.want)[i];
    const std::string label = output_label(*trial_.want, i);
    if (want.absent) return false;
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
    } else if (got != want.value.dtype && got != want.other_dtype) {
      findings.fail({.check = Check::dtype,
                     .message = text("{}got {}, want {}", label, name(got), name(want.value.dtype)),
                     .witness = about(i, {.want = std::string(name(want.value.dtype))})});
    } else {
      findings.pass(Check::dtype);
    }
    return same_category;
  }

  [[nodiscard]] std::optional<Verdict> with_scalars_in(DType dtype) const {
    const std::optional<Args> rounded =
        is_floating(dtype) ? with_rounded_scalars(args_, dtype) : std::nullopt;
    if (!rounded) return std::nullopt;
    try {
      const Outputs want = info_.reference(*rounded);
      const auto sizes = [](const Output& output) { return output.value.sizes; };
      if (std::ranges::equal(want, *trial_.want, {}, sizes, sizes)) return compare_all(want);
    } catch (const std::runtime_error&) {
      return std::nullopt;
    }
    return std::nullopt;
  }

  /// The unit roundoff of what the op may round on its way.
  [[nodiscard]] double intermediate_roundoff() const {
    double input = 0;
    args_.for_each_tensor([&](const std::string&, const Array& array) {
      if (!is_whole(array.dtype)) input = std::max(input, unit_roundoff(array.dtype));
    });
    if (info_.accuracy.matrix_product || (is_fallback_ && info_.accuracy.reduces)) {
      // TF32 has float16's precision, and may cut off in place of rounding.
      if (trial_.dtype == DType::float32 && setting(trial_.call.settings, "tf32") == "true")
        return 2 * unit_roundoff(DType::float16);
      if (setting(trial_.call.settings, "reduced_precision_reductions") == "true") return 4 * input;
    }
    return info_.accuracy.rounds_intermediate.empty() ? 0 : input;
  }

  [[nodiscard]] Noise noise_of(std::size_t i) const {
    const Accuracy& accuracy = info_.accuracy;
    Noise noise{.exact = accuracy.exact && accuracy.exact(args_),
                .pointwise = !accuracy.reduces,
                .terms = accuracy.reduces ? accuracy.reduces(args_) : 1,
                .intermediate = intermediate_roundoff()};
    if (!slopes_.empty()) noise.sensitivity = slopes_[i];
    if (trial_.subject.guesses_terms && accuracy.reduces) {
      const int64_t results = std::max<int64_t>(got_[i]->value.numel(), 1);
      args_.for_each_tensor([&](const std::string&, const Array& input) {
        noise.terms = std::max(noise.terms, input.numel() / results);
      });
    }
    return noise;
  }

  [[nodiscard]] Outputs settled(Outputs want) const {
    std::vector<Array> got;
    for (std::size_t i = 0; i < want.size(); ++i) {
      const bool fits = got_[i] != nullptr && got_[i]->value.dtype == want[i].value.dtype;
      got.push_back(fits ? got_[i]->value : want[i].value);
    }
    info_.accuracy.choice.settle(args_, got, want);
    return want;
  }

  [[nodiscard]] Verdict compare_all(const Outputs& reference) const {
    const Outputs chosen = info_.accuracy.choice.settle ? settled(reference) : Outputs();
    const Outputs& want = info_.accuracy.choice.settle ? chosen : reference;
    Verdict verdict;
    int64_t largest = 0;
    for (std::size_t i = 0; i < want.size(); ++i) {
      if (got_[i] == nullptr) continue;
      const Array& got = got_[i]->value;
      // An output of another dtype is held to the coarser of the two, so that one fault makes one failure.
      std::optional<Output> coarser;
      if (facts(got.dtype).precision < facts(want[i].value.dtype).precision ||
          got.dtype == want[i].other_dtype) {
        coarser = want[i];
        coarser->value.dtype = got.dtype;
      }
      const Noise noise = noise_of(i);
      Comparison comparison = compare(got, coarser ? *coarser : want[i], noise, output_label(want, i));
      for (Failure& failure : comparison.findings.failures) failure.witness = about(i, *failure.witness);
      verdict.findings.merge(comparison.findings);
      verdict.beyond_noise =
          verdict.beyond_noise || (comparison.worst && !comparison.findings.failures.empty());
      verdict.worst = std::max(verdict.worst, comparison.worst);
      if (!verdict.rmse) verdict.rmse = comparison.rmse;
      if (got.numel() > largest) verdict.swamped = comparison.swamped;
      largest = std::max(largest, got.numel());
    }
    return verdict;
  }

  const Trial& trial_;
  const OpInfo& info_;
  const Args& args_;
  std::vector<const Seen*> got_;  ///< Null for an output that cannot be compared.
  bool is_fallback_;
  std::vector<std::vector<double>> slopes_;
};

}  // namespace

std::vector<const Seen*> pair_outputs(const Execution& execution, const Outputs& want) {
  std::vector<const Seen*> got;
  std::size_t next = 0;
  for (const Output& output : want) {
    if (output.writes.empty()) {
      got.push_back(next < execution.outputs.size() ? &execution.outputs[next++] : nullptr);
    } else {
      const auto argument = execution.arguments.find(output.writes);
      got.push_back(argument != execution.arguments.end() ? &argument->second.after : nullptr);
    }
  }
  return got;
}

std::string output_label(const Outputs& want, std::size_t index) {
  if (!want[index].writes.empty()) return text("'{}': ", want[index].writes);
  return want.size() == 1 ? "" : text("output {}: ", index);
}

void check_other_modes(const Trial& trial, const std::vector<std::pair<std::string, Execution>>& modes,
                       Findings& findings) {
  bool all_ran = !modes.empty();
  for (const auto& [way, execution] : modes) {
    if (!execution.declined.empty()) {
      findings.skip(Check::gpu, execution.declined);
      all_ran = false;
    } else if (execution.raised) {
      findings.fail(Check::gpu, text("{}, it raises: {}", way, execution.raised->message));
    } else {
      Result result{.findings = execution.findings};
      check_values(trial.of(execution), result);
      for (const Failure& failure : result.findings.failures) {
        findings.fail(Check::gpu, text("{}, it fails {}: {}", way, name(failure.check), failure.message));
      }
    }
  }
  if (all_ran) findings.pass(Check::gpu);
}

void check_values(const Trial& trial, Result& result) {
  ValueCheck check(trial, result.findings);
  result.unchecked = check.pointless();
  if (!result.unchecked.empty()) return;
  const Verdict verdict = check.judge();
  result.rmse = verdict.rmse;
  result.noise = verdict.worst;
  if (verdict.passed() && verdict.swamped) {
    result.unchecked = "uninformative: rounding noise swamps the result";
  } else {
    result.findings.merge(verdict.findings);
  }
}

}  // namespace crossref
