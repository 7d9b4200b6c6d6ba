// The instructions that access memory, and the record that one access leaves.
#pragma once

#include <cstdint>

#include "sim/memory/source_lines.h"

namespace crossref::sim {

using Time = std::uint32_t;
using Lanes = std::uint64_t;

/// The threads for which an access is atomic, or a fence has an effect. A plain access has no scope. PTX
/// calls an access with a scope *strong*, and a volatile one is strong too.
enum class Scope : std::uint8_t { none, block, device };

/// What ends an asynchronous access. Until then, not even its own thread comes after it.
enum class Channel : std::uint8_t {
  none,         ///< The access is synchronous.
  copy,         ///< cp.async.wait_group, or an mbarrier that the thread's copies arrive on.
  bulk_read,    ///< cp.async.bulk.wait_group, with or without .read.
  bulk_write,   ///< cp.async.bulk.wait_group without .read.
  product,      ///< wgmma.wait_group.
  transaction,  ///< The phase of the mbarrier that counts its bytes.
};

struct Region;

/// An instruction that accesses memory.
struct Site {
  CallSite address{};
  Region* region{};  ///< Where its last access went.
  Scope scope{};
  Channel channel{};
  bool is_volatile{};
  bool skips_cache{};  ///< It is a plain load that reads from the cache which all blocks share.
  bool updates{};      ///< It reads and writes in one step.
  bool steers{};       ///< What it reads is compared with something, as a flag or a ticket is.
  bool peeks{};        ///< It reads a value in order to compare-and-swap it next.
};

/// Who made an access, and when.
struct Stamp {
  Time time;
  std::uint16_t thread : 10;
  std::uint16_t writes : 1;
  std::uint16_t repeats : 1;   ///< Another thread has written the same value, and nothing orders the two.
  std::uint16_t was_read : 1;  ///< This write has taken the place of a read's stamp.
  std::uint16_t channel_number : 3;
  std::uint16_t site;

  [[nodiscard]] Channel channel() const { return static_cast<Channel>(channel_number); }
};

/// Two accesses to one place that nothing orders.
struct Race {
  const Region* region{};
  std::size_t offset{};  ///< Of the bytes that both touch.
  Stamp now{}, before{};
  bool lacks_acquire{};  ///< A fence before the later access would order the two.
  bool was_awaited{};    ///< The earlier access is asynchronous, and its own thread has waited for it.
  /// The read ran first and found nothing written, so it is meant for this write. It is `now` all the same.
  bool is_early_read{};
};

}  // namespace crossref::sim
