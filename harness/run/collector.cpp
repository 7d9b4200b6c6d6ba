#include "harness/run/collector.h"

#include <algorithm>
#include <iterator>

namespace crossref::harness {
namespace {

/// Cases get the even places. The odd ones are left for rows that are no case.
int64_t place_of_case(int64_t position) { return 2 * (position + 1); }

}  // namespace

void Collector::take(const Event& event) {
  std::visit([&](const auto& kind) { apply(kind); }, event);
}

Collector::UnitResults& Collector::enter_unit(std::size_t unit) {
  unit_ = unit;
  return backends_[backend_][unit];
}

void Collector::apply(const BackendStarted& started) {
  backend_ = started.position;
  // A resumed run starts its unfinished units again, since a result may depend on what its worker ran before.
  std::erase_if(backends_[backend_], [](const auto& unit) { return !unit.second.done; });
}

void Collector::apply(const CaseFinished& finished) {
  Result& result = enter_unit(finished.unit).results.emplace_back(finished.result.unpacked());
  result.place = place_of_case(result.place);
  ++cases_;
}

void Collector::apply(const RolledBack& rollback) {
  std::vector<Result>& results = enter_unit(rollback.unit).results;
  while (!results.empty() && results.back().place >= place_of_case(rollback.place)) {
    if (results.back().place % 2 == 0) --cases_;
    results.pop_back();
  }
}

void Collector::apply(const UnitFinished& finished) {
  UnitResults& unit = enter_unit(finished.unit);
  unit.dropped = finished.dropped;
  unit.done = true;
  unit.results.shrink_to_fit();
  ++units_done_;
  if (job_.fuzz_seconds > 0) causes_.add(std::exchange(unit.results, {}), report_);
}

void Collector::apply(const Blamed& blamed) {
  std::vector<Result>& results = enter_unit(blamed.unit).results;
  Result blame = blamed.result.unpacked();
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
