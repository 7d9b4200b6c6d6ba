// Keeps a kernel that allocates without end from exhausting the machine and ending the run.
#pragma once

#include <cstdint>

namespace crossref::harness {

/// The resident memory of the process, or zero if it is gone.
int64_t resident_bytes(int process);

/// Whether a worker that has grown by this much must be killed. The limit is 16 tensors of the memory limit
/// plus 1 GiB, and at most three quarters of the machine or container. When the machine is nearly out of
/// memory, it is an eighth of the machine.
bool is_too_much(int64_t bytes);

/// If Linux has to kill a process for memory, it then takes this one and not its parents.
void volunteer_to_be_killed();

}  // namespace crossref::harness
