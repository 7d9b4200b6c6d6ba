#include "reports/analysis/gaps.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "base/pattern.h"
#include "base/text.h"
#include "reports/analysis/diagnosis.h"

namespace crossref::inline reports {
namespace {

bool is_skipped(const Result* row) { return row->status == Status::skip; }

bool is_valid(const Result* row) { return !row->tags || row->tags->axis != Axis::invalid; }

Rows where(const Rows& rows, const std::function<bool(const Result*)>& test) {
  Rows some;
  std::ranges::copy_if(rows, std::back_inserter(some), test);
  return some;
}

std::map<std::string, Rows> by_dtype(const Rows& rows) {
  std::map<std::string, Rows> all;
  for (const Result* row : rows) all[row->dtype].push_back(row);
  return all;
}

/// Whether the case ran, but with values for which any result would pass.
bool is_beyond_judging(const Result* row) {
  return row->skip == Skip::uninformative || row->skip == Skip::undefined || row->skip == Skip::shared_nan;
}

/// Empty for the sizes that are no range.
std::string_view range_of(SizeTag size) {
  if (size == SizeTag::small) return "small sizes (up to 128)";
  if (size == SizeTag::medium) return "medium sizes (129 to 1,023)";
  return size >= SizeTag::large ? "large sizes (1,024 and more)" : "";
}

/// The gaps of one op on one backend.
class OpGaps {
 public:
  OpGaps(const Report& report, const OpSummary& summary, Reader reader, std::vector<Gap>& gaps)
      : request_(report.request),
        summary_(summary),
        reader_(reader),
        gaps_(gaps),
        valid_(where(summary.results, is_valid)) {}

  void find(bool is_named) {
    named_dtypes();
    // An op need not support a dtype that the user did not name, unless it is the example's only dtype.
    const std::vector<std::string> refused = refused_dtypes(summary_);
    const auto is_taken = [&](const Result* row) { return std::ranges::count(refused, row->dtype) == 0; };
    const auto in_taken_dtypes = [&](const Rows& rows) {
      return std::ranges::any_of(rows, is_taken) ? where(rows, is_taken) : rows;
    };
    std::map<std::string, Rows> by_label;
    for (const Result* row : valid_) {
      if (!row->required.empty()) by_label[row->required].push_back(row);
    }
    for (const auto& [label, rows] : by_label) required(label, in_taken_dtypes(rows));
    valid_ = in_taken_dtypes(valid_);
    std::erase_if(valid_, [](const Result* row) {
      return is_skipped(row) && (row->skip == Skip::by_table || row->skip == Skip::undefined);
    });
    if (request_.all_samples) ranges();
    if (request_.selection.contains("accepts")) refused_values();
    if (request_.all_samples || (is_named && request_.selection.contains("cases"))) most();
  }

  /// Why the cases were skipped, and what the user can do about it.
  [[nodiscard]] std::string why(const Rows& skipped, Gap::Kind kind) const {
    const Result& row = commonest_skip(skipped);
    const std::string advice = cure(row.skip, row.note, kind, skipped);
    return first_line(row.note) + (advice.empty() ? "" : ". " + advice);
  }

 private:
  void add(Gap::Kind kind, const std::string& words) {
    const OpRun& run = *summary_.run;
    gaps_.push_back({kind, run.op, run.backend, text("{} on {}: {}", run.op, run.backend, words)});
  }

  [[nodiscard]] std::string cure(Skip skip, const std::string& reason, Gap::Kind kind,
                                 const Rows& skipped) const {
    const bool is_narrowed = skip == Skip::refused || skip == Skip::unsupported || skip == Skip::declined;
    if (kind == Gap::Kind::dtype && is_narrowed)
      return text("If the op is not meant to take it, leave it out of `{}`", option(reader_, "--dtype"));
    if (skip == Skip::refused && (kind == Gap::Kind::required || kind == Gap::Kind::gradient))
      return "Mend the kernel, or give an example or a size that it takes";
    if (skip == Skip::refused) return "Mend the kernel, or " + stating_domain(skipped);
    if (skip == Skip::too_large) {
      const std::string smaller = R"(give smaller sizes, as with "max" in a spec)";
      // A reason that names its own setting has nothing to do with memory.
      if (reason.find("CROSSREF_SIM_BUDGET") != std::string::npos) return "Or " + smaller;
      return text("Raise `{}`, or {}", option(reader_, "--memory-limit"), smaller);
    }
    if (skip == Skip::shared_nan) return "Guard against it in the kernel and in the reference";
    if (skip == Skip::uninformative)
      return "Give a spec with sizes and values at which the result is more than noise";
    if (skip == Skip::no_reference && summary_.reference() == "spec")
      return R"(Mend the reference, or give a spec whose "min", "max" and "multiple_of" keep to what it takes)";
    return "";
  }

  [[nodiscard]] std::string stating_domain(const Rows& skipped) const {
    const std::vector<Explained> parts = explain(skipped, where(valid_, std::not_fn(is_skipped)));
    const std::string exact = excluding(parts[0], {}, reader_);
    if (!exact.empty()) return text("add `{}`, since it refuses when {}", exact, parts[0].condition.words);
    return text(R"(state its domain, with `{}` or with "min", "max" and "multiple_of" in a spec)",
                option(reader_, "--accepts"));
  }

  void named_dtypes() {
    const std::map<std::string, Rows> rows = by_dtype(valid_);
    const std::vector<std::string> refused = refused_dtypes(summary_);
    for (const std::string& dtype : request_.named_dtypes) {
      const auto found = rows.find(dtype);
      if (found == rows.end() && request_.all_samples) {
        add(Gap::Kind::dtype,
            text("it has no samples in {}. Leave that out of `{}`{}", dtype, option(reader_, "--dtype"),
                 summary_.run->spec.empty() ? "" : R"(, or add it to the spec's "dtypes")"));
      } else if (found != rows.end() &&
                 (std::ranges::all_of(found->second, is_skipped) || std::ranges::count(refused, dtype) > 0)) {
        const Rows skipped = where(found->second, is_skipped);
        add(Gap::Kind::dtype, text("{} was named, but {} case of it was checked: {}", dtype,
                                   skipped.size() == found->second.size() ? "no" : "hardly any",
                                   why(skipped, Gap::Kind::dtype)));
      }
    }
  }

  /// The cases of each dtype in which none of these was checked. Where noise or overflow is the only reason,
  /// a wider dtype stands in.
  static Rows unchecked(const Rows& rows) {
    const bool is_checked_somewhere = !std::ranges::all_of(rows, is_skipped);
    Rows all;
    for (const auto& [dtype, own] : by_dtype(rows)) {
      if (std::ranges::all_of(own, is_skipped) &&
          !(is_checked_somewhere && std::ranges::all_of(own, is_beyond_judging)))
        all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  static std::string dtypes_of(const Rows& rows) {
    std::set<std::string> dtypes;
    for (const Result* row : rows) dtypes.insert(row->dtype);
    return some_of(dtypes, 4);
  }

  void required(const std::string& label, const Rows& rows) {
    Rows left = unchecked(rows);
    // A smaller case of the same label does not stand in for one that was too large.
    if (left.empty())
      left = where(rows, [](const Result* row) { return is_skipped(row) && row->skip == Skip::too_large; });
    if (!left.empty()) {
      add(Gap::Kind::required,
          text("{} went unchecked in {}: {}", label, dtypes_of(left), why(left, Gap::Kind::required)));
    } else {
      required_gradient(label, rows);
    }
  }

  static bool has_gradient(const Result* row) {
    return row->findings.passed(Check::gradient) || row->findings.failed(Check::gradient);
  }

  void required_gradient(const std::string& label, const Rows& rows) {
    Rows left;
    const SkippedCheck* reason = nullptr;
    const bool has_backward_pass = std::ranges::any_of(valid_, has_gradient);
    const auto lacks_it = [](const Result* row) {
      return std::ranges::count(row->findings.skips, Skip::no_backward_pass, &SkippedCheck::kind) > 0;
    };
    if (!has_backward_pass && std::ranges::any_of(valid_, lacks_it)) return;
    for (const auto& [dtype, own] : by_dtype(rows)) {
      const bool minds_refusal = has_backward_pass && std::ranges::none_of(own, has_gradient);
      for (const Result* row : where(own, std::not_fn(has_gradient))) {
        for (const SkippedCheck& skip : row->findings.skips) {
          const bool is_lost = skip.kind == Skip::too_large || (skip.kind == Skip::refused && minds_refusal);
          if (skip.check != Check::gradient || !is_lost) continue;
          left.push_back(row);
          reason = &skip;
        }
      }
    }
    if (reason == nullptr) return;
    add(Gap::Kind::gradient,
        text("the gradient of {} went unchecked in {}: {}. {}", label, dtypes_of(left),
             first_line(reason->reason), cure(reason->kind, reason->reason, Gap::Kind::gradient, left)));
  }

  void ranges() {
    for (const SizeTag size : {SizeTag::small, SizeTag::medium, SizeTag::large}) {
      const Rows left = unchecked(where(valid_, [&](const Result* row) {
        return row->tags && range_of(row->tags->size) == range_of(size);
      }));
      if (left.empty()) continue;
      add(Gap::Kind::sizes,
          text("{} went unchecked in {}: {}", range_of(size), dtypes_of(left), why(left, Gap::Kind::sizes)));
    }
  }

  /// A kernel may refuse a layout that ATen refuses, but that proves nothing if it is the only layout left.
  void refused_values() {
    const Rows values = where(valid_, [](const Result* row) {
      return !is_skipped(row) && row->tags && row->tags->axis == Axis::values;
    });
    const auto raised = [](const Result* row) { return row->findings.used(Allowance::may_raise); };
    if (values.empty() || !std::ranges::all_of(values, raised)) return;
    add(Gap::Kind::most,
        text("it raised on every sample of values that `{}` leaves. If it needs a layout that "
             "is not contiguous, remove that option",
             option(reader_, "--accepts")));
  }

  void most() {
    constexpr int64_t most_dropped = 20;
    if (const int64_t dropped = summary_.run->dropped;
        request_.all_samples && dropped > most_dropped * std::ssize(summary_.results)) {
      add(Gap::Kind::most, text("{} samples of {} need an argument that it lacks, which leaves {}. Give it "
                                "that argument, or a reference of its own",
                                counted(dropped, ""), summary_.run->like, summary_.results.size()));
    }
    const Rows skipped = where(valid_, is_skipped);
    if (2 * skipped.size() <= valid_.size()) return;
    add(Gap::Kind::most, text("most cases were skipped ({} of {}): {}", counted(std::ssize(skipped), ""),
                              counted(std::ssize(valid_), ""), why(skipped, Gap::Kind::most)));
  }

  const Request& request_;
  const OpSummary& summary_;
  Reader reader_;
  std::vector<Gap>& gaps_;
  Rows valid_;
};

void add_unmatched_samples(const Report& report, Reader reader, std::vector<Gap>& gaps) {
  const Env& selection = report.request.selection;
  if (!selection.contains("sample") || selection.contains("failed-in") || report.ops.empty()) return;
  std::istringstream globs(selection.at("sample"));
  for (std::string glob; globs >> glob;) {
    if (std::ranges::any_of(report.results,
                            [&](const Result& row) { return glob_matches(glob, row.sample); }))
      continue;
    gaps.push_back({.kind = Gap::Kind::sample,
                    .message = text("no sample matches {}", option(reader, "--sample", {glob}))});
  }
}

/// The named ops that have no row at all, since they have none of the named dtypes.
void add_dropped_ops(const Report& report, Reader reader, std::vector<Gap>& gaps) {
  const Request& request = report.request;
  if (request.named_dtypes.empty() || !request.all_samples) return;
  for (const std::string& op : request.named_ops) {
    if (std::ranges::count(report.ops, op, &OpRun::op) > 0) continue;
    gaps.push_back(
        {.kind = Gap::Kind::dtype,
         .op = op,
         .message =
             text("nothing was checked of {}, which has no samples in {} on these backends. Change `{}`", op,
                  alternatives(request.named_dtypes), option(reader, "--dtype"))});
  }
}

/// The nodes that a bisection could not judge. It does not count those that have nothing to judge, such as
/// `empty`, nor those that the candidate left to eager ATen.
std::vector<Gap> node_gaps(const Report& report, Reader reader) {
  std::map<std::pair<std::string, Skip>, Rows> by_op;
  for (const Result& row : report.results) {
    const bool lacks_reference = row.skip == Skip::no_reference && !row.op.starts_with("aten::");
    if (report.model->bisected && row.op != whole_model && is_skipped(&row) &&
        (lacks_reference || row.skip == Skip::too_large || row.skip == Skip::died ||
         row.skip == Skip::not_run))
      by_op[{row.op, row.skip}].push_back(&row);
  }
  std::vector<Gap> gaps;
  gaps.reserve(by_op.size());
  for (const auto& [key, rows] : by_op) {
    const Result& row = commonest_skip(rows);
    const bool names_cure = row.note.find("--memory-limit") != std::string::npos ||
                            row.note.find("CROSSREF_SIM_BUDGET") != std::string::npos;
    const std::string cure = row.skip == Skip::too_large && !names_cure
                                 ? text(". Raise `{}`", option(reader, "--memory-limit"))
                                 : "";
    gaps.push_back({Gap::Kind::op, row.op, row.backend,
                    text("{} of {} went unchecked, first {}: {}{}", counted(std::ssize(rows), "node"), row.op,
                         rows[0]->sample, first_line(row.note), cure)});
  }
  return gaps;
}

}  // namespace

bool is_users(const OpRun& run) {
  const bool is_shipped = run.op.starts_with("aten::") || run.op.starts_with("fused::");
  return !is_shipped || !run.like.empty() || !run.spec.empty();
}

std::vector<std::string> refused_dtypes(const OpSummary& summary) {
  std::vector<std::string> dtypes;
  for (const auto& [dtype, rows] : by_dtype(where(summary.results, is_valid))) {
    // A few cases may bypass the kernel's dtype check, because a tensor is empty or the dtype is promoted.
    const Rows telling =
        where(rows, [](const Result* row) { return !row->tags || row->tags->size != SizeTag::empty; });
    const Rows skipped = where(telling, is_skipped);
    if (skipped.empty() || 10 * skipped.size() < 9 * telling.size()) continue;
    const Skip skip = commonest_skip(skipped).skip;
    if (skip == Skip::refused || skip == Skip::unsupported || skip == Skip::declined) dtypes.push_back(dtype);
  }
  return dtypes;
}

const Result& commonest_skip(const Rows& skipped) {
  std::map<std::string, Rows> by_reason;
  for (const Result* row : skipped) by_reason[first_line(row->note)].push_back(row);
  return *std::ranges::max_element(by_reason, {}, [](const auto& entry) {
            return entry.second.size();
          })->second[0];
}

std::vector<Gap> find_gaps(const Report& report, Reader reader) {
  std::vector<Gap> gaps;
  if (report.shard || !report.partial.empty()) return gaps;
  if (report.model) return node_gaps(report, reader);
  // An absent backend may be the one that has the op.
  std::vector<std::string> names =
      report.absent.empty() ? unchecked_names(report) : std::vector<std::string>();
  for (const OpSummary& summary : summarize(report)) {
    const OpRun& run = *summary.run;
    const bool is_named = std::ranges::count(report.request.named_ops, run.op) > 0;
    if ((!is_named && !is_users(run)) || summary.counts[Status::fail] > 0 || summary.results.empty() ||
        report.request.selection.contains("fuzz"))
      continue;
    OpGaps own(report, summary, reader, gaps);
    if (std::erase(names, run.op) > 0) {
      gaps.push_back(
          {Gap::Kind::op, run.op, run.backend,
           text("nothing was checked of {}: {}", run.op, own.why(summary.results, Gap::Kind::op))});
    } else if (std::ranges::any_of(summary.results, &Result::ran)) {
      own.find(is_named);
    }
  }
  for (const std::string& name : names)
    gaps.push_back({.kind = Gap::Kind::op, .message = "nothing was checked of " + name});
  if (report.absent.empty()) add_dropped_ops(report, reader, gaps);
  add_unmatched_samples(report, reader, gaps);
  return gaps;
}

}  // namespace crossref::inline reports
