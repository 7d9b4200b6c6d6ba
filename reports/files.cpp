#include "reports/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>

#include "opinfo/input_error.h"
#include "opinfo/json_input.h"
#include "opinfo/random.h"
#include "reference/text.h"
#include "reports/shell.h"

namespace crossref {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, std::string_view cause) {
  throw InputError(text("{}: cannot write the file: {}", path.string(), cause));
}

void write_to(const fs::path& path, const std::function<void(std::ostream&)>& write, const fs::path& name) {
  std::ofstream out(path, std::ios::binary);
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
                      O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)) {}
  ~Draft() {
    if (unnamed_ >= 0) close(unnamed_);
    unlink(name_.c_str());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  [[nodiscard]] std::string path() const { return unnamed_ < 0 ? name_ : text("/proc/self/fd/{}", unnamed_); }

  [[nodiscard]] bool publish() const {
    if (unnamed_ >= 0) {
      unlink(name_.c_str());
      if (linkat(AT_FDCWD, path().c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) != 0) return false;
    }
    return std::rename(name_.c_str(), target_.c_str()) == 0;
  }

 private:
  fs::path target_;
  std::string name_;
  int unnamed_;
};

}  // namespace

std::string file_name(std::string stem, std::string_view extension, const std::string& content) {
  if (const std::size_t colons = stem.find("::"); colons != std::string::npos) stem.replace(colons, 2, ".");
  std::ranges::replace_if(
      stem,
      [](char letter) { return letter != '.' && std::isalnum(static_cast<unsigned char>(letter)) == 0; },
      '_');
  return text("{}-{:012x}{}", stem.substr(0, 100), hash_name(0, content) >> 16, extension);
}

fs::path save(const fs::path& folder, const std::string& stem, std::string_view extension,
              const std::string& content) {
  fs::path path = folder / file_name(stem, extension, content);
  write_file(path, [&](std::ostream& out) { out << content; });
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

void write_file(const fs::path& given, const std::function<void(std::ostream&)>& write) {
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
  if (fs::exists(status)) fs::permissions(draft.path(), status.permissions(), error);
  if (!draft.publish()) cannot_write(given, std::strerror(errno));
}

fs::path cache_folder() {
  const auto variable = [](const char* name) {
    return fs::path(std::getenv(name) != nullptr ? std::getenv(name) : "");
  };
  if (const fs::path own = variable("CROSSREF_CACHE"); !own.empty()) return fs::absolute(own);
  const fs::path common = variable("XDG_CACHE_HOME");
  return fs::absolute((common.empty() ? variable("HOME") / ".cache" : common) / "crossref");
}

std::string save_failures(Report& report, const fs::path& folder, const ReplayCommand& command) {
  const auto replay = [&](const fs::path& file, const std::set<std::string>& backends) {
    if (command.program.empty())
      return text("give check() the same arguments, and cases={}", dump(file.string()));
    std::string line = text("{} replay {}{}", command.program, shell_word(file.string()), command.flags);
    for (const std::string& backend : backends) line += " --backend " + shell_word(backend);
    return line;
  };
  std::string all;
  std::set<std::string_view> saved;
  std::set<std::string> backends;
  for (Result& result : report.results) {
    Culprit* culprit = nullptr;
    if (report.model) {
      const auto found = std::ranges::find(report.model->culprits, result.sample, &Culprit::sample);
      if (found != report.model->culprits.end()) culprit = &*found;
    }
    if ((result.status != Status::fail && culprit == nullptr) || result.case_json.empty()) continue;
    std::string cases = result.case_json + "\n";
    for (const std::string& later : result.sequel) cases += later + "\n";
    result.replay =
        replay(save(folder, result.op, result.sequel.empty() ? ".json" : ".jsonl", cases), {result.backend});
    if (culprit != nullptr) culprit->replay = result.replay;
    if (saved.insert(result.case_json).second) all += cases;
    backends.insert(result.backend);
  }
  return saved.size() > 1 ? replay(save(folder, "all", ".jsonl", all), backends) : "";
}

}  // namespace crossref
