// The inside of a Module.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "sim/ptx/module.h"
#include "sim/ptx/program.h"

namespace crossref::sim::ptx {

struct Module::Contents {
  struct Entry {
    Kernel kernel;
    Program program;
  };

  std::string text, name;
  Architecture architecture{};
  Syntax syntax;
  std::map<std::string_view, Allocation*> variables;
  std::map<std::string, Entry, std::less<>> kernels;  ///< Those that have been asked for.

  /// Of a function, or of a variable in global or constant memory.
  [[nodiscard]] std::optional<u64> address_of(std::string_view symbol) const;

  /// The innermost line that is the user's: inlined intrinsics and library helpers are passed over. Without
  /// `.loc` directives, it is the line in the PTX.
  [[nodiscard]] SourceLine line_of(const Statement& statement) const;
  /// The lines of the calls through which that line was inlined, from the inside out.
  [[nodiscard]] std::vector<SourceLine> callers_of(const Statement& statement) const;
  /// Whether two statements are one in the source, which the compiler has copied.
  [[nodiscard]] bool same_source(const Statement& one, const Statement& other) const;
};

/// "scale<float>" for a mangled name. A long one loses its innermost template arguments.
std::string readable_name(std::string_view symbol);

}  // namespace crossref::sim::ptx
