#include "harness/run/shard.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

/// An estimate in elements. Any case costs at least 1,000, and a backward pass as much as the forward pass.
double cost_of(const Case& call) {
  const auto* layouts = call.grads.empty() ? nullptr : call.grads[0].as<std::string>();
  const double passes = call.grads.empty() ? 1 : layouts != nullptr && *layouts == every_layout ? 8 : 2;
  return (1000 + static_cast<double>(input_elements(call))) * passes *
         static_cast<double>(call.repeat ? call.repeat->times : 1);
}

/// The most expensive case that is left goes to the shard with the least work. The shard that gets the first
/// case changes from unit to unit.
std::vector<std::size_t> deal(const std::vector<Case>& cases, std::size_t unit, const Shard& shard) {
  std::vector<double> costs(cases.size());
  std::ranges::transform(cases, costs.begin(), cost_of);
  std::vector<std::size_t> order(cases.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return costs[i]; });
  std::set<std::pair<double, std::size_t>> loads;
  for (std::size_t seat = 0; seat < std::min<std::size_t>(shard.count, cases.size()); ++seat)
    loads.emplace(0, seat);
  std::vector<std::size_t> own;
  for (const std::size_t i : order) {
    const auto [load, seat] = loads.extract(loads.begin()).value();
    loads.emplace(load + costs[i], seat);
    if ((seat + unit) % shard.count + 1 == shard.index) own.push_back(i);
  }
  std::ranges::sort(own);
  return own;
}

}  // namespace

ShardCases shard_cases(const Assignment& assignment, std::size_t unit) {
  const Job& job = assignment.job;
  const Shard shard = job.shard.value_or(Shard());
  const Unit planned = assignment.plan.unit(unit);
  ShardCases own{.has_no_samples =
                     planned.dtype.empty() && planned.cases.empty() && unit % shard.count + 1 == shard.index};
  std::vector<Case> all = unit_cases(job, planned, assignment.backend, own.dropped);
  if (!job.only.empty())
    std::erase_if(all, [&](const Case& call) {
      return !job.only.contains(case_key(empty_result(call, assignment.backend_name)));
    });
  if (shard.count == 1) {
    own.positions.resize(all.size());
    std::iota(own.positions.begin(), own.positions.end(), 0);
    own.cases = std::move(all);
    return own;
  }
  own.positions = deal(all, unit, shard);
  for (const std::size_t position : own.positions) own.cases.push_back(std::move(all[position]));
  return own;
}

}  // namespace crossref::harness
