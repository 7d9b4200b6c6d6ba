// mbarriers: barriers in shared memory that count arrivals and the bytes of copies, in phases.
#pragma once

#include "sim/ptx/decoder.h"
#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

void decode_mbarrier(Decoder& decoder);
/// cp.async.mbarrier.arrive, after those three words.
void decode_copy_arrival(Decoder& decoder);

/// The mbarrier that a thread names by a generic address. It halts the launch if there is none.
Mbarrier& mbarrier_at(Machine& machine, Warp& warp, int lane, std::uint16_t site, u64 address);

/// Makes the accesses of Channel::transaction that follow at the present time count on the mbarrier.
void count_on(Machine& machine, const Mbarrier& mbarrier, int thread);
/// The thread's copy has delivered its bytes.
void deliver(Machine& machine, Warp& warp, int lane, Mbarrier& mbarrier, u32 bytes);

/// "phase 3 of the mbarrier at ..., which still lacks ...", for a warp whose wait has failed.
std::string describe_stall(const Machine& machine, const WarpState::Stall& stall);

}  // namespace crossref::sim::ptx
