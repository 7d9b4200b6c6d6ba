// Writes reports and failing cases to disk.
#pragma once

#include <filesystem>
#include <functional>
#include <ostream>
#include <string>

#include "reports/report.h"

namespace crossref {

/// Makes the file's folder, and throws InputError if the file could not be written there. Call it before a
/// run, so that no run is lost to a bad path.
void require_writable(const std::filesystem::path& path);

/// A half-written file never replaces a good one. Throws InputError.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

/// A name that depends on the content, so that runs which share a folder never replace each other's files.
std::string file_name(std::string stem, std::string_view extension, const std::string& content);

/// Writes a file of that name.
std::filesystem::path save(const std::filesystem::path& folder, const std::string& stem,
                           std::string_view extension, const std::string& content);

/// How to run a saved case again: `program replay FILE flags --backend NAME`. Both are already quoted.
/// Without a program, it is Python's `check()`.
struct ReplayCommand {
  std::string program;
  std::string flags;
};

/// $CROSSREF_CACHE, or else crossref's folder in the user's cache.
std::filesystem::path cache_folder();

/// Writes each failing case into `folder`, and sets its result's `replay`. If there are several, it writes
/// them all to one more file, and returns the command for that.
std::string save_failures(Report& report, const std::filesystem::path& folder, const ReplayCommand& command);

}  // namespace crossref
