#include "reports/analysis/diagnosis.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/pattern.h"
#include "base/text.h"
#include "reports/analysis/causes.h"

namespace crossref::inline reports {
namespace {

/// The size of a wrong value decides which of these checks it fails.
Check family_of(Check check) {
  if (check == Check::rmse || check == Check::nonfinite) return Check::element;
  return check == Check::memory_format ? Check::stride : check;
}

bool is_in_place_backward(const Failure& failure) {
  return failure.check == Check::gradient && !failure.witness &&
         first_line(failure.message).find("backward pass writes into") != std::string::npos;
}

/// Failures with different keys have different causes, unless one condition explains them.
std::string key_of(const Result& result) {
  const Failure& failure = main_failure(result);
  if (result.flaky) return "flaky";
  if (failure.allowed_by) return std::string(name(*failure.allowed_by));
  if (!result.refusal.empty()) return "refusal " + message_pattern(result.refusal);
  if (failure.check == Check::error) return symptom(failure);
  if (is_in_place_backward(failure)) return "in place";
  return std::string(name(family_of(failure.check)));
}

/// The best example is the least unusual case. Among equals, a few dozen elements say more than one element
/// or a million.
auto rank_as_example(const Result* result) {
  constexpr double telling = 64;
  const Failure& failure = main_failure(*result);
  int unusual = failure.incoming_layout.empty() ? 0 : 1;
  double elements = 1;
  const auto count_elements = [&](const Shape& sizes) {
    double own = 1;
    for (const int64_t size : sizes) own *= static_cast<double>(std::max<int64_t>(size, 1));
    elements = std::max(elements, own);
  };
  if (failure.map) count_elements(failure.map->sizes);
  static const Tags no_tags;
  const Tags& tags = result->tags ? *result->tags : no_tags;
  if (is_mixed(tags) || tags.size == SizeTag::empty) ++unusual;
  for (const TensorTags& tensor : tags.tensors) {
    count_elements(tensor.sizes);
    unusual += (tensor.layout != LayoutTag::contiguous ? 1 : 0) +
               (tensor.values != ValuesTag::ordinary ? 1 : 0) + (tensor.is_finite() ? 0 : 1);
  }
  return std::tuple(result->case_json.empty(), unusual, std::max(elements / telling, telling / elements));
}

/// The results of one kernel on one backend.
class Kernel {
 public:
  Kernel(const Rows& rows, const Report& report, Reader reader)
      : rows_(rows), reader_(reader), is_fuzzed_(report.request.selection.contains("fuzz")) {}

  void diagnose(std::vector<Diagnosis>& all) const {
    std::map<std::string, Rows> by_key;
    for (const Result* row : rows_) {
      // A fuzzing run has kept one row for each cause.
      if (row->status == Status::fail) by_key[is_fuzzed_ ? cause_key(*row) : key_of(*row)].push_back(row);
    }
    std::vector<Explained> parts;
    for (const auto& [key, failed] : by_key) {
      for (Explained& part : parts_of(failed)) merge(std::move(part), parts);
    }
    for (const Explained& part : parts) all.push_back(diagnosis_of(part, parts.size() == 1));
  }

 private:
  [[nodiscard]] std::vector<Explained> parts_of(const Rows& failed) const {
    const Failure& first = main_failure(*failed[0]);
    const auto is_alike = [&](const Failure& failure) {
      return family_of(failure.check) == family_of(first.check);
    };
    // Invalid inputs are compared only with other invalid inputs, and empty tensors with other empty ones.
    const auto kind_of = [](const Result* row) {
      return std::pair(row->tags && row->tags->axis == Axis::invalid,
                       row->tags && row->tags->size == SizeTag::empty);
    };
    std::set<std::pair<bool, bool>> kinds = {{false, false}};
    std::ranges::transform(failed, std::inserter(kinds, kinds.end()), kind_of);
    Rows passed;
    std::ranges::copy_if(rows_, std::back_inserter(passed), [&](const Result* row) {
      return row->status != Status::skip && kinds.contains(kind_of(row)) &&
             (row->findings.passed(first.check) || row->findings.passed(family_of(first.check))) &&
             std::ranges::none_of(row->findings.failures, is_alike) && !is_fuzzed_;
    });
    // One setting explains failures of several checks, so a case that passes this one may still be among
    // them.
    if (first.allowed_by)
      std::erase_if(passed, [](const Result* row) { return row->status == Status::fail; });
    if (failed[0]->flaky || first.allowed_by || is_in_place_backward(first))
      return {{failed, {.others = std::ssize(passed)}}};
    // The layout of the incoming gradient is not recorded for cases that pass, so it cannot be a trait.
    Explained by_incoming{
        .condition = {"the incoming gradient is not contiguous", unknown, Exclusion::contiguous}};
    Rows rest;
    for (const Result* row : failed)
      (main_failure(*row).incoming_layout.empty() ? rest : by_incoming.cases).push_back(row);
    std::vector<Explained> parts = explain(failed, passed);
    const bool is_exact =
        parts.size() == 1 && !parts[0].condition.words.empty() && parts[0].condition.others == 0;
    if (rest.empty() && !is_exact) return {by_incoming};
    if (by_incoming.cases.empty() || is_exact) return parts;
    // A backward pass that assumes a layout for the incoming gradient usually assumes it for its inputs too.
    std::vector<Explained> of_rest = explain(rest, passed);
    if (of_rest.size() > 1 || of_rest[0].condition.exclusion != Exclusion::contiguous) return parts;
    by_incoming.cases = failed;
    by_incoming.condition.words = of_rest[0].condition.words + ", or the incoming gradient is not";
    return {by_incoming};
  }

  static void merge(Explained part, std::vector<Explained>& parts) {
    const auto twin = std::ranges::find_if(parts, [&](const Explained& other) {
      return !part.condition.words.empty() && other.condition.words == part.condition.words;
    });
    if (twin == parts.end()) return parts.push_back(std::move(part));
    // A case that fails in one way has passed the check that the other way fails.
    twin->condition.others = std::min(twin->condition.others, part.condition.others);
    twin->cases.insert(twin->cases.end(), part.cases.begin(), part.cases.end());
  }

  [[nodiscard]] std::string summary_of(const Explained& part, bool is_alone) const {
    const Condition& condition = part.condition;
    const int64_t failed = std::ssize(part.cases);
    const int64_t all = failed + condition.others;
    if (is_fuzzed_) return "";
    std::string summary;
    if (condition.words.empty()) {
      summary = failed == 1 && all == 1 ? "fails in 1 case"
                : failed == all         ? "fails in all " + counted(all, "case")
                                : text("fails in {} of {}", counted(failed, ""), counted(all, "case"));
    } else {
      summary = text("fails {}when {} ({})", is_alone ? "only " : "", condition.words,
                     condition.others == unknown
                         ? counted(failed, "case")
                         : text("{} of {}", counted(failed, ""), counted(all, "such case")));
    }
    if (const std::optional<Allowance> missing = main_failure(*part.cases[0]).allowed_by) {
      return text("{}: {}; if that is by design, add `{}`", summary,
                  describe_imprecision(*part.cases[0], *missing), setting_option(reader_, *missing));
    }
    std::set<std::string> usable;
    for (const Result* row : rows_) {
      if (row->status == Status::pass && row->findings.passed(Check::shape)) usable.insert(row->dtype);
    }
    if (reader_ == Reader::python && main_failure(*part.cases[0]).check == Check::mutation)
      return summary + "; if that is by design, name the argument in `mutates=`";
    const std::string cure = is_in_place_backward(main_failure(*part.cases[0]))
                                 ? option(reader_, "--inplace-backward")
                                 : excluding(part, usable, reader_);
    return cure.empty() ? summary : text("{}; if that is by design, add `{}`", summary, cure);
  }

  [[nodiscard]] Diagnosis diagnosis_of(const Explained& part, bool is_alone) const {
    Diagnosis found{.group = {.backend = part.cases[0]->backend, .cases = part.cases},
                    .summary = summary_of(part, is_alone)};
    std::map<std::string, int64_t> refusals;
    for (const Result* row : part.cases) {
      found.group.ops.insert(row->op);
      found.group.dtypes.insert(row->dtype);
      if (!row->refusal.empty()) ++refusals[message_pattern(row->refusal)];
    }
    for (const auto& [pattern, cases] : refusals) {
      found.refusals.push_back(text("{} {} this message. If the op is meant to refuse such input, add: {}",
                                    counted(cases, "case"), cases == 1 ? "has" : "have",
                                    option(reader_, "--refuses", {pattern})));
    }
    Rows& cases = found.group.cases;
    const auto example = std::ranges::min_element(cases, {}, rank_as_example);
    std::rotate(cases.begin(), example, example + 1);
    return found;
  }

  static constexpr int64_t unknown = -1;

  const Rows& rows_;
  Reader reader_;
  bool is_fuzzed_;
};

}  // namespace

std::string excluding(const Explained& part, std::set<std::string> usable, Reader reader) {
  switch (part.condition.exclusion) {
    case Exclusion::contiguous:
      return option(reader, "--accepts", {"contiguous"});
    case Exclusion::aligned:
      return option(reader, "--accepts", {"aligned"});
    case Exclusion::finite:
      return option(reader, "--accepts", {"finite"});
    case Exclusion::nonempty:
      return option(reader, "--accepts", {"nonempty"});
    case Exclusion::dtypes:
      for (const Result* row : part.cases) usable.erase(row->dtype);
      return usable.empty() ? "" : option(reader, "--dtype", {usable.begin(), usable.end()});
    case Exclusion::none:
      break;
  }
  return "";
}

std::vector<Diagnosis> diagnose(const Report& report, Reader reader) {
  std::map<std::pair<std::string, std::string_view>, Rows> kernels;
  for (const OpSummary& summary : summarize(report)) {
    Rows& rows = kernels[{kernel_of(summary.run->op), summary.run->backend}];
    rows.insert(rows.end(), summary.results.begin(), summary.results.end());
  }
  std::vector<Diagnosis> all;
  for (const auto& [kernel, rows] : kernels) Kernel(rows, report, reader).diagnose(all);
  std::ranges::stable_sort(all, std::greater(),
                           [](const Diagnosis& each) { return each.group.cases.size(); });
  return all;
}

}  // namespace crossref::inline reports
