#include "sim/ptx/contents.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

namespace crossref::sim::ptx {
namespace {

bool is_library_file(const std::string& path) {
  constexpr std::string_view folders[] = {
      "/cuda/include/",    "/targets/",          "/bin/../include/", "/bin/..//include/",
      "/nvidia/",          "/include/crt/",      "/include/cub/",    "/cccl/",
      "/include/c++/",     "/torch/include/",    "/include/c10/",    "/include/ATen/",
      "/triton/language/", "/_inductor/runtime/"};
  return std::ranges::any_of(folders, [&](auto folder) { return path.find(folder) != std::string::npos; });
}

}  // namespace

std::string readable_name(std::string_view symbol) {
  std::string name(symbol);
  const std::unique_ptr<char, decltype(&std::free)> plain(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
      &std::free);
  if (!plain) return name;
  name = plain.get();
  // Drop the list of parameters, which is the last bracket.
  int depth = 0;
  for (std::size_t i = name.size(); name.ends_with(')') && i-- > 0;) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth != 0) continue;
    name.resize(i);
    break;
  }
  for (const std::string_view start : {"void ", "(anonymous namespace)::"}) {
    if (name.starts_with(start)) name.erase(0, start.size());
  }
  return name;
}

std::optional<u64> Module::Contents::address_of(std::string_view symbol) const {
  if (const auto found = variables.find(symbol); found != variables.end()) return found->second->address;
  const auto found = syntax.function_numbers.find(symbol);
  return found == syntax.function_numbers.end() ? std::nullopt
                                                : std::optional(function_window + found->second);
}

SourceLine Module::Contents::line_of(const Statement& statement) const {
  SourceLine line{name, statement.line};
  for (u32 at = statement.location; at != 0; at = syntax.locations[at].inlined_at) {
    const Location& location = syntax.locations[at];
    const auto file = syntax.files.find(location.file);
    if (file == syntax.files.end() || location.line == 0) continue;
    line = {file->second, static_cast<int>(location.line)};
    if (!is_library_file(line.file)) break;
  }
  return line;
}

bool Module::Contents::same_source(const Statement& one, const Statement& other) const {
  if (one.location == 0 || other.location == 0) return &one == &other;
  u32 a = one.location, b = other.location;
  for (; a != b && a != 0 && b != 0; a = syntax.locations[a].inlined_at, b = syntax.locations[b].inlined_at) {
    const Location &first = syntax.locations[a], &second = syntax.locations[b];
    if (first.file != second.file || first.line != second.line || first.column != second.column) return false;
  }
  return a == b;
}

}  // namespace crossref::sim::ptx
