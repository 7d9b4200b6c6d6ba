#include "reports/results/report.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"

namespace crossref::inline reports {

std::string case_key(const Result& result) {
  return join({result.op, result.backend, result.dtype, result.sample}, "\n");
}

void add_op_runs(Report& report) {
  std::set<std::pair<std::string_view, std::string_view>> runs;
  for (const Result& result : report.results) runs.emplace(result.op, result.backend);
  for (const auto& [op, backend] : runs)
    report.ops.push_back({.op = std::string(op), .backend = std::string(backend)});
}

int64_t Counts::total() const { return std::accumulate(by_status.begin(), by_status.end(), int64_t{0}); }

Status Counts::worst() const {
  std::size_t status = by_status.size() - 1;
  while (status > 0 && by_status[status] == 0) --status;
  return static_cast<Status>(status);
}

std::string OpSummary::reference() const {
  std::set<std::string> used;
  for (const Result* result : results) {
    if (!result->reference.empty() && result->reference != "none") used.insert(result->reference);
  }
  return used.empty() ? "none" : join({used.begin(), used.end()}, "+");
}

std::vector<OpSummary> summarize(const Report& report) {
  std::vector<OpSummary> summaries;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> positions;
  for (const OpRun& run : report.ops) {
    positions[{run.op, run.backend}] = summaries.size();
    summaries.push_back({.run = &run, .counts = {run.unlisted}});
  }
  for (const Result& result : report.results) {
    OpSummary& summary = summaries[positions.at({result.op, result.backend})];
    summary.results.push_back(&result);
    summary.counts.add(result.status);
  }
  return summaries;
}

Counts count(const Report& report) {
  Counts counts;
  for (const Result& result : report.results) counts.add(result.status);
  for (const OpRun& run : report.ops)
    std::ranges::transform(counts.by_status, run.unlisted, counts.by_status.begin(), std::plus());
  return counts;
}

bool model_was_judged(const Report& report) {
  return std::ranges::any_of(report.results, [](const Result& result) {
    return result.op == whole_model && result.status != Status::skip;
  });
}

std::vector<std::string> unchecked_names(const Report& report) {
  if (report.shard || !report.partial.empty()) return {};
  std::map<std::string_view, Status> worst;
  std::set<std::string_view> checking;
  for (const OpSummary& summary : summarize(report)) {
    if (summary.counts.total() > 0)
      worst[summary.run->op] = std::max(worst[summary.run->op], summary.counts.worst());
    if (summary.counts.worst() != Status::skip) checking.insert(summary.run->backend);
  }
  std::vector<std::string> names;
  for (const std::string& op : report.request.named_ops) {
    const auto found = worst.find(op);
    if (found == worst.end() ? !report.request.filtered : found->second == Status::skip) names.push_back(op);
  }
  if (report.request.selection.contains("backend") && !report.model) {
    for (const auto& backend : report.backends) {
      if (!checking.contains(backend.first)) names.push_back("the backend " + backend.first);
    }
  }
  return names;
}

}  // namespace crossref::inline reports
