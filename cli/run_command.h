// The command line: from argv to an exit status.
#pragma once

#include <string>
#include <vector>

#include "commands/options.h"

namespace crossref::cli {

/// `args` is argv without the program. It prints any error, and returns the exit status.
int run_command(const std::vector<std::string>& args, const commands::Caller& caller);

}  // namespace crossref::cli
