#include "harness/gradient/judge.h"

#include <algorithm>
#include <cmath>

#include "harness/accuracy.h"
#include "opinfo/settings.h"

namespace crossref {
namespace {

constexpr int draws = 16;

std::size_t parts_of(const Array& array) { return is_complex(array.dtype) ? 2 : 1; }

double size_at(const Array& array, std::size_t i) {
  return is_complex(array.dtype) ? std::hypot(array.real[2 * i], array.real[2 * i + 1])
                                 : std::abs(array.real[i]);
}

/// Each gradient is linear in the incoming ones, so it is at least as sensitive as it is large. Most
/// derivatives are also differences, such as 1 - y^2, of terms as large as the usual element.
Output as_wanted(const Array& gradient) {
  Output want{.value = gradient, .cancels = std::vector<double>(gradient.numel())};
  std::vector<double> sizes;
  for (int64_t i = 0; i < gradient.numel(); ++i) {
    const double size = want.cancels[i] = size_at(gradient, i);
    if (!std::isfinite(size)) want.allow(i, Leeway::any);
    if (std::isfinite(size) && size > 0) sizes.push_back(size);
  }
  if (sizes.empty()) return want;
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  for (double& size : want.cancels) size += *middle;
  return want;
}

class Judge {
 public:
  Judge(const Trial& trial, const std::vector<std::string>& leaves, const Incoming& incoming,
        const Gradients& got, const Gradients& want)
      : trial_(trial),
        args_(trial.inputs.values),
        leaves_(leaves),
        incoming_(incoming),
        got_(got),
        coarsest_(coarsest_dtype(want.values, incoming)),
        is_pointwise_(is_pointwise()) {
    for (const Array& gradient : want.values) {
      want_.push_back(as_wanted(gradient));
      spreads_.emplace_back(gradient.real.size());
    }
  }

  /// A result that is NaN or infinite has no derivative. False if that may reach any gradient.
  bool leave_out_nonfinite() {
    for (std::size_t output = 0; output < incoming_.size(); ++output) {
      const Array& result = trial_.first.outputs[output].value;
      for (int64_t i = 0; !incoming_[output].is_none() && i < result.numel(); ++i) {
        if (std::isfinite(size_at(result, i))) continue;
        if (!is_pointwise_) return false;
        for (Output& want : want_) {
          if (want.value.sizes == result.sizes) {
            want.allow(i, Leeway::any);
          } else {
            want.leeway.assign(want.value.numel(), Leeway::any);
          }
        }
      }
    }
    return true;
  }

  /// Where the least move makes a gradient jump, any subgradient is right. False if that may reach any.
  bool leave_out_kinks(const Twin& twin) {
    bool has_kink = false;
    for (const double step : {0x1p-44, -0x1p-44}) {
      const std::optional<Gradients> near = twin(nudged(args_, {.step = step}), incoming_);
      for (std::size_t leaf = 0; near && leaf < want_.size(); ++leaf) {
        Output& want = want_[leaf];
        for (std::size_t i = 0; i < want.value.real.size(); ++i) {
          const auto element = static_cast<int64_t>(i / parts_of(want.value));
          const double jump = std::abs(near->values[leaf].real[i] - want.value.real[i]);
          if (jump <= 0x1p-16 * want.cancels[element] + 0x1p-60) continue;
          want.allow(element, Leeway::any);
          has_kink = true;
        }
      }
    }
    return is_pointwise_ || !has_kink;
  }

  /// Draws that are still to come count as no change, so what passes with some passes with all.
  void add_draws(const Twin& twin, int first, int count) {
    const DType dtype = coarsest_ == DType::float64 ? DType::float32 : coarsest_;
    for (const Gradients& draw : twin.noisy(args_, incoming_, dtype, first, count)) {
      for (std::size_t leaf = 0; leaf < want_.size(); ++leaf) {
        Output& want = want_[leaf];
        for (std::size_t i = 0; i < want.value.real.size(); ++i) {
          const double change = (draw.values[leaf].real[i] - want.value.real[i]) / unit_roundoff(dtype);
          if (!std::isfinite(change)) want.allow(static_cast<int64_t>(i / parts_of(want.value)), Leeway::any);
          spreads_[leaf][i] = std::hypot(spreads_[leaf][i], change / std::sqrt(draws));
        }
      }
    }
  }

  [[nodiscard]] GradientVerdict verdict() const {
    bool informs = false;
    for (std::size_t leaf = 0; leaf < want_.size(); ++leaf) {
      const Noise noise{.pointwise = is_pointwise_,
                        .terms = terms(want_[leaf].value),
                        .intermediate = intermediate_roundoff(),
                        .sensitivity = spreads_[leaf]};
      Comparison comparison =
          compare(got_.values[leaf], want_[leaf], noise, text("the gradient of '{}': ", leaves_[leaf]));
      const std::vector<Leeway>& open = want_[leaf].leeway;
      informs =
          informs || (!comparison.swamped && (open.empty() || std::ranges::count(open, Leeway::none) > 0));
      if (comparison.findings.failures.empty()) continue;
      Failure failure = std::move(comparison.findings.failures[0]);
      failure.check = Check::gradient;
      if (failure.witness) failure.witness->argument = leaves_[leaf];
      return {.failure = std::move(failure)};
    }
    return {.unchecked = informs ? "" : "kinks or rounding noise swamp the gradients"};
  }

 private:
  /// Whether each element of the result depends on one element of each argument, in the same place.
  [[nodiscard]] bool is_pointwise() const {
    const Subject& subject = trial_.subject;
    if (subject.composition)
      return !subject.info.accuracy.reduces || subject.info.accuracy.reduces(args_) == 1;
    const Operator* op = subject.likeness ? find_operator(subject.likeness->model_schema().name) : subject.op;
    return op->pointwise || (!op->is_aten && !subject.info.accuracy.reduces);
  }

  /// A gradient sums over whatever its argument is used for.
  [[nodiscard]] int64_t terms(const Array& leaf) const {
    const Accuracy& accuracy = trial_.subject.info.accuracy;
    int64_t count =
        accuracy.reduces && !is_pointwise_ ? std::max(accuracy.reduces(args_), longest_dimension(args_)) : 1;
    for (const Args::Value& seed : incoming_) {
      if (!seed.is_none())
        count = std::max(count, seed.as<Array>()->numel() / std::max<int64_t>(leaf.numel(), 1));
    }
    return count;
  }

  [[nodiscard]] double intermediate_roundoff() const {
    const Settings& settings = trial_.call.settings;
    if (trial_.subject.info.accuracy.matrix_product) {
      if (coarsest_ == DType::float32 && setting(settings, "tf32") == "true")
        return 2 * unit_roundoff(DType::float16);
      if (setting(settings, "reduced_precision_reductions") == "true") return 4 * unit_roundoff(coarsest_);
    }
    return unit_roundoff(coarsest_);
  }

  const Trial& trial_;
  const Args& args_;
  const std::vector<std::string>& leaves_;
  const Incoming& incoming_;
  const Gradients& got_;
  DType coarsest_;
  bool is_pointwise_;
  Outputs want_;
  std::vector<std::vector<double>> spreads_;
};

}  // namespace

DType coarsest_dtype(const std::vector<Array>& gradients, const Incoming& incoming) {
  DType coarsest = DType::float64;
  const auto count = [&](DType dtype) {
    if (facts(dtype).precision < facts(coarsest).precision)
      coarsest = is_complex(dtype) ? DType::float32 : dtype;
  };
  for (const Array& gradient : gradients) count(gradient.dtype);
  for (const Args::Value& seed : incoming) {
    if (!seed.is_none()) count(seed.as<Array>()->dtype);
  }
  return coarsest;
}

GradientVerdict judge_gradients(const Trial& trial, const std::vector<std::string>& leaves, const Twin& twin,
                                const Incoming& incoming, const Gradients& got, const Gradients& want) {
  Judge judge(trial, leaves, incoming, got, want);
  if (!judge.leave_out_nonfinite()) return {.unchecked = "the result is not finite"};
  // What follows only widens the limits, and costs many backward passes.
  GradientVerdict verdict = judge.verdict();
  if (!verdict.failure) return verdict;
  if (!judge.leave_out_kinks(twin)) return {.unchecked = "the inputs lie on a kink"};
  judge.add_draws(twin, 0, 2);
  verdict = judge.verdict();
  if (!verdict.failure) return verdict;
  judge.add_draws(twin, 2, draws - 2);
  return judge.verdict();
}

}  // namespace crossref
