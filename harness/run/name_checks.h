// Checks the names in a job against what its backends know. Only the servers have loaded the user's ops.
#pragma once

#include "harness/run/fork_server.h"

namespace crossref::harness {

/// Throws InputError for an op, a spec or an example that no server knows.
void check_op_names(const Job& job, const ForkServers& servers);

/// Throws InputError for a table entry whose backend, op or environment field no server knows.
void check_entries(const Job& job, const ForkServers& servers, const Env& env);

}  // namespace crossref::harness
