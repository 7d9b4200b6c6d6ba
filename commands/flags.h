// The flags of each command. They come from argv, from the `args=` keyword of Python's functions, and from
// pytest's --crossref.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/options.h"

namespace crossref::commands {

/// What to print when there is no command to run.
struct Help {
  std::string text;
  bool was_asked_for = true;  ///< By --help or --version. Otherwise the command is missing.
};

/// Reads a command and its flags into `options`. A flag that can be repeated adds to the list that is there,
/// and any other replaces the value. Throws InputError for bad usage.
std::optional<Help> parse_command_line(std::vector<std::string> args, Options& options);

}  // namespace crossref::commands
