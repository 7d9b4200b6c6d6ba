#include "reports/analysis/coverage.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "base/text.h"
#include "reports/analysis/conditions.h"
#include "reports/analysis/digest.h"
#include "reports/analysis/gaps.h"

namespace crossref::inline reports {
namespace {

using Kind = Omission::Kind;

/// Finds what was not covered for one op on one backend. At least one of its cases must have been checked.
class OpCoverage {
 public:
  OpCoverage(const Report& report, const OpSummary& summary, Reader reader)
      : report_(report), summary_(summary), reader_(reader), refused_(refused_dtypes(summary)) {
    for (const Result* row : summary.results) {
      if (row->tags && row->tags->axis == Axis::invalid) continue;
      if (row->status != Status::skip) {
        checked_.push_back(row);
      } else if (std::ranges::count(refused_, row->dtype) == 0 && row->skip != Skip::not_run) {
        (row->skip == Skip::shared_nan  ? shared_nan_
         : row->skip == Skip::too_large ? too_large_
                                        : skipped_)
            .push_back(row);
      }
    }
  }

  /// Some are empty.
  [[nodiscard]] std::vector<std::pair<Kind, std::string>> all() const {
    if (checked_.empty()) return {{Kind::shared_nan, shared_nan()}};
    return {{Kind::shared_nan, shared_nan()},
            {Kind::gradient, gradient()},
            {Kind::gradient, excused_gradients()},
            {Kind::dtypes, refused_.empty() ? "" : text("{}, which the op refuses", join(refused_, ", "))},
            {Kind::skipped, skipped(skipped_)},
            {Kind::skipped, skipped(too_large_)},
            {Kind::one_value, one_value()},
            {Kind::domain, domain()},
            {Kind::domain, empty_inputs()}};
  }

 private:
  /// " in which `x` is all zeros", if one condition fits.
  [[nodiscard]] std::string in_which(const Rows& rows) const {
    const std::vector<Explained> parts = explain(rows, checked_);
    std::vector<std::string> conditions;
    for (const Explained& part : parts) {
      if (part.condition.words.empty() || part.condition.others > std::ssize(part.cases)) return "";
      conditions.push_back(part.condition.words);
    }
    return " in which " + join(conditions, ", or ");
  }

  [[nodiscard]] std::string shared_nan() const {
    if (shared_nan_.empty()) return "";
    return text("NaN FROM FINITE INPUT, in the kernel and in its reference alike: {}{}, such as {} {}",
                counted(std::ssize(shared_nan_), "case"), in_which(shared_nan_), shared_nan_[0]->dtype,
                shared_nan_[0]->sample);
  }

  [[nodiscard]] std::string skipped(const Rows& rows) const {
    if (rows.empty()) return "";
    const std::string reason = first_line(commonest_skip(rows).note);
    const bool is_all =
        std::ranges::all_of(rows, [&](const Result* row) { return first_line(row->note) == reason; });
    return text("{}{} ({}{})", counted(std::ssize(rows), "skipped case"), in_which(rows),
                is_all ? "" : "the commonest reason is ", reason);
  }

  [[nodiscard]] std::string gradient() const {
    if (const auto on = report_.env.find("gradients"); on != report_.env.end() && on->second == "false")
      return "gradients, which the settings turn off";
    bool is_checked = false;
    std::map<std::string, int64_t> reasons;
    std::map<std::string, int64_t> lost;
    for (const Result* row : checked_) {
      is_checked =
          is_checked || row->findings.passed(Check::gradient) || row->findings.failed(Check::gradient);
      for (const Failure& failure : row->findings.failures) {
        if (first_line(failure.message).find("in the backward pass") != std::string::npos)
          ++reasons["the backward pass fails another check"];
      }
      for (const SkippedCheck& skip : row->findings.skips) {
        if (skip.check != Check::gradient) continue;
        ++reasons[first_line(skip.reason)];
        const bool is_lost = skip.kind == Skip::too_large || skip.kind == Skip::refused ||
                             (skip.kind == Skip::no_reference && !row->findings.passed(Check::gradient));
        if (is_lost) ++lost[first_line(skip.reason)];
      }
    }
    const auto commonest = [](const std::map<std::string, int64_t>& counts) {
      return *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    };
    if (!is_checked)
      return reasons.empty() ? "gradients: no backward pass was run"
                             : "gradients: " + commonest(reasons).first;
    if (lost.empty()) return "";
    return text("the gradients of {} ({})", counted(commonest(lost).second, "case"), commonest(lost).first);
  }

  /// A check that both passed and was skipped has covered only some of the arguments.
  [[nodiscard]] std::string excused_gradients() const {
    std::set<std::string> reasons;
    for (const Result* row : checked_) {
      for (const SkippedCheck& skip : row->findings.skips) {
        if (skip.check == Check::gradient && row->findings.passed(Check::gradient))
          reasons.insert(skip.reason);
      }
    }
    return reasons.empty()
               ? ""
               : text("some gradients: {}", join(std::vector(reasons.begin(), reasons.end()), "; "));
  }

  [[nodiscard]] std::string one_value() const {
    const bool is_cut_short = std::ranges::count(summary_.results, Skip::not_run, &Result::skip) > 0;
    if (!checked_[0]->tags || is_cut_short) return "";
    std::vector<std::string> constants;
    for (const ArgumentTag& argument : checked_[0]->tags.value().arguments) {
      const auto is_same = [&](const ArgumentTag& other) {
        return other.name == argument.name && other.value == argument.value;
      };
      const auto has_it = [&](const Result* row) {
        return !row->tags || std::ranges::any_of(row->tags->arguments, is_same);
      };
      // A list of tensors has tags of its own.
      const auto is_its_item = [&](const TensorTags& tensor) {
        return tensor.name.starts_with(argument.name + "[");
      };
      if (std::ranges::all_of(checked_, has_it) &&
          std::ranges::none_of(checked_[0]->tags.value().tensors, is_its_item))
        constants.push_back(text("{}={}", argument.name, argument.value));
    }
    return constants.empty() ? ""
                             : "other values of the arguments that had only one: " + join(constants, ", ");
  }

  /// The domain is inferred from the cases, since a spec may restrict it too. The user's example runs even if
  /// it lies outside the domain.
  [[nodiscard]] std::string domain() const {
    std::set<LayoutTag> layouts;
    bool is_finite = true;
    for (const Result* row : summary_.results) {
      if (!row->tags || !row->required.empty()) continue;
      for (const TensorTags& tensor : row->tags->tensors) {
        layouts.insert(tensor.layout);
        is_finite = is_finite && tensor.is_finite();
      }
    }
    if (layouts.empty() || !report_.request.all_samples) return "";
    std::vector<std::string> absent;
    if (*layouts.rbegin() == LayoutTag::contiguous) {
      absent.emplace_back("are not contiguous and aligned");
    } else if (*layouts.rbegin() <= LayoutTag::odd_unit_strides) {
      absent.emplace_back("are not contiguous");
    } else if (layouts.contains(LayoutTag::padded) && !layouts.contains(LayoutTag::sliced)) {
      absent.emplace_back("have a last dimension that is not contiguous");
    }
    if (is_finite) absent.emplace_back("hold NaN or an infinity");
    if (absent.empty()) return "";
    const auto accepts = report_.request.selection.find("accepts");
    return text("inputs that {}{}", join(absent, ", or that "),
                accepts == report_.request.selection.end()
                    ? ""
                    : text(", which `{}` leaves out", option(reader_, "--accepts")));
  }

  [[nodiscard]] std::string empty_inputs() const {
    const auto is_empty = [](const Result* row) { return !row->tags || row->tags->size == SizeTag::empty; };
    return report_.request.all_samples && std::ranges::none_of(summary_.results, is_empty)
               ? "inputs that are empty"
               : "";
  }

  const Report& report_;
  const OpSummary& summary_;
  Reader reader_;
  std::vector<std::string> refused_;
  Rows checked_;
  Rows shared_nan_;
  Rows too_large_;  ///< They have a line of their own, so that a commoner reason does not hide them.
  Rows skipped_;
};

}  // namespace

std::vector<Omission> find_omissions(const Report& report, Reader reader) {
  std::vector<Omission> all;
  if (const auto simulated = report.backends.find("simcuda"); simulated != report.backends.end()) {
    const auto arch = simulated->second.find("simulated_arch");
    all.push_back({.kind = Kind::hardware,
                   .message = "a real GPU, since simcuda runs kernels on the CPU" +
                              (arch != simulated->second.end() ? ", as an " + arch->second : "")});
  }
  for (const std::string& line : report.request.not_covered)
    all.push_back({.kind = Kind::caller, .message = line});
  if (report.shard || !report.partial.empty() || report.model || report.request.selection.contains("fuzz"))
    return all;
  std::set<std::string> users_ops;
  std::map<std::pair<Kind, std::string>, std::set<std::string>> found;
  for (const OpSummary& summary : summarize(report)) {
    if (!is_users(*summary.run)) continue;
    users_ops.insert(summary.run->op);
    for (const auto& line : OpCoverage(report, summary, reader).all()) {
      if (!line.second.empty()) found[line].insert(summary.run->op);
    }
  }
  for (const auto& [line, ops] : found) {
    all.push_back({line.first,
                   {ops.begin(), ops.end()},
                   ops == users_ops ? line.second : text("{}: {}", some_of(ops, 3), line.second)});
  }
  std::ranges::stable_sort(all, {}, &Omission::kind);
  return all;
}

namespace {

/// A sentence for each kind of imprecise instruction, unless a failure already names it as its cause.
std::vector<std::string> imprecise_instructions(const Report& report, Reader reader) {
  std::map<Allowance, std::pair<const Result*, const ImpreciseInstruction*>> first;
  std::set<Allowance> blamed;
  std::set<Allowance> used;
  for (const Result& row : report.results) {
    for (const ImpreciseInstruction& each : row.findings.imprecise) {
      first.try_emplace(each.allowance, &row, &each);
      if (row.findings.used(each.allowance)) used.insert(each.allowance);
    }
    for (const Failure& failure : row.findings.failures) {
      if (failure.allowed_by && row.status == Status::fail) blamed.insert(*failure.allowed_by);
    }
  }
  std::vector<std::string> sentences;
  for (const auto& [allowance, found] : first) {
    // The instructions for float8 are the same whether or not the kernel promotes its sums.
    if (blamed.contains(allowance) ||
        (allowance == Allowance::float8_fast_accum && !used.contains(allowance)))
      continue;
    const auto stated = report.env.find(std::string(name(allowance)));
    const bool is_on = used.contains(allowance) || (stated != report.env.end() && stated->second == "true");
    sentences.push_back(text("{} uses {} at {}, {} `{}`.", found.first->op, imprecision(allowance),
                             found.second->place, is_on ? "and was judged with" : "and was judged without",
                             setting_option(reader, allowance)));
  }
  return sentences;
}

std::string eager_rounding(const Report& report, Reader reader) {
  int64_t judged = 0;
  int64_t eager_only = 0;
  for (const OpSummary& summary : summarize(report)) {
    if (!is_users(*summary.run)) continue;
    for (const Result* row : summary.results) {
      if (row->status != Status::pass || !row->findings.passed(Check::element)) continue;
      ++judged;
      eager_only += row->eager_only ? 1 : 0;
    }
  }
  const std::string once = option(reader, "--rounding", {"once"});
  if (eager_only > 0) {
    return text("{} {} only as eager PyTorch would; `{}` demands a result that is rounded once.",
                counted(eager_only, "case"), eager_only == 1 ? "passes" : "pass", once);
  }
  if (judged == 0 || report.model || count(report)[Status::fail] > 0 ||
      report.request.selection.contains("fuzz"))
    return "";
  return text("Each case that passed also meets the tighter rule of `{}`.", once);
}

}  // namespace

std::string describe_rounding(const Report& report, Reader reader) {
  std::vector<std::string> sentences = imprecise_instructions(report, reader);
  if (std::string eager = eager_rounding(report, reader); !eager.empty())
    sentences.push_back(std::move(eager));
  return join(sentences, "\n");
}

}  // namespace crossref::inline reports
