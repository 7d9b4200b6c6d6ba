// The bytes of a file that a user names.
#pragma once

#include <filesystem>
#include <optional>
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
  bool is_borrowed_ = false;  ///< `mapped_` is the content of a MemoryFile.
};

/// A file that exists only in memory, such as a spec that Python has derived from an example. While it lives,
/// FileBytes reads `content` for this name, in this process and in those forked from it. The content is not
/// copied, so it must outlive this object.
class MemoryFile {
 public:
  MemoryFile(std::filesystem::path name, std::string_view content);
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  /// The content of the file that has this name, as it was given or made absolute.
  static std::optional<std::string_view> find(const std::filesystem::path& name);

 private:
  std::filesystem::path name_;
  std::filesystem::path absolute_;
  std::string_view content_;
};

/// A name for the file that does not depend on the working folder. A file in memory keeps the name it has.
std::filesystem::path stable_name(const std::filesystem::path& name);

}  // namespace crossref::inline base
