// Finds accesses that nothing orders: by two streams, or by a stream and the host.
#pragma once

#include <string>

#include "sim/device/heap.h"
#include "sim/ptx/async/overlap.h"

namespace crossref::sim::device {

/// One run of an operation.
struct Turn {
  Moment moment;
  Clock& clock;  ///< What comes before it, and itself.
  int device{};
  std::string by;  ///< Such as "kernel scale on stream 2".
  SourceLine queued_at;
};

/// Reports a race with an earlier access, and remembers this one. `where` may be unknown. A partial use is of
/// some of the bytes, so it races only with a use of them all.
void note_use(const Turn& turn, Block& block, UseKind kind, ByteSet bytes, const SourceLine& where = {},
              bool is_partial = false);

/// Reports the faults of an earlier kernel, if these bytes are among those that it left undefined.
void note_values_read(Block& block, const ByteSet& bytes);

/// What the kernels that a dependent launch need not wait for may still be doing to the block.
std::vector<ptx::UnfinishedUse> unfinished_uses(const Turn& turn, const Block& block);

/// Call it after a kernel's uses have been noted, for the sake of a dependent launch that may follow.
void note_trigger(const Turn& turn, Block& block, ptx::Overlap& overlap);

/// The block that holds the bytes which an operation is about to use. If no live one holds them all, it
/// reports that and returns null.
Block* checked_block(const std::string& by, std::uint64_t address, std::size_t bytes);

/// The host has waited for what the clock holds.
void host_waits_for(const Clock& clock);

/// From now on, the host's access to the reserved range is reported, as is one to pinned or managed memory
/// that a stream is still using. Call it often, because programs install handlers of their own.
void watch_host_accesses();

/// While one exists, the host may use all pinned and managed memory.
class HostTurn {
 public:
  HostTurn();
  ~HostTurn();
  HostTurn(const HostTurn&) = delete;
  HostTurn& operator=(const HostTurn&) = delete;
};

}  // namespace crossref::sim::device
