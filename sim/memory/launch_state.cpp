#include "sim/memory/launch_state.h"

#include <algorithm>

namespace crossref::sim {

bool LaunchState::wants(FaultKind kind, CallSite site, CallSite other_site) const {
  constexpr std::size_t most = 8;
  const auto is_it = [&](const Finding& known) {
    return known.kind == kind && known.site == site && known.other_site == other_site;
  };
  return findings.size() < most && std::ranges::none_of(findings, is_it);
}

std::string LaunchState::who(std::size_t block_number, int thread_number) const {
  return "block " + grid.at(block_number).describe() + " thread " + block.at(thread_number).describe();
}

void add_fault(std::vector<Fault>& faults, const Finding& finding, const std::string& kernel,
               const std::function<SourceLine(CallSite)>& line_of) {
  constexpr std::size_t faults_kept = 4;
  Fault fault{.kind = finding.kind, .where = line_of(finding.site), .other = line_of(finding.other_site)};
  const bool known = std::ranges::any_of(faults, [&](const Fault& f) {
    return f.kind == fault.kind && ((f.where == fault.where && f.other == fault.other) ||
                                    (f.where == fault.other && f.other == fault.where));
  });
  if (known || (faults.size() >= faults_kept && fault.kind != FaultKind::endless_loop)) return;
  fault.message = finding.title + " at " + describe(fault.where) + ", in " + kernel + "\n" + finding.detail;
  if (!finding.other_detail.empty()) fault.message += "\n" + finding.other_detail;
  if (finding.other_site != nullptr) fault.message += " (" + describe(fault.other) + ")";
  faults.push_back(std::move(fault));
}

Fault illegal_launch(const LaunchShape& shape, const std::string& why, const std::string& kernel,
                     const SourceLine& where) {
  return {.kind = FaultKind::illegal_launch,
          .where = where,
          .message = "illegal launch at " + describe(where) + ", of " + kernel + "\ngrid " +
                     shape.grid.describe() + ", block " + shape.block.describe() + ": " + why};
}

}  // namespace crossref::sim
