// The bytes of a file that a user names.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace crossref::inline base {

inline constexpr std::size_t max_file_bytes = std::size_t{256} << 20;

/// A regular file is memory-mapped, so that a reader which rejects its start does not pay for the rest.
class FileBytes {
 public:
  /// Throws InputError if the file cannot be read or is past the limit.
  explicit FileBytes(const std::filesystem::path& path, std::size_t limit = max_file_bytes);
  ~FileBytes();
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;

  [[nodiscard]] std::string_view view() const { return mapped_.empty() ? copied_ : mapped_; }

 private:
  std::string_view mapped_;
  std::string copied_;
};

}  // namespace crossref::inline base
