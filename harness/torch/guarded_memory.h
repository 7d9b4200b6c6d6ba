// The CPU allocator of a worker. It fills new memory with a poison byte to reveal unwritten outputs, and
// surrounds it with guard zones to reveal out-of-bounds writes.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace crossref::harness {

inline constexpr std::size_t guard_bytes = 512;

/// All one bits is NaN in every floating dtype. The second poison is a large finite number in each, so that
/// it shows even through a maximum that ignores NaN.
inline constexpr std::byte first_poison{0xff};
inline constexpr std::byte second_poison{0x5a};

struct Allocation {
  const std::byte* begin;
  std::size_t size;
};

/// Makes the guarded allocator LibTorch's CPU allocator.
void install_guarded_allocator();
/// Makes the guarded allocator forward all further allocations to the previous allocator.
void retire_guarded_allocator();

void set_poison(std::byte poison);
std::byte current_poison();

/// Fills new guard zones with a tiny number until set_poison() is next called. An out-of-bounds `+=` would
/// not change either poison value.
void use_tiny_guard_value();

/// Makes larger allocations fail as if memory had run out. With 0, only the machine's memory is the limit.
void limit_allocations(std::size_t bytes);

/// Maps zeroed memory without touching it, with as much again in front to catch an offset that has
/// overflowed. Returns null on failure. Free it with release_memory().
std::byte* map_untouched(std::size_t size);
void release_memory(void* data);

std::vector<Allocation> live_allocations();

struct Damage {
  Allocation allocation;  ///< It may have been freed since.
  std::string where;      ///< For example, "up to 4 bytes past the end".
};

/// The guard zones that were written since the last call, of live and of freed allocations.
std::vector<Damage> take_damage();

/// Describes where the guard zones around `size` bytes at `begin` differ from `poison`, or returns "".
std::string describe_damage(const std::byte* begin, std::size_t size, std::byte poison);

}  // namespace crossref::harness
