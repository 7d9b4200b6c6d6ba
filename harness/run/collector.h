// Builds the results of a report from a run's events, which come from the servers or from a journal.
#pragma once

#include <map>

#include "harness/run/events.h"
#include "harness/run/plan.h"
#include "reports/analysis/causes.h"

namespace crossref::harness {

/// The least Result::place in a unit of a backend. It stays below 2^53, which any reader of JSON holds
/// exactly.
constexpr int64_t first_place(std::size_t backend, std::size_t unit) {
  return static_cast<int64_t>(backend << 46 | unit << 22);
}

/// The position of the results that follow those of every backend.
inline constexpr std::size_t no_backend = 127;

class Collector {
 public:
  /// The report's `env` must be set already.
  Collector(const Job& job, Report& report) : job_(job), report_(report), causes_(job.entries) {}

  void take(const Event& event);

  /// The units of the current backend that have not finished.
  [[nodiscard]] std::vector<std::size_t> units_left(const Plan& plan) const;
  [[nodiscard]] std::size_t unit() const { return unit_; }
  [[nodiscard]] std::size_t units_done() const { return units_done_; }
  [[nodiscard]] std::size_t cases() const { return cases_; }

  /// Moves that backend's results and ops to the report, in the order of its plan.
  void add_to_report(std::size_t position, const std::string& name, const Plan& plan);

  /// Applies the tables.
  void finish();

 private:
  struct UnitResults {
    std::vector<Result> results;
    int64_t dropped = 0;
    bool done = false;
  };

  void apply(const BackendStarted& started);
  void apply(const CaseFinished& finished);
  void apply(const Blamed& blamed);
  void apply(const RolledBack& rollback);
  void apply(const UnitFinished& finished);

  /// The results so far of that unit of the current backend, which becomes the latest unit.
  UnitResults& enter_unit(std::size_t unit);

  const Job& job_;
  Report& report_;
  Causes causes_;
  std::map<std::size_t, std::map<std::size_t, UnitResults>> backends_;
  std::size_t backend_ = 0;
  std::size_t unit_ = 0;
  std::size_t units_done_ = 0;
  std::size_t cases_ = 0;
};

}  // namespace crossref::harness
