// Writes files atomically, so that a failed write never destroys a good file.
#pragma once

#include <filesystem>
#include <functional>
#include <ostream>
#include <string>

namespace crossref::inline base {

/// Makes the file's folder, and throws InputError if the file could not be written there. Call it before a
/// run, so that no run is lost to a bad path.
void require_writable(const std::filesystem::path& path);

/// A half-written file never replaces a good one. Throws InputError.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

/// A name that depends on the content, so that runs which share a folder never replace each other's files.
std::string file_name(std::string stem, std::string_view extension, const std::string& content);

/// Writes the content into `folder` under the name that file_name() gives, and returns its path.
std::filesystem::path save(const std::filesystem::path& folder, const std::string& stem,
                           std::string_view extension, const std::string& content);

/// Whether the two paths name the same file. The file need not exist.
bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other);

/// $CROSSREF_CACHE, or else crossref's folder in the user's cache.
std::filesystem::path cache_folder();

}  // namespace crossref::inline base
