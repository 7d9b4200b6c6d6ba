// What a run of a user's op did not cover, and was not asked to. None of it fails the run.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "reports/analysis/advice.h"
#include "reports/results/report.h"

namespace crossref::inline reports {

struct Omission {
  /// The most important kind comes first.
  enum class Kind : uint8_t { shared_nan, gradient, hardware, caller, dtypes, skipped, one_value, domain };
  static constexpr std::array<std::string_view, 8> kind_names = {
      "shared_nan", "gradient", "hardware", "caller", "dtypes", "skipped", "one_value", "domain"};
  Kind kind{};
  std::vector<std::string> ops;  ///< Those that it holds for. Empty if it holds for the whole run.
  std::string message;           ///< It names the ops, unless it holds for all of the user's.
};

/// The omissions, in the order of their kinds. A shard or a partial report has only those that hold for the
/// whole run.
std::vector<Omission> find_omissions(const Report& report, Reader reader);

/// Says where the kernels use TF32 or fast math, and whether the user's ops also met the tighter accuracy
/// rule. Each sentence has a line. Empty if there is nothing to say.
std::string describe_rounding(const Report& report, Reader reader);

}  // namespace crossref::inline reports
