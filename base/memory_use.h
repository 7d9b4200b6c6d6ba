// Keeps a kernel that takes memory without end from taking the machine's, and the run with it.
#pragma once

#include <cstdint>

namespace crossref::inline base {

/// Zero if the process is gone.
int64_t resident_bytes(int process);

/// Whether a worker that has grown by this much must go: past sixteen tensors of the memory limit and 1 GiB,
/// past three quarters of the machine or its container, or past an eighth when the machine has little left.
bool is_too_much(int64_t bytes);

/// If Linux has to kill a process for memory, it then takes this one and not its parents.
void volunteer_to_be_killed();

}  // namespace crossref::inline base
