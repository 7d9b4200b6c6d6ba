// What happened in a run. One record feeds every format.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "opinfo/case/tags.h"
#include "reports/results/findings.h"
#include "reports/results/model_report.h"

namespace crossref::inline reports {

/// From the best to the worst.
enum class Status : uint8_t { skip, pass, xfail, xpass, fail };

inline constexpr std::array<std::string_view, 5> status_names = {"skip", "pass", "xfail", "xpass", "fail"};
constexpr std::string_view name(Status status) { return status_names[static_cast<std::size_t>(status)]; }

/// One case on one backend.
struct Result {
  std::string op;
  std::string backend;
  std::string dtype;
  std::string sample;
  Findings findings;
  std::string unchecked;        ///< Why neither its values nor its error were checked. Empty if they were.
  bool ran = true;              ///< False if the case was not even tried.
  std::string reference;        ///< "eigen", "aten_float64", "spec" or "none".
  std::string refusal;          ///< The kernel's own message, if it raised on valid input.
  std::optional<double> rmse;   ///< The plain RMSE against the reference, of the first floating output.
  std::optional<double> noise;  ///< The worst element's error, in noise units.
  double seconds = 0;
  std::string case_json;  ///< The case, if a check failed.
  std::string replay;     ///< The command that runs it again.
  bool flaky = false;     ///< It failed, and then passed.
  /// If the failure is damage to the process, the cases that must run after this one to show it.
  std::vector<std::string> sequel;
  int64_t place = 0;         ///< In a shard, a number that sorts it among the whole run's results.
  std::optional<Tags> tags;  ///< A row that is no case has none, nor has one of the first release.
  Skip skip = Skip::other;   ///< The kind of `unchecked`.
  std::string required;      ///< As in Case.
  bool eager_only = false;  ///< It is as accurate as eager PyTorch, but not as a result that is rounded once.

  // apply_tables() sets these, and each failure's excuse.
  Status status = Status::skip;
  std::string note;  ///< For an xpass, the entry to delete. For a skip, its reason.

  void leave_unchecked(Skip kind, std::string why) {
    skip = kind;
    unchecked = std::move(why);
  }
};

/// What tells a case from all others of a run.
std::string case_key(const Result& result);

/// One op on one backend, and how much of it was run.
struct OpRun {
  std::string op;
  std::string backend;
  std::string like;
  std::string pairing;       ///< The arguments that stand for others of `like`.
  bool all_samples = false;  ///< In the dtypes that ran.
  std::vector<std::string> dtypes_left_out;
  int64_t dropped = 0;  ///< Samples of `like` that the op cannot express.
  std::string spec;     ///< The file that describes it, if one does.
  /// apply_tables() sets it: an entry's check failed on no case, but too few have run to call that a success.
  bool undecided = false;
  /// By status, the cases that are counted but have no row, as most of a fuzzing run's.
  std::array<int64_t, status_names.size()> unlisted{};
};

using Env = std::map<std::string, std::string>;

struct Shard {
  int index = 1;  ///< From 1.
  int count = 1;
};

struct TableText {
  std::string name;
  std::string json;
};

/// What was asked of a run, so that its report can be merged and judged again without the same flags.
struct Request {
  Env selection;                          ///< Each flag that decides the cases, with digests of its files.
  std::vector<std::string> replay_flags;  ///< The words that a saved case needs, unquoted.
  std::vector<TableText> tables;
  bool shipped_tables = true;
  bool all_samples = false;
  std::vector<std::string> named_ops;  ///< Those given in full. It is an error to check nothing of one.
  bool filtered = false;               ///< The dtypes or samples may leave a named op without a case.
  std::vector<std::string> named_dtypes;
  std::vector<std::string> not_covered;  ///< What the caller knows that the cases leave out.
};

struct Report {
  Env env;                              ///< Versions, instruction sets and settings.
  std::map<std::string, Env> backends;  ///< The fields of each backend that ran.
  Env absent;                           ///< The backends that were asked for and are absent, and why.
  uint64_t seed = 0;
  std::vector<OpRun> ops;
  std::vector<Result> results;
  std::optional<ModelReport> model;
  Request request;
  std::optional<Shard> shard;
  std::string partial;  ///< Why the run ended before its last case. Empty if it did not.
};

/// Lists each op and backend that the results name, as partly run.
void add_op_runs(Report& report);

struct Counts {
  std::array<int64_t, status_names.size()> by_status{};

  [[nodiscard]] int64_t operator[](Status status) const {
    return by_status[static_cast<std::size_t>(status)];
  }
  void add(Status status) { ++by_status[static_cast<std::size_t>(status)]; }
  [[nodiscard]] int64_t total() const;
  [[nodiscard]] Status worst() const;
};

/// An op's results on one backend. It points into the report.
struct OpSummary {
  const OpRun* run = nullptr;
  std::vector<const Result*> results;
  Counts counts;

  /// The references that its cases used.
  [[nodiscard]] std::string reference() const;
};

/// One for each of `report.ops`, in that order.
std::vector<OpSummary> summarize(const Report& report);

Counts count(const Report& report);

/// Whether any output of its model was checked.
bool model_was_judged(const Report& report);

/// The ops that were named in full and the backends that were named, of which no case was checked. A shard
/// cannot tell.
std::vector<std::string> unchecked_names(const Report& report);

}  // namespace crossref::inline reports
