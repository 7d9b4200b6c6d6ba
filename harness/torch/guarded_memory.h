// The CPU allocator of a worker. It fills fresh memory with a poison byte, so that an unwritten output shows,
// and puts a guard zone of that byte on each side, so that a stray write does.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace crossref::harness {

inline constexpr std::size_t guard_bytes = 512;

/// All ones is NaN in every floating type. The second poison is a large finite number in each, which a
/// maximum that ignores NaN does not ignore.
inline constexpr std::byte first_poison{0xff};
inline constexpr std::byte second_poison{0x5a};

struct Allocation {
  const std::byte* begin;
  std::size_t size;
};

/// Makes it LibTorch's CPU allocator.
void install_guarded_allocator();
/// From here on it hands each allocation to the allocator that there was before.
void retire_guarded_allocator();

void set_poison(std::byte poison);

/// Until the poison is set again, new guard zones hold a tiny number. Either poison would absorb a stray
/// `+=`.
void use_faint_guards();

/// It refuses larger allocations, as LibTorch does when memory runs out. 0 leaves only the machine's limit.
void limit_allocations(std::size_t bytes);

/// Memory that is mapped but not touched, and so holds zeros, with as much again before it for an offset that
/// has wrapped round. Null if it cannot be mapped. release_memory() frees it.
std::byte* map_untouched(std::size_t size);
void release_memory(void* data);

std::vector<Allocation> live_allocations();

struct Damage {
  Allocation allocation;  ///< It may have been freed since.
  std::string where;      ///< "4 bytes past the end"
};

/// The guard zones that were written since the last call, of live and of freed allocations.
std::vector<Damage> take_damage();

/// Where the guard zones around `size` bytes at `begin` differ from `poison`. Empty if they do not.
std::string describe_damage(const std::byte* begin, std::size_t size, std::byte poison);

}  // namespace crossref::harness
