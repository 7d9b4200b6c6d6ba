// The zip container of a `.pt2`.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "opinfo/graph/graph.h"

namespace crossref::models {

using Bytes = std::vector<std::byte>;

/// Each member throws InputError, which names the file.
class Archive {
 public:
  explicit Archive(std::string path);
  ~Archive();

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Without the top folder.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool has(const std::string& name) const;

  /// It refuses, before it reads, a record of more than `limit` bytes, and one that would make all that was
  /// read much larger than the file.
  [[nodiscard]] Bytes read(const std::string& name, std::size_t limit);

  /// A record under the same limits, which may outlive the archive. Unless it is compressed, it stays in the
  /// file, and takes memory only while it is held.
  [[nodiscard]] std::shared_ptr<const TensorBytes> refer_to(const std::string& name, std::size_t limit);

  /// Reads a record under the same limits. `vet` sees each piece as it is decompressed, and may throw to stop
  /// early.
  [[nodiscard]] std::string read_text(const std::string& name, std::size_t limit,
                                      const std::function<void(std::string_view)>& vet);

 private:
  struct Reader;
  class File;

  std::size_t admit(const std::string& name, std::size_t limit);

  std::string path_;
  std::unique_ptr<Reader> reader_;
  std::shared_ptr<const File> file_;
  std::size_t allowance_ = 0;
};

/// The content of an archive of these records.
std::string write_archive(const std::vector<std::pair<std::string, std::string>>& records);

}  // namespace crossref::models
