// Reads back what write_json() wrote.
#pragma once

#include <filesystem>

#include "reports/results/report.h"

namespace crossref::inline reports {

inline constexpr std::size_t max_report_bytes = std::size_t{4} << 30;

/// Throws InputError.
Report parse_report(std::string_view content, const std::string& name);
Report read_report(const std::filesystem::path& path);

/// Reads what Python's compare() has found: a report that lacks its environment, its ops and its summary.
/// Throws InputError.
Report parse_comparison(std::string_view content, const std::string& name);

}  // namespace crossref::inline reports
