// Folds the endless results of a fuzzing run into counts, and one row for each cause of failure.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "reports/tables/table.h"

namespace crossref::inline reports {

/// ATen's in-place and `out=` forms share the functional op's kernel.
std::string kernel_of(const std::string& op);

/// The failure that says most about a failed case. Wrong values rank above their side effects, such as two
/// runs that differ. An expected failure is chosen only if there is no other.
const Failure& main_failure(const Result& result);

/// A failure's check, followed by its message without the numbers if the message tells causes apart.
std::string symptom(const Failure& failure);

/// A key that is equal for the failed cases of one kernel and backend that fail in the same way.
std::string cause_key(const Result& result);

class Causes {
 public:
  explicit Causes(const std::vector<Entry>& entries) : entries_(entries) {}

  /// `context` gives the environment, for the tables.
  void add(std::vector<Result> results, const Report& context);

  /// Adds each cause's smallest case to the report as a row, and the other cases only to its ops' counts.
  void finish(Report& report) const;

 private:
  struct Cause {
    Result smallest;
    int64_t elements = 0;
    int64_t cases = 0;
    std::set<std::string> ops;
    std::set<std::string> dtypes;
  };

  const std::vector<Entry>& entries_;
  std::map<std::string, Cause> causes_;
  std::map<std::pair<std::string, std::string>, Counts> counts_;  ///< By op and backend.
};

}  // namespace crossref::inline reports
