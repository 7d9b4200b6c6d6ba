#include "reports/results/findings.h"

#include <algorithm>
#include <utility>

namespace crossref::inline reports {
namespace {

void insert_sorted(std::vector<std::string>& names, std::string_view name) {
  const auto place = std::ranges::lower_bound(names, name);
  if (place == names.end() || *place != name) names.emplace(place, name);
}

}  // namespace

bool Findings::used(Allowance allowance) const { return std::ranges::count(allowances, name(allowance)) > 0; }

void Findings::use(Allowance allowance) { insert_sorted(allowances, name(allowance)); }

void Findings::note(const ImpreciseInstruction& instruction) {
  if (std::ranges::count(imprecise, instruction.allowance, &ImpreciseInstruction::allowance) == 0)
    imprecise.push_back(instruction);
}

bool Findings::failed(Check check) const { return std::ranges::count(failures, check, &Failure::check) > 0; }

void Findings::pass(Check check) {
  if (failed(check)) return;
  passes.set(static_cast<std::size_t>(check));
  std::erase_if(skips, [&](const SkippedCheck& skip) { return skip.check == check; });
}

void Findings::fail(Check check, std::string message, std::optional<double> error) {
  fail({.check = check, .message = std::move(message), .error = error});
}

void Findings::fail(Failure failure) {
  const Check check = failure.check;
  passes.reset(static_cast<std::size_t>(check));
  std::erase_if(skips, [&](const SkippedCheck& skip) { return skip.check == check; });
  // A second run of a case reports the same failures again, so drop duplicates.
  const auto same = [&](const Failure& other) {
    return other.check == check && other.message == failure.message;
  };
  if (std::ranges::none_of(failures, same)) failures.push_back(std::move(failure));
}

void Findings::skip(Check check, std::string reason, Skip kind) {
  if (passed(check) || failed(check) || std::ranges::count(skips, check, &SkippedCheck::check) > 0) return;
  skips.push_back({.check = check, .reason = std::move(reason), .kind = kind});
}

void Findings::merge(const Findings& other) {
  for (const Failure& failure : other.failures) fail(failure);
  for (std::size_t check = 0; check < check_names.size(); ++check) {
    if (other.passes[check]) pass(static_cast<Check>(check));
  }
  for (const SkippedCheck& skipped : other.skips) skip(skipped.check, skipped.reason, skipped.kind);
  for (const std::string& allowance : other.allowances) insert_sorted(allowances, allowance);
  for (const ImpreciseInstruction& instruction : other.imprecise) note(instruction);
  if (layouts.empty()) layouts = other.layouts;
}

}  // namespace crossref::inline reports
