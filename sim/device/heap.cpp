#include "sim/device/heap.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>

#include "sim/device/report.h"

namespace crossref::sim::device {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::size_t least_mapped_size = 4 * mebibyte, least_lazy_size = 512 * mebibyte;
constexpr std::size_t most_freed_blocks = std::size_t{1} << 16;
constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::atomic<std::uint64_t> range_begin = 0, range_size = 0;

struct Heap {
  std::uint64_t next{};  ///< An offset in the reserved range.
  std::map<std::uint64_t, Block> blocks, registered;
  std::deque<std::uint64_t> freed;
  std::array<std::size_t, most_devices> in_use{};
};

std::size_t whole_pages(std::size_t size) { return (size + page_size() - 1) / page_size() * page_size(); }

void reserve_range() {
  for (std::size_t size = std::size_t{1} << 45; range_size == 0; size /= 2) {
    require(size >= 64 * mebibyte, Error::out_of_memory);
    void* start = mmap(nullptr, size, PROT_NONE, unbacked, -1, 0);
    if (start == MAP_FAILED) continue;
    range_begin = address_of(start);
    range_size = size;
  }
}

Block* block_at_or_below(std::map<std::uint64_t, Block>& blocks, std::uint64_t address) {
  const auto above = blocks.upper_bound(address);
  return above == blocks.begin() ? nullptr : &std::prev(above)->second;
}

/// Leaves a gap on each side that grows with the size. When the range is used up, it starts again from the
/// bottom, and passes over the blocks that it still knows.
std::uint64_t choose_address(std::size_t size) {
  reserve_range();
  Heap& heap = the<Heap>();
  // No power of two, so that an offset which has overflowed is unlikely to meet another block.
  const std::size_t gap = whole_pages(size) + mebibyte + 7 * page_size(), span = whole_pages(size) + 2 * gap;
  for (int wraps = 0; wraps < 3;) {
    if (heap.next + span > range_size) {
      heap.next = 0;
      // Large blocks that were freed may fill the range.
      if (++wraps == 2) {
        for (const std::uint64_t address : std::exchange(heap.freed, {})) heap.blocks.erase(address);
      }
      continue;
    }
    const std::uint64_t begin = range_begin + heap.next;
    const Block* last = block_at_or_below(heap.blocks, begin + span - 1);
    if (last != nullptr && last->address + last->size > begin) {
      heap.next = whole_pages(last->address + last->size - range_begin);
      continue;
    }
    heap.next += span;
    return begin + gap;
  }
  throw Failure{Error::out_of_memory};
}

/// Fills a huge block without touching it, with private copies of one small file.
bool fill_lazily(std::byte* data, std::size_t size, std::byte value) {
  constexpr std::size_t piece = 8 * mebibyte;
  const int file = memfd_create("crossref-fresh", MFD_CLOEXEC);
  const std::vector<std::byte> contents(piece, value);
  bool ok = file >= 0 && write(file, contents.data(), piece) == piece;
  for (std::size_t at = 0; ok && at < size; at += piece) {
    ok = mmap(data + at, std::min(piece, size - at), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) != MAP_FAILED;
  }
  if (file >= 0) close(file);
  return ok;
}

std::byte* map_contents(std::size_t size, int flags) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  require(data != MAP_FAILED, Error::out_of_memory);
  return static_cast<std::byte*>(data);
}

std::byte* device_contents(std::size_t size) {
  const std::byte fresh = the<Process>().fresh_byte;
  std::byte* data = nullptr;
  if (size < least_mapped_size) {
    constexpr std::size_t alignment = 64;
    data = static_cast<std::byte*>(std::aligned_alloc(alignment, (size / alignment + 1) * alignment));
    require(data != nullptr, Error::out_of_memory);
  } else {
    data = map_contents(size, unbacked);
    if (size >= least_lazy_size) {
      if (fill_lazily(data, size, fresh)) return data;
      munmap(data, size);
      throw Failure{Error::out_of_memory};
    }
    madvise(data, size, MADV_HUGEPAGE);
  }
  std::memset(data, static_cast<int>(fresh), size);
  return data;
}

/// The same pages appear twice, so that the device can use them while the host's view is protected.
std::byte* shared_contents(std::size_t size, std::uint64_t address) {
  std::byte* data = map_contents(size, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE);
  if (mremap(data, 0, whole_pages(size), MREMAP_MAYMOVE | MREMAP_FIXED, pointer_to(address)) != MAP_FAILED)
    return data;
  munmap(data, size);
  throw Failure{Error::out_of_memory};
}

}  // namespace

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

Block& allocate(std::size_t size, MemoryKind kind, int device, std::string name) {
  Heap& heap = the<Heap>();
  const bool is_on_device = kind == MemoryKind::device;
  require(size <= device_capacity - (is_on_device ? heap.in_use[device] : 0), Error::out_of_memory);
  const std::uint64_t address = choose_address(size);
  std::byte* data = is_on_device ? device_contents(size) : shared_contents(size, address);
  Block& block = heap.blocks[address];
  block.address = address;
  block.size = size;
  block.data = data;
  block.name = std::move(name);
  block.kind = kind;
  block.device = device;
  if (is_on_device) {
    heap.in_use[device] += size;
  } else {
    // The host's writes cannot be seen.
    block.set.add(0, size);
  }
  return block;
}

Block& register_host_memory(void* start, std::size_t size) {
  Heap& heap = the<Heap>();
  const std::uint64_t address = address_of(start);
  const Block* last = block_at_or_below(heap.registered, address + size - 1);
  require(!is_reserved(address));
  require(last == nullptr || last->address + last->size <= address, Error::already_registered);
  Block& block = heap.registered[address];
  block.address = address;
  block.size = size;
  block.data = static_cast<std::byte*>(start);
  block.name = "the memory registered at " + describe(this_thread().line);
  block.kind = MemoryKind::registered;
  block.set.add(0, size);
  return block;
}

void release(Block& block) {
  Heap& heap = the<Heap>();
  if (block.kind == MemoryKind::registered) {
    heap.registered.erase(std::uint64_t{block.address});
    return;
  }
  if (block.is_mapped()) {
    if (mmap(pointer_to(block.address), block.size, PROT_NONE, unbacked | MAP_FIXED, -1, 0) == MAP_FAILED)
      mprotect(pointer_to(block.address), block.size, PROT_NONE);
  } else {
    heap.in_use[block.device] -= block.size;
  }
  if (block.is_mapped() || block.size >= least_mapped_size) {
    munmap(block.data, block.size);
  } else {
    std::free(block.data);
  }
  block.data = nullptr;
  block.set = {};
  block.pending = std::vector<PendingUse>();
  block.freed_at = this_thread().line.line != 0 ? describe(this_thread().line) : "an unknown line";
  heap.freed.push_back(block.address);
  if (heap.freed.size() > most_freed_blocks) {
    heap.blocks.erase(heap.freed.front());
    heap.freed.pop_front();
  }
}

void release_all(int device) {
  std::vector<Block*> live;
  for (auto& [address, block] : the<Heap>().blocks) {
    if (block.is_live() && !block.is_variable && block.device == device) live.push_back(&block);
  }
  for (Block* block : live) release(*block);
}

Block* find_block(std::uint64_t address) {
  Heap& heap = the<Heap>();
  if (!is_reserved(address)) {
    Block* block = block_at_or_below(heap.registered, address);
    return block != nullptr && block->holds(address) ? block : nullptr;
  }
  Block* below = block_at_or_below(heap.blocks, address);
  const auto above = heap.blocks.upper_bound(address);
  if (above == heap.blocks.end()) return below;
  if (below == nullptr) return &above->second;
  if (below->holds(address)) return below;
  // A gap grows with its block, and the part that is the upper block's may be the larger.
  const bool is_lower = address - (below->address + below->size) <= below->size + mebibyte;
  return is_lower ? below : &above->second;
}

Block* live_block(std::uint64_t address) {
  Block* block = find_block(address);
  return block != nullptr && block->is_live() && block->holds(address) ? block : nullptr;
}

bool is_reserved(std::uint64_t address) { return address - range_begin < range_size; }

std::size_t bytes_in_use(int device) { return the<Heap>().in_use[device]; }

}  // namespace crossref::sim::device
