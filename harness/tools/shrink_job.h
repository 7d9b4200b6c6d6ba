// `crossref shrink`: reduces failing cases while the same check fails.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/run/job.h"

namespace crossref::harness {

struct Shrunk {
  std::string origin;
  std::string unchanged;  ///< Why there was nothing to shrink. The rest is then empty.
  Result result;          ///< Of the small case, which it holds.
  std::string check;
  std::string call;                     ///< The small case, for people.
  std::vector<std::string> conditions;  ///< Without any one of them, it passes.
  std::string script;
  std::string no_script;  ///< Why there is none.
  int64_t elements_before = 0;
  int64_t elements_after = 0;
  int64_t runs = 0;
  bool out_of_time = false;
};

/// One for each of the job's cases, on its one backend. `seconds` is for each. Throws InputError.
std::vector<Shrunk> shrink_job(const Job& job, std::optional<Check> check, double seconds);

/// "Only when A, B and C."
std::string describe_conditions(const std::vector<std::string>& conditions);

}  // namespace crossref::harness
