// Expected-failure tables, as docs/formats.md describes them.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/pattern.h"
#include "reports/results/report.h"

namespace crossref::inline reports {

inline constexpr int table_format = 1;

struct TagFilter;

/// Whether the check's failures have an error in noise units, which an entry can cap.
constexpr bool measures_error(Check check) {
  return check == Check::rmse || check == Check::element || check == Check::gradient;
}

/// Each field of the environment must meet one of its conditions.
using EnvConditions = std::map<std::string, std::vector<std::string>>;

/// An entry excuses one check of one op on one backend.
struct Entry {
  std::string backend;
  std::string op;
  Check check{};
  std::string reason;
  std::string link;
  std::vector<std::string> dtypes;        ///< Empty selects all.
  std::vector<std::string> samples;       ///< Globs. Empty selects all.
  std::shared_ptr<const TagFilter> tags;  ///< Null selects all.
  EnvConditions env;
  EnvConditions confirmed;  ///< Where the fault is known to show. Elsewhere a pass is no unexpected success.
  std::optional<Regex> message;
  std::optional<double> max_error;
  std::string garbage;  ///< Why no cap on the error makes sense.
  bool flaky = false;
  bool skip = false;
  bool shipped = false;
  std::string place;         ///< "cuda.json: expect[3]"
  std::size_t position = 0;  ///< Among the entries of its file. Those that list several ops share it.

  [[nodiscard]] bool applies(const Env& fields) const;
  [[nodiscard]] bool selects(const Result& result) const;
  /// The result must be of the entry's op and backend.
  [[nodiscard]] bool excuses(const Result& result, const Failure& failure) const;
};

/// Throws InputError.
std::vector<Entry> parse_table(std::string_view content, const std::string& name);
/// Reads a table file, and returns it as strict JSON without its comments.
TableText read_table(const std::filesystem::path& path);

/// The shipped entries if the request takes them, and those of its own tables.
std::vector<Entry> entries_of(const Request& request);

/// The entries of ci/expectations, which are built in.
std::vector<Entry> shipped_entries();

/// Sets each result's status, note and excuses. It is a pure function of the results, so it can be done
/// again. It gives the entries whose check failed on none of their cases.
std::vector<const Entry*> apply_tables(const std::vector<Entry>& entries, Report& report);

}  // namespace crossref::inline reports
