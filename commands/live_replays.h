// The replay commands of `bisect()` of a live module. They run in a new process, which lacks whatever the
// user's program has set up.
#pragma once

#include "commands/options.h"
#include "reports/results/report.h"

namespace crossref::commands {

/// Saves the program's configuration of torch.compile, if anything failed, and has replay commands import it.
void save_compile_config(const Options& options, Report& report);

/// Runs the replay commands, and removes those that pass. `replay_all` is the one that runs every case.
void withdraw_passing_replays(const Options& options, Report& report, std::string& replay_all);

}  // namespace crossref::commands
