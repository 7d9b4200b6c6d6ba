#include "harness/run/collector.h"

#include <algorithm>
#include <iterator>

#include "harness/run/worker.h"
#include "reports/results/packed_result.h"

namespace crossref::harness {

void Collector::take(char kind, std::string_view body) {
  const auto number = [&] { return std::stoull(std::string(body)); };
  if (kind == backend) {
    backend_ = number();
    std::erase_if(backends_[backend_], [](const auto& unit) { return !unit.second.done; });
    return;
  }
  if (kind == message::unit) {
    unit_ = number();
    return;
  }
  UnitResults& unit = backends_[backend_][unit_];
  if (kind == message::result) {
    Result& result = unit.results.emplace_back(unpack_result(body));
    // Odd places are left for the rows that are no case.
    result.place = 2 * (result.place + 1);
    ++cases_;
  } else if (kind == message::blame) {
    add_blame(unpack_result(body), unit.results);
  } else {
    unit.dropped = static_cast<int64_t>(number());
    unit.done = true;
    unit.results.shrink_to_fit();
    ++units_done_;
    if (job_.fuzz_seconds > 0) causes_.add(std::exchange(unit.results, {}), report_);
  }
}

void Collector::add_blame(Result blame, std::vector<Result>& results) {
  const auto own = std::ranges::find(results, case_key(blame), case_key);
  if (own == results.end()) {
    blame.place = results.empty() ? 1 : results.back().place | 1;
    results.push_back(std::move(blame));
    return;
  }
  own->findings.merge(blame.findings);
  own->case_json = std::move(blame.case_json);
  own->sequel = std::move(blame.sequel);
}

std::vector<std::size_t> Collector::units_left(const Plan& plan) const {
  std::vector<std::size_t> left;
  for (std::size_t unit = 0; unit < plan.units.size(); ++unit) {
    if (!backends_.at(backend_).contains(unit)) left.push_back(unit);
  }
  return left;
}

void Collector::add_to_report(std::size_t position, const std::string& name, const Plan& plan) {
  std::map<std::string, int64_t> dropped;
  report_.results.reserve(job_.fuzz_seconds > 0 ? 0 : cases_);
  for (auto& [number, unit] : backends_[position]) {
    dropped[plan.units[number % plan.units.size()].op] += unit.dropped;
    if (job_.fuzz_seconds > 0) causes_.add(std::exchange(unit.results, {}), report_);
    for (Result& result : std::exchange(unit.results, {})) {
      result.place = job_.shard ? first_place(position, number) + result.place : 0;
      report_.results.push_back(std::move(result));
    }
  }
  for (const PlannedOp& op : plan.ops) {
    report_.ops.push_back({.op = op.op,
                           .backend = name,
                           .like = op.like,
                           .pairing = op.pairing,
                           .all_samples = report_.request.all_samples && report_.partial.empty() &&
                                          job_.shard.value_or(Shard()).count == 1,
                           .dtypes_left_out = op.dtypes_left_out,
                           .dropped = dropped[op.op],
                           .spec = op.spec});
  }
}

void Collector::finish() {
  std::ranges::stable_sort(report_.ops, {}, &OpRun::op);
  apply_tables(job_.entries, report_);
  causes_.finish(report_);
}

}  // namespace crossref::harness
