#include "harness/backends/build_tools.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/toolchain.h"

namespace crossref::harness {
namespace {

namespace fs = std::filesystem;

Words lines_of(const std::string& output) {
  Words lines;
  std::istringstream stream(output);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

bool is_error(const std::string& line) {
  return line.find("error") != std::string::npos || line.find("undefined reference") != std::string::npos;
}

}  // namespace

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return access(name.c_str(), X_OK) == 0 ? name : "";
  std::istringstream path(std::getenv("PATH") != nullptr ? std::getenv("PATH") : "");
  for (std::string folder; std::getline(path, folder, ':');) {
    const fs::path program = fs::path(folder) / name;
    if (access(program.c_str(), X_OK) == 0) return fs::absolute(program);
  }
  return "";
}

std::string wanted_compiler() {
  const char* chosen = std::getenv("CROSSREF_CXX");
  return chosen != nullptr ? chosen : toolchain::compiler;
}

bool misses_part_of_torch(const Finished& compiler) {
  if (compiler.ok) return false;
  const Words lines = lines_of(compiler.output);
  const auto first = std::ranges::find_if(lines, is_error);
  return first != lines.end() && first->find("torch", first->find("error")) != std::string::npos;
}

void require_success(const Finished& tool, const std::string& what) {
  if (tool.ok) return;
  constexpr std::size_t most_lines = 20, most_columns = 300;
  Words lines = lines_of(tool.output);
  // A template's error comes with pages of candidates.
  if (lines.size() > most_lines && std::ranges::any_of(lines, is_error)) {
    std::erase_if(lines, [](const std::string& line) {
      return !is_error(line) && line.find("required from here") == std::string::npos;
    });
  }
  lines.resize(std::min(lines.size(), most_lines));
  for (std::string& line : lines) line = "  " + line.substr(0, most_columns);
  throw InputError(what + ":\n" + join(lines, "\n"));
}

}  // namespace crossref::harness
