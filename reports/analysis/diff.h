// What has changed between two reports, case by case.
#pragma once

#include <array>
#include <ostream>
#include <vector>

#include "reports/results/report.h"

namespace crossref::inline reports {

/// In the order in which they are printed.
enum class Change : uint8_t { broke, excused, unchecked, grew, fixed, gone, added };

inline constexpr std::array<std::string_view, 7> change_names = {"broke", "excused", "unchecked", "grew",
                                                                 "fixed", "gone",    "added"};

struct ChangedCase {
  Change change{};
  const Result* before = nullptr;  ///< Null if the case is new.
  const Result* after = nullptr;   ///< Null if it is gone.
};

/// The differences between two reports, which must outlive it.
struct Diff {
  std::vector<ChangedCase> cases;
  std::vector<std::string> context;  ///< How the two runs differ.
  int64_t in_both = 0;
};

Diff diff_reports(const Report& before, const Report& after);

void write_diff(const Diff& diff, bool verbose, std::ostream& out);
void write_diff_json(const Diff& diff, std::ostream& out);

}  // namespace crossref::inline reports
