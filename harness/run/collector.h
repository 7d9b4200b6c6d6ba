// Gathers what the servers send, or what a journal has kept of it, into the results of a report.
#pragma once

#include <map>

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
  /// A kind of record that only a journal has: the backend whose messages follow, by its position.
  static constexpr char backend = 'K';

  /// The report has its environment.
  Collector(const Job& job, Report& report) : job_(job), report_(report), causes_(job.entries) {}

  /// The first message of a backend drops what its unfinished units had. They start again, since a result may
  /// depend on what a worker has run before.
  void take(char kind, std::string_view body);

  /// Of the current backend.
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

  static void add_blame(Result blame, std::vector<Result>& results);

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
