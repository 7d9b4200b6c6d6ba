#include "reports/analysis/causes.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "opinfo/case/case_file.h"

namespace crossref::inline reports {
namespace {

constexpr std::array most_telling = {Check::crash, Check::timeout, Check::error,     Check::gpu, Check::shape,
                                     Check::dtype, Check::element, Check::nonfinite, Check::rmse};

}  // namespace

std::string kernel_of(const std::string& op) {
  if (!op.starts_with("aten::")) return op;
  const std::string base = op.substr(0, op.find('.'));
  return base.ends_with('_') && !base.ends_with("__") ? base.substr(0, base.size() - 1) : base;
}

const Failure& main_failure(const Result& result) {
  return *std::ranges::min_element(result.findings.failures, {}, [](const Failure& failure) {
    return std::pair(!failure.excuse.empty(), std::ranges::find(most_telling, failure.check));
  });
}

std::string symptom(const Failure& failure) {
  std::string words(name(failure.check));
  if (failure.check == Check::gradient && failure.witness) return words + " " + failure.witness->argument;
  if (failure.check != Check::error && failure.check != Check::crash) return words;
  std::ranges::copy_if(first_line(failure.message), std::back_inserter(words),
                       [](char letter) { return std::isalpha(static_cast<unsigned char>(letter)) != 0; });
  return words;
}

std::string cause_key(const Result& result) {
  Failure failure = main_failure(result);
  // These checks count as one cause, since the size of a wrong value decides which of them fails.
  if (failure.check == Check::rmse) failure.check = Check::element;
  if (failure.check == Check::memory_format) failure.check = Check::stride;
  return join({kernel_of(result.op), result.backend, symptom(failure), failure.excuse}, "\n");
}

void Causes::add(std::vector<Result> results, const Report& context) {
  Report batch{.env = context.env, .backends = context.backends, .results = std::move(results)};
  add_op_runs(batch);
  apply_tables(entries_, batch);
  for (Result& result : batch.results) {
    counts_[{result.op, result.backend}].add(result.status);
    if (result.findings.failures.empty()) continue;
    Cause& cause = causes_[cause_key(result)];
    cause.ops.insert(result.op);
    cause.dtypes.insert(result.dtype);
    const int64_t elements = result.case_json.empty()
                                 ? INT64_MAX
                                 : input_elements(parse_cases(result.case_json, result.sample).at(0));
    if (++cause.cases == 1 ||
        std::tie(elements, result.case_json) < std::tie(cause.elements, cause.smallest.case_json)) {
      cause.elements = elements;
      cause.smallest = std::move(result);
    }
  }
}

void Causes::finish(Report& report) const {
  auto unlisted = counts_;
  for (const auto& [key, cause] : causes_) {
    Result& row = report.results.emplace_back(cause.smallest);
    --unlisted[{row.op, row.backend}].by_status[static_cast<std::size_t>(row.status)];
    row.note = cause.cases == 1 ? "no other case fails in this way"
                                : text("the smallest of {} cases that fail in this way, of {} in {}",
                                       cause.cases, join({cause.ops.begin(), cause.ops.end()}, ", "),
                                       join({cause.dtypes.begin(), cause.dtypes.end()}, ", "));
  }
  for (OpRun& run : report.ops) run.unlisted = unlisted[{run.op, run.backend}].by_status;
}

}  // namespace crossref::inline reports
