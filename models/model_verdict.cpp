#include "models/model_verdict.h"

#include <algorithm>

#include "harness/checks/accuracy.h"
#include "opinfo/case/settings.h"
#include "opinfo/graph/rewrite.h"

namespace crossref::models {

using namespace harness;

namespace {

constexpr double ratio_limit = 3;
/// A gradient's error comes from a few of its terms, so it varies more between sound kernels.
constexpr double training_ratio_limit = 7;
/// For a result that is zero but for rounding, such as the gradient of a bias before a batch norm. It is all
/// error, and that of a serial sum is tens of times that of a pairwise one.
constexpr double cancellation_ratio_limit = 100;
constexpr double small_output_margin = 8;
/// The share of an integer output that rounding may change, as it does near the ties of an argmax.
constexpr double changed_share = 0.05;

class Judge {
 public:
  Judge(const Graph& graph, const std::vector<Deviation>& baseline, const Settings& settings)
      : graph_(graph),
        baseline_(baseline),
        tf32_(setting(settings, "tf32") == "true"),
        training_(!graph.nodes.empty() && graph.nodes[0].step > 0),
        ratio_(training_ ? training_ratio_limit : ratio_limit) {}

  [[nodiscard]] double limit(std::size_t output) const {
    const std::size_t value = graph_.outputs[output].value;
    const Deviation& own = baseline_[output];
    const std::vector<std::size_t> probes = probes_of(graph_, value, min_elements_for_rmse);
    if (is_whole(graph_.values[value].type->dtype)) {
      const double share = std::max(changed_share, 1.0 / std::max<int64_t>(own.compared, 1));
      return probes.empty() && own.rmse == 0 ? 0 : std::sqrt(ratio_ * own.rmse * own.rmse + share);
    }
    if (own.signal < 1e-3 * own.rmse) return cancellation_ratio_limit * own.rmse;
    if (own.compared >= min_elements_for_rmse) return plain_limit(output);
    // With so few elements, the baseline can be exact by chance. So the limit also allows for the error of
    // the values that they are computed from.
    double inherited = floor(output);
    for (std::size_t probe = 0; probe < graph_.outputs.size(); ++probe) {
      if (std::ranges::count(probes, graph_.outputs[probe].value) == 0 || baseline_[probe].signal == 0)
        continue;
      inherited =
          std::max(inherited, plain_limit(probe) * std::max(1.0, own.signal / baseline_[probe].signal));
    }
    return ratio_ * own.rmse + small_output_margin * inherited;
  }

  /// The least that any baseline would allow.
  [[nodiscard]] double floor(std::size_t output) const { return limit_with(0, output); }

 private:
  [[nodiscard]] double limit_with(double baseline, std::size_t output) const {
    const DType dtype = graph_.values[graph_.outputs[output].value].type->dtype;
    return output_limit(baseline, baseline_[output].signal, dtype, training_, tf32_);
  }

  [[nodiscard]] double plain_limit(std::size_t output) const {
    return limit_with(baseline_[output].rmse, output);
  }

  const Graph& graph_;
  const std::vector<Deviation>& baseline_;
  bool tf32_;
  bool training_;
  double ratio_;
};

double excess(const OutputError& error) { return error.candidate == 0 ? 0 : error.candidate / error.limit; }

void check_output(const Deviation& got, const Deviation& baseline, const OutputError& error, double floor,
                  Result& result) {
  Findings& findings = result.findings;
  if (!baseline.misfit.empty()) {
    result.unchecked = "the data decides its sizes, and rounding changes them in the baseline too";
    return;
  }
  if (!got.misfit.empty()) return findings.fail(Check::shape, got.misfit);
  findings.pass(Check::shape);
  if (got.nonfinite > 0)
    return findings.fail(Check::nonfinite,
                         text("{} elements are wrong as to NaN or infinity", got.nonfinite));
  result.rmse = got.rmse;
  if (got.rmse > error.limit) {
    findings.fail(Check::rmse,
                  text("the RMSE against float64 is {:.3g}; the baseline's is {:.3g}, and the limit {:.3g}",
                       got.rmse, baseline.rmse, error.limit));
  } else if (got.compared == 0) {
    result.unchecked = "it has no finite element to compare";
  } else if (got.signal > 0 && got.signal <= error.limit && got.rmse > floor) {
    result.unchecked = "uninformative: the baseline's own error swamps the result";
  } else {
    findings.pass(Check::nonfinite);
    findings.pass(Check::rmse);
  }
}

}  // namespace

double output_limit(double baseline, double signal, DType dtype, bool training, bool tf32) {
  // A least relative error, so that a baseline which happens to be nearly exact does not make the limit tiny.
  const double noise = (tf32 ? 8 * unit_roundoff(DType::float16) : 0) + unit_roundoff(dtype) +
                       32 * accumulator_roundoff(dtype);
  return (training ? training_ratio_limit : ratio_limit) * baseline + noise * signal;
}

bool OutputsVerdict::passed() const {
  return std::ranges::all_of(results, [](const Result& result) { return result.findings.failures.empty(); });
}

OutputsVerdict judge(const Graph& graph, const Trace& candidate, const std::vector<Deviation>& baseline,
                     const Settings& settings) {
  const Judge rule(graph, baseline, settings);
  std::vector<OutputError> errors;
  std::map<std::string, std::vector<std::size_t>> steps;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    OutputError& error = errors.emplace_back(
        OutputError{.name = graph.outputs[i].name, .baseline = baseline[i].rmse, .limit = rule.limit(i)});
    if (!candidate.stopped)
      error.candidate = candidate.outputs[i].nonfinite > 0 || !candidate.outputs[i].misfit.empty()
                            ? HUGE_VAL
                            : candidate.outputs[i].rmse;
    steps[error.name].push_back(i);
  }
  std::vector<std::size_t> judged;
  const auto by_excess = [&](std::size_t i) { return candidate.stopped ? 0 : excess(errors[i]); };
  for (auto& [name, outputs] : steps) {
    std::ranges::sort(outputs, {}, by_excess);
    // One NaN ends a training run, whatever the other steps do.
    judged.push_back(std::isinf(errors[outputs.back()].candidate) ? outputs.back()
                                                                  : outputs[(outputs.size() - 1) / 2]);
  }
  std::ranges::stable_sort(judged, std::greater(), by_excess);

  OutputsVerdict verdict;
  for (const OutputError& error : errors) verdict.limits.push_back(error.limit);
  for (const std::size_t i : judged) {
    verdict.errors.push_back(errors[i]);
    if (candidate.stopped) continue;
    Result& result = verdict.results.emplace_back(
        Result{.op = whole_model,
               .dtype = std::string(name(graph.values[graph.outputs[i].value].type->dtype)),
               .sample = errors[i].name,
               .reference = "aten_float64"});
    check_output(candidate.outputs[i], baseline[i], errors[i], rule.floor(i), result);
  }
  if (candidate.faults.empty()) return verdict;
  Result& run = verdict.results.emplace_back(Result{.op = whole_model, .dtype = "none", .sample = "the run"});
  for (const Fault& fault : candidate.faults) {
    const std::string place =
        fault.node < graph.nodes.size()
            ? text("at the node {} ({}), ", graph.nodes[fault.node].label(), graph.nodes[fault.node].op)
            : "";
    if (!run.findings.failed(fault.check)) run.findings.fail(fault.check, place + fault.message);
  }
  return verdict;
}

}  // namespace crossref::models
