// Runs a tool, without a shell.
#pragma once

#include <string>
#include <vector>

namespace crossref::inline base {

struct Finished {
  bool ok{};
  std::string output;  ///< Standard output and error together, or why the tool did not start.
};

/// Looks command[0] up on PATH, and waits for it to end.
Finished run_process(const std::vector<std::string>& command);

}  // namespace crossref::inline base
