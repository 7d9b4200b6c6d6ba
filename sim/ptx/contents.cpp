#include "sim/ptx/contents.h"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace crossref::sim::ptx {
namespace {

/// Whose a source file is, from the least to the most telling as the place of a fault. A kernel of CUTLASS's
/// may have no line of the user's at all.
enum class Origin : std::uint8_t { primitives, cutlass, user };

Origin origin_of(const std::string& path) {
  constexpr std::string_view primitives[] = {
      "/cuda/include/",    "/targets/",           "/bin/../include/", "/bin/..//include/",
      "/nvidia/",          "/include/crt/",       "/include/cub/",    "/cccl/",
      "/include/c++/",     "/torch/include/",     "/include/c10/",    "/include/ATen/",
      "/triton/language/", "/_inductor/runtime/", "/include/cute/",   "/cutlass/arch/",
      "/cutlass/pipeline/"};
  const auto is_under = [&](std::string_view folder) { return path.find(folder) != std::string::npos; };
  if (std::ranges::any_of(primitives, is_under)) return Origin::primitives;
  return is_under("/include/cutlass/") ? Origin::cutlass : Origin::user;
}

/// The qualified name that a mangled symbol starts with. The demangler refuses a symbol of more than 1,024
/// characters, as those of CUTLASS's kernels are.
std::string leading_name(std::string_view symbol) {
  std::string name;
  std::string_view rest = symbol.substr(symbol.starts_with("_ZN") ? 3 : 2);
  for (;;) {
    std::size_t length = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), length);
    rest.remove_prefix(end - rest.data());
    if (error != std::errc{} || length > rest.size()) break;
    name.append(name.empty() ? "" : "::").append(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  if (name.empty()) return std::string(symbol);
  return rest.starts_with('I') ? name + "<...>" : name;
}

/// `name` with "..." for the template arguments that are nested more than `kept` deep.
std::string with_outer_arguments(std::string_view name, int kept) {
  std::string shorter;
  int depth = 0;
  for (const char letter : name) {
    if (letter == '>') --depth;
    if (depth <= kept) shorter += letter;
    if (letter == '<' && depth++ == kept) shorter += "...";
  }
  return shorter;
}

}  // namespace

std::string readable_name(std::string_view symbol) {
  std::string name(symbol);
  if (!symbol.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (!plain) return leading_name(symbol);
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
  constexpr std::size_t longest = 120;
  for (int kept = 2; kept >= 0 && name.size() > longest; --kept) name = with_outer_arguments(name, kept);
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
  Origin best = Origin::primitives;
  for (u32 at = statement.location; at != 0 && best != Origin::user; at = syntax.locations[at].inlined_at) {
    const Location& location = syntax.locations[at];
    const auto file = syntax.files.find(location.file);
    if (file == syntax.files.end() || location.line == 0) continue;
    const Origin origin = origin_of(file->second);
    if (best != Origin::primitives && origin <= best) continue;
    line = {file->second, static_cast<int>(location.line)};
    best = origin;
  }
  return line;
}

std::vector<SourceLine> Module::Contents::callers_of(const Statement& statement) const {
  std::vector<SourceLine> lines;
  for (u32 at = statement.location; at != 0; at = syntax.locations[at].inlined_at) {
    const Location& location = syntax.locations[at];
    const auto file = syntax.files.find(location.file);
    if (file != syntax.files.end() && location.line != 0 && origin_of(file->second) != Origin::primitives)
      lines.push_back({file->second, static_cast<int>(location.line)});
  }
  const auto own = std::ranges::find(lines, line_of(statement));
  return {own == lines.end() ? own : own + 1, lines.end()};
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
