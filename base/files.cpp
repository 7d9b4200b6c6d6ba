#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"

namespace crossref::inline base {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, std::string_view cause) {
  throw InputError(text("{}: cannot write the file: {}", path.string(), cause));
}

/// Opens the file for appending, since /dev/stdout may be a log that already has content.
void write_to(const fs::path& path, const std::function<void(std::ostream&)>& write, const fs::path& name) {
  std::ofstream out(path, std::ios::binary | std::ios::app);
  if (out) write(out);
  out.close();
  if (!out) cannot_write(name, std::strerror(errno));
}

/// A file that takes the place of another once it is whole. Until then it has no name, where the file system
/// allows that, so that a killed process leaves nothing behind.
class Draft {
 public:
  explicit Draft(const fs::path& target)
      : target_(target),
        name_(text("{}.{}.part", target.string(), getpid())),
        unnamed_(open(target.has_parent_path() ? target.parent_path().c_str() : ".",
                      O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)) {
    unlink(name_.c_str());
  }
  ~Draft() {
    if (unnamed_ >= 0) close(unnamed_);
    unlink(name_.c_str());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  [[nodiscard]] std::string path() const { return unnamed_ < 0 ? name_ : text("/proc/self/fd/{}", unnamed_); }

  /// Flushes the file to disk. Otherwise a power cut could leave an empty file in place of the old one.
  [[nodiscard]] bool reach_disk() const {
    const int file = open(path().c_str(), O_WRONLY | O_CLOEXEC);
    const bool is_safe = file < 0 || fdatasync(file) == 0 || errno == EINVAL;
    if (file >= 0) close(file);
    return is_safe;
  }

  [[nodiscard]] bool publish() const {
    if (unnamed_ >= 0) {
      if (linkat(AT_FDCWD, path().c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) != 0) return false;
    }
    return std::rename(name_.c_str(), target_.c_str()) == 0;
  }

 private:
  fs::path target_;
  std::string name_;
  int unnamed_;
};

void put(const fs::path& given, const std::function<void(std::ostream&)>& write, bool is_precious) {
  require_writable(given);
  std::error_code error;
  // A device, a pipe or /dev/stdout is written through and not replaced.
  const bool is_system = given.string().starts_with("/dev/") || given.string().starts_with("/proc/");
  const fs::path target = fs::is_symlink(given, error) && !is_system ? fs::canonical(given, error) : given;
  const fs::path& path = target.empty() ? given : target;
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) return write_to(path, write, given);

  const Draft draft(path);
  write_to(draft.path(), write, given);
  if (is_precious && !draft.reach_disk()) cannot_write(given, std::strerror(errno));
  if (fs::exists(status)) fs::permissions(draft.path(), status.permissions(), error);
  if (!draft.publish()) cannot_write(given, std::strerror(errno));
}

}  // namespace

void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  put(path, write, /*is_precious=*/true);
}

std::string file_name(std::string stem, std::string_view extension, const std::string& content) {
  if (const std::size_t colons = stem.find("::"); colons != std::string::npos)
    stem.erase(colons, 1)[colons] = '.';
  std::ranges::replace_if(
      stem,
      [](char letter) { return letter != '.' && std::isalnum(static_cast<unsigned char>(letter)) == 0; },
      '_');
  return text("{}-{}{}", stem.substr(0, 100), hex_digest(content).substr(0, 12), extension);
}

fs::path save(const fs::path& folder, const std::string& stem, std::string_view extension,
              const std::string& content) {
  fs::path path = folder / file_name(stem, extension, content);
  // These files are not flushed to disk, since a run may save thousands and can make them again.
  put(path, [&](std::ostream& out) { out << content; }, /*is_precious=*/false);
  return path;
}

void require_writable(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) cannot_write(path, "it is a folder");
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  fs::create_directories(folder, error);
  if (error) cannot_write(path, error.message());
  if (access((fs::exists(path, error) ? path : folder).c_str(), W_OK) != 0)
    cannot_write(path, std::strerror(errno));
}

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code unknown;
  const auto plain = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, unknown), unknown);
  };
  return one == other || (!plain(one).empty() && plain(one) == plain(other));
}

fs::path cache_folder() {
  const auto variable = [](const char* name) {
    return fs::path(std::getenv(name) != nullptr ? std::getenv(name) : "");
  };
  if (const fs::path own = variable("CROSSREF_CACHE"); !own.empty()) return fs::absolute(own);
  const fs::path common = variable("XDG_CACHE_HOME");
  return fs::absolute((common.empty() ? variable("HOME") / ".cache" : common) / "crossref");
}

}  // namespace crossref::inline base
