// A file of a run's events, written as they arrive, from which a killed run can resume.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "reports/results/report.h"

namespace crossref::inline reports {

/// Each record has a checksum, so one that a kill or a full disk has cut short is dropped. A journal that
/// cannot be written costs the run nothing but the chance to resume.
class Journal {
 public:
  using Replay = std::function<void(std::string_view record)>;

  /// A journal that is never opened ignores its records.
  Journal() = default;
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// `identity` is everything that the results depend on. If `resume` is set, it is called with each record
  /// of the earlier run, and new records are appended. Throws InputError if the file is not a journal, or
  /// belongs to another run.
  void open(const std::filesystem::path& path, const Env& identity, const Replay& resume);

  void add(std::string_view record);
  void flush();

  /// Whether the file is this run's.
  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  /// Why the journal cannot be written, or an empty string.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

 private:
  /// Returns the length of the part of the file that is intact and is to be kept.
  std::size_t replay(const Env& identity, const Replay& resume) const;
  void give_up(const std::string& cause);

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::string waiting_;
  std::string trouble_;
};

}  // namespace crossref::inline reports
