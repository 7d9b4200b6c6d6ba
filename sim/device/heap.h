// The virtual GPU's memory.
//
// Addresses come from one reserved range that the host cannot touch, far apart and in rising order. So an
// overrun finds no neighbour, and a stale pointer no new owner. The contents lie elsewhere, at
// Allocation::data. Pinned and managed memory is also mapped at its address.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sim/device/clock.h"
#include "sim/memory/allocation.h"
#include "sim/memory/fault.h"

namespace crossref::sim::device {

inline constexpr std::size_t device_capacity = std::size_t{40} << 30;

enum class MemoryKind : std::uint8_t { device, pinned, managed, registered };
enum class UseKind : std::uint8_t { read, atomic, write };

/// An access that the host has not yet waited for.
struct PendingUse {
  Moment moment;
  UseKind kind{};
  ByteSet bytes;
  SourceLine where;
  std::string by;  ///< Such as "kernel scale on stream 2".
  SourceLine queued_at;
  /// The pages that the host may not touch meanwhile, as offsets from and up to.
  std::vector<std::pair<std::size_t, std::size_t>> guarded;
  bool is_partial{};
  /// The bytes that may still be in use when a dependent launch starts, if a kernel's trigger has decided
  /// that.
  std::optional<ByteSet> late;
};

/// Every Allocation of the device is one of these.
struct Block : Allocation {
  MemoryKind kind{};
  int device{};
  unsigned flags{};
  bool is_variable{};  ///< It belongs to a module, and the program may not free it.
  std::vector<PendingUse> pending;
  /// What kernels have left undefined, and the faults to report if it is read while it is still unset.
  ByteSet undefined;
  std::vector<Fault> undefined_by;
  /// Frees the block when its last holder lets go. PyTorch's tensors have one, which the program holds until
  /// it frees the tensor, and so does each graph that was being captured when the tensor was made.
  std::shared_ptr<void> lease;

  [[nodiscard]] bool is_live() const { return freed_at.empty(); }
  [[nodiscard]] bool holds(std::uint64_t at, std::size_t bytes = 1) const {
    return at - address <= size && bytes <= size - (at - address);
  }
  /// Whether the host reaches it through a mapping of the device's own.
  [[nodiscard]] bool is_mapped() const { return kind == MemoryKind::pinned || kind == MemoryKind::managed; }
};

inline std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
// NOLINTNEXTLINE(performance-no-int-to-ptr)
inline void* pointer_to(std::uint64_t address) { return reinterpret_cast<void*>(address); }

std::size_t page_size();

/// Throws Failure if there is too little memory. `size` is not 0.
Block& allocate(std::size_t size, MemoryKind kind, int device, std::string name);

/// Makes the program's own memory known to the device.
Block& register_host_memory(void* start, std::size_t size);

/// The block stays known as freed at the line in hand, until many others have been freed.
void release(Block& block);

/// Frees what the program has allocated on a device.
void release_all(int device);

/// The block that holds an address, live or freed. For another address of the reserved range, the nearest
/// block.
Block* find_block(std::uint64_t address);

/// Null unless a live block holds the address.
Block* live_block(std::uint64_t address);

/// Whether an address is in the reserved range. It needs no lock.
bool is_reserved(std::uint64_t address);

std::size_t bytes_in_use(int device);

}  // namespace crossref::sim::device
