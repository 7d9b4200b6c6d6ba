#include "reports/results/saved_failures.h"

#include <algorithm>

#include "base/file_bytes.h"
#include "base/files.h"
#include "base/json_input.h"
#include "base/shell.h"
#include "base/text.h"
#include "opinfo/case/case_file.h"

namespace crossref::inline reports {

namespace fs = std::filesystem;

namespace {

/// The large tensors of Python's examples and captured calls are in files that exist only in memory. This
/// saves those that the case names in `folder`, and returns the case with their new paths.
std::string with_side_files_in(const fs::path& folder, const std::string& case_json) {
  if (case_json.find(".safetensors") == std::string::npos) return case_json;
  Case call = parse_cases(case_json, "the failing case").at(0);
  call.args.for_each_tensor([&](const std::string&, TensorSpec& tensor) {
    const std::optional<std::string_view> content =
        tensor.stored ? MemoryFile::find(tensor.stored->file) : std::nullopt;
    if (!content) return;
    const fs::path copy = fs::absolute(folder / fs::path(tensor.stored->file).filename());
    // The name includes a digest of the content, so a file that exists is already right.
    if (std::error_code unknown; !fs::exists(copy, unknown))
      write_file(copy, [&](std::ostream& out) { out << *content; });
    tensor.stored->file = copy;
  });
  return write_case(call);
}

}  // namespace

std::string ReplayCommand::line(const std::string& words, const std::set<std::string>& backends) const {
  std::string all = text("{} {}{}", program, words, flags);
  for (const std::string& backend : backends) all += " --backend " + shell_quote(backend);
  return all;
}

std::string save_failures(Report& report, const fs::path& folder, const ReplayCommand& command) {
  const auto replay = [&](const fs::path& file, const std::set<std::string>& backends) {
    if (command.program.empty())
      return text("give check() the same arguments, and cases={}", dump(file.string()));
    return command.line("replay " + shell_quote(file.string()), backends);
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
    if (command.program.empty()) {
      result.case_json = with_side_files_in(folder, result.case_json);
      for (std::string& later : result.sequel) later = with_side_files_in(folder, later);
    }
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

}  // namespace crossref::inline reports
