// A file of a run's messages, written as they arrive, from which a killed run goes on.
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
  using Take = std::function<void(char kind, std::string_view body)>;

  /// Keeps nothing.
  Journal() = default;
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// `identity` is all that the results depend on. With `resume`, it gives that the records of an earlier
  /// run, and adds to them. Throws InputError if the file is no journal, or that of another run.
  void open(const std::filesystem::path& path, const Env& identity, const Take& resume);

  void add(char kind, std::string_view body);
  void flush();

  /// Whether the file is this run's.
  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  /// Why it keeps nothing, or no more. Empty if all is well.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

 private:
  /// The length of the file's sound part.
  std::size_t replay(const Env& identity, const Take& resume) const;
  void give_up(const std::string& cause);

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::string waiting_;
  std::string trouble_;
};

}  // namespace crossref::inline reports
