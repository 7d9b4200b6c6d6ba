#include "sim/memory/region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <span>
#include <utility>

namespace crossref::sim {
namespace {

constexpr std::size_t chunk_bytes = std::size_t{8} << 20;
constexpr std::size_t chunks_kept = 16;
/// An address that is farther than this from every region is not described as an overrun of one.
constexpr std::size_t far_away = std::size_t{1} << 20;

/// Each thread of a launch has its own shadows, and one limit holds for all.
std::atomic<std::size_t> chunks_mapped;

std::string describe_region(const Region& region) {
  if (region.space == Space::statics) return "a __device__ variable";
  const std::string size = std::to_string(region.size);
  if (region.name.empty()) return "an allocation of " + size + " bytes";
  return region.name + " (" + size + " bytes)";
}

/// The shift of a page that has been forgotten. No access fits its cells.
constexpr unsigned no_cells = 31;

std::size_t cell_count(const ShadowPage& page, unsigned shift) { return ((page.bytes - 1) >> shift) + 1; }

}  // namespace

std::size_t Region::distance(std::uintptr_t address) const {
  return address < begin ? begin - address : address - std::min(address, begin + size);
}

Region make_region(Space space, std::uintptr_t begin, std::size_t size, std::byte* data, std::string name) {
  Region region{.begin = begin, .size = size, .data = data, .space = space, .name = std::move(name)};
  region.pages.reset(static_cast<ShadowPage**>(std::calloc(size / shadow_page_bytes + 1, sizeof(void*))),
                     std::free);
  if (!region.pages) throw std::bad_alloc();
  return region;
}

std::string describe_place(const Region& region, std::size_t offset) {
  if (region.space == Space::statics) return describe_region(region);
  return "byte " + std::to_string(offset) + " of " + describe_region(region);
}

std::string describe_stray(const Region* nearest, std::uintptr_t address) {
  if (nearest == nullptr || nearest->distance(address) > far_away) {
    return address < far_away ? "through a null pointer"
                              : "far from any device memory: the index is wild, or the pointer is the host's";
  }
  if (address < nearest->begin)
    return std::to_string(nearest->begin - address) + " bytes before " + describe_region(*nearest);
  return "at " + describe_place(*nearest, address - nearest->begin);
}

void Shadows::Unmap::operator()(Stamp* chunk) const {
  munmap(chunk, chunk_bytes);
  --chunks_mapped;
}

void Shadows::reset(bool zeroes) {
  pages_.clear();
  chunks_.resize(zeroes ? 0 : std::min(chunks_.size(), chunks_kept));
  chunk_ = used_ = 0;
}

Stamp* Shadows::take(const ShadowPage& page) {
  const std::size_t count = cell_count(page, page.finest);
  if ((used_ + count) * sizeof(Stamp) > chunk_bytes) {
    ++chunk_;
    used_ = 0;
  }
  if (chunk_ >= chunks_.size()) {
    static const std::size_t most_chunks = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2 / chunk_bytes;
    if (chunks_mapped >= most_chunks) throw std::bad_alloc();
    void* chunk = mmap(nullptr, chunk_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED) throw std::bad_alloc();
    // Page faults would otherwise take most of a large launch's time.
    if (chunk_ > 0) madvise(chunk, chunk_bytes, MADV_HUGEPAGE);
    ++chunks_mapped;
    chunks_.emplace_back(static_cast<Stamp*>(chunk));
  }
  used_ += count;
  return chunks_[chunk_].get() + used_ - count;
}

void Shadows::forget(Region& region) {
  for (ShadowPage* page : std::span(region.pages.get(), region.size / shadow_page_bytes + 1)) {
    if (page == nullptr) continue;
    page->shift = no_cells;
    page->has_plain_reads = page->has_strong = false;
  }
}

ShadowPage& Shadows::page(Region& region, std::size_t offset, unsigned shift) {
  ShadowPage*& page = region.pages[offset / shadow_page_bytes];
  if (page == nullptr) {
    const std::size_t rest = region.size - offset / shadow_page_bytes * shadow_page_bytes;
    ShadowPage fresh{.bytes = static_cast<std::uint32_t>(std::min(rest, shadow_page_bytes)),
                     .shift = static_cast<std::uint8_t>(shift),
                     .finest = static_cast<std::uint8_t>(shift),
                     .is_saved = region.space == Space::shared};
    plane(fresh, first_plane);
    page = &pages_.emplace_back(fresh);
  } else if (shift < page->shift) {
    const unsigned before = std::exchange(page->shift, shift);
    const bool has_room = shift >= page->finest;
    if (has_room && before == no_cells) return *page;
    if (!has_room) page->finest = shift;
    for (Stamp*& plane : page->planes) {
      if (plane == nullptr) continue;
      Stamp* finer = has_room ? plane : take(*page);
      for (std::size_t cell = cell_count(*page, shift); cell-- > 0;)
        finer[cell] = plane[cell >> (before - shift)];
      plane = finer;
    }
  }
  return *page;
}

}  // namespace crossref::sim
