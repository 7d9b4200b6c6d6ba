#include "reports/files.h"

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

void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  require_writable(path);
  std::error_code error;
  // A device, a pipe or a link, such as /dev/stdout, is written through and not replaced.
  const fs::file_status status = fs::symlink_status(path, error);
  const bool replace = !fs::exists(status) || fs::is_regular_file(status);
  const fs::path draft = replace ? fs::path(text("{}.{}.part", path.string(), getpid())) : path;
  std::ofstream out(draft, std::ios::binary);
  if (out) write(out);
  out.close();
  if (out && (!replace || std::rename(draft.c_str(), path.c_str()) == 0)) return;
  const std::string cause = std::strerror(errno);
  if (replace) fs::remove(draft, error);
  cannot_write(path, cause);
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
    result.replay = replay(save(folder, result.op, ".json", result.case_json + "\n"), {result.backend});
    if (culprit != nullptr) culprit->replay = result.replay;
    if (saved.insert(result.case_json).second) all += result.case_json + "\n";
    backends.insert(result.backend);
  }
  return saved.size() > 1 ? replay(save(folder, "all", ".jsonl", all), backends) : "";
}

}  // namespace crossref
