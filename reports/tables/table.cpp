#include "reports/tables/table.h"

#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"
#include "opinfo/case/case_file.h"
#include "reports/results/environment.h"
#include "reports/tables/tag_filter.h"

namespace crossref::inline reports {
namespace {

std::string reason_with_link(const Entry& entry) {
  return entry.link.empty() ? entry.reason : text("{} ({})", entry.reason, entry.link);
}

bool meet(const Env& fields, const EnvConditions& conditions, const std::string& place) {
  return std::ranges::all_of(conditions, [&](const auto& limit) {
    const auto field = fields.find(limit.first);
    return field != fields.end() && std::ranges::any_of(limit.second, [&](const std::string& condition) {
             return meets(condition, field->second, place);
           });
  });
}

/// Whether a pass of this case is evidence that the entry is stale. A randomly drawn case may lack part of
/// what triggers the fault, so among those only a mix counts, and only for an entry without tags.
bool can_refute(const Result& result, const Entry& entry) {
  const Axis axis = result.tags ? result.tags->axis : axis_of_sample(result.sample);
  return axis != Axis::crossed && (axis != Axis::mix || !entry.tags);
}

/// A report of the first release has no tags, but it has the case of each failure.
void recover_tags(Result& result) {
  if (result.tags || result.case_json.empty()) return;
  try {
    const std::vector<Case> cases = parse_cases(result.case_json, result.sample);
    if (!cases.empty()) result.tags = tags_of(cases[0]);
  } catch (const InputError&) {
    // A case whose files are gone is still selected by its name.
    return;
  }
}

/// Whether every case that the entry selects was tried.
bool all_ran(const Entry& entry, const OpRun& run, const std::vector<Result*>& selected,
             const Report& report) {
  // A shipped entry describes the default seed, unless it names another. With a different seed, the fault may
  // simply not show.
  if (!run.all_samples || (entry.shipped && report.seed != 0 && !entry.confirmed.contains("seed")))
    return false;
  Env fields = fields_for(report, run.backend);
  fields["seed"] = std::to_string(report.seed);
  if (!meet(fields, entry.confirmed, entry.place)) return false;
  // These may be failures of a backward pass.
  const auto gradients = report.env.find("gradients");
  if (gradients != report.env.end() && gradients->second == "false" &&
      (entry.check == Check::crash || entry.check == Check::timeout || entry.check == Check::memory))
    return false;
  const auto is_selected = [&](const std::string& dtype) {
    return entry.dtypes.empty() || std::ranges::count(entry.dtypes, dtype) > 0;
  };
  return std::ranges::none_of(run.dtypes_left_out, is_selected) &&
         std::ranges::all_of(selected, &Result::ran);
}

/// True if the entry is stale.
bool apply_entry(const Entry& entry, OpRun& run, const std::vector<Result*>& results, const Report& report) {
  std::vector<Result*> selected;
  std::ranges::copy_if(results, std::back_inserter(selected),
                       [&](const Result* r) { return entry.selects(*r); });
  bool failed = false;
  for (Result* result : selected) {
    failed = failed || result->findings.failed(entry.check);
    for (Failure& failure : result->findings.failures) {
      if (entry.excuses(*result, failure)) {
        failure.excuse = reason_with_link(entry);
      } else if (failure.check == entry.check && entry.max_error && failure.error > entry.max_error) {
        result->note =
            text("{} expects an error of at most {:g} noise units, and this one has grown past that",
                 entry.place, *entry.max_error);
      }
    }
  }
  if (failed || entry.flaky || entry.skip) return false;
  std::erase_if(selected, [&](const Result* result) { return !can_refute(*result, entry); });
  if (!all_ran(entry, run, selected, report)) {
    const auto passed = [&](const Result* result) { return result->findings.passed(entry.check); };
    run.undecided = run.undecided || std::ranges::any_of(selected, passed);
    return false;
  }
  bool is_stale = false;
  for (Result* result : selected) {
    if (!result->findings.passed(entry.check)) continue;
    is_stale = true;
    result->status = Status::xpass;
    const std::string note = text(
        "unexpected success: {} expects the {} check of {} to fail on {}, because \"{}\", but it "
        "fails on no case that the entry selects. Delete the entry, or limit it with \"env\" to where the "
        "fault still is.",
        entry.place, name(entry.check), entry.op, entry.backend, reason_with_link(entry));
    result->note += result->note.empty() ? note : "\n" + note;
  }
  return is_stale;
}

void set_status(Result& result) {
  const std::vector<Failure>& failures = result.findings.failures;
  if (std::ranges::any_of(failures, [](const Failure& failure) { return failure.excuse.empty(); })) {
    result.status = Status::fail;
  } else if (result.status == Status::xpass) {
    return;
  } else if (!failures.empty()) {
    result.status = Status::xfail;
    result.note.clear();
  } else if (result.unchecked.empty()) {
    result.status = Status::pass;
  } else {
    result.note = result.unchecked;
  }
}

/// A kernel that raises on every valid input raises on invalid input too, so those passes prove nothing.
void discount_bare_errors(const std::vector<Result*>& results) {
  const auto gave_values = [](const Result* result) {
    return result->status > Status::pass ||
           (result->status == Status::pass && result->findings.passed(Check::shape));
  };
  const auto was_refused = [](const Result* result) { return result->skip == Skip::refused; };
  if (std::ranges::any_of(results, gave_values) || std::ranges::none_of(results, was_refused)) return;
  for (Result* result : results) {
    if (result->status != Status::pass) continue;
    result->status = Status::skip;
    result->note = "the op raises, as it does on every valid input";
  }
}

}  // namespace

bool Entry::applies(const Env& fields) const { return meet(fields, env, place); }

bool Entry::selects(const Result& result) const {
  const auto names_it = [&](const std::string& glob) { return glob_matches(glob, result.sample); };
  return (dtypes.empty() || std::ranges::count(dtypes, result.dtype) > 0) &&
         (samples.empty() || std::ranges::any_of(samples, names_it)) &&
         (!tags || (result.tags && tags->selects(*result.tags)));
}

bool Entry::excuses(const Result& result, const Failure& failure) const {
  if (failure.check != check || !selects(result)) return false;
  if (message && !message->found_in(failure.message)) return false;
  return !max_error || (failure.error && *failure.error <= *max_error);
}

std::vector<const Entry*> apply_tables(const std::vector<Entry>& entries, Report& report) {
  std::vector<const Entry*> stale;
  std::map<std::pair<std::string_view, std::string_view>, std::vector<Result*>> by_op;
  for (Result& result : report.results) {
    result.status = Status::skip;
    result.note.clear();
    recover_tags(result);
    for (Failure& failure : result.findings.failures) failure.excuse.clear();
    by_op[{result.op, result.backend}].push_back(&result);
  }
  for (OpRun& run : report.ops) {
    run.undecided = false;
    const Env fields = fields_for(report, run.backend);
    for (const Entry& entry : entries) {
      if (entry.op == run.op && entry.backend == run.backend && entry.applies(fields) &&
          apply_entry(entry, run, by_op[{run.op, run.backend}], report))
        stale.push_back(&entry);
    }
  }
  for (Result& result : report.results) set_status(result);
  for (const auto& [op, results] : by_op) discount_bare_errors(results);
  return stale;
}

}  // namespace crossref::inline reports
