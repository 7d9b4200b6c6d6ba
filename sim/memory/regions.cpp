#include "sim/memory/regions.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace crossref::sim {
namespace {

constexpr std::size_t spare_cells_kept = std::size_t{16} << 20;
/// An address that is farther than this from every region is not described as an overrun of one.
constexpr std::size_t far_away = std::size_t{1} << 20;

std::string describe_region(const Region& region) {
  if (region.space == Space::statics) return "a __device__ variable";
  const std::string size = std::to_string(region.size);
  if (region.name.empty()) return "an allocation of " + size + " bytes";
  return region.name + " (" + size + " bytes)";
}

std::size_t distance(const Region& region, std::uintptr_t address) {
  if (address < region.begin) return region.begin - address;
  return address - std::min(address, region.begin + region.size);
}

}  // namespace

void FreeCells::operator()(Cell* cells) const {
  if (mapped_bytes == 0) return std::free(cells);
  munmap(cells, mapped_bytes);
}

void Regions::reset(const std::vector<Buffer>& buffers, std::size_t shared_guard) {
  shared_guard_ = shared_guard;
  for (Region& region : regions_) keep_shadow(std::move(region.shadow));
  regions_.clear();
  shared_.clear();
  for (const Buffer& buffer : buffers) add(Space::global, buffer.begin, buffer.size, buffer.name);
}

Region& Regions::add(Space space, const void* begin, std::size_t size, std::string name) {
  Region& region = regions_.emplace_back(Region{.begin = reinterpret_cast<std::uintptr_t>(begin),
                                                .size = size,
                                                .space = space,
                                                .name = std::move(name)});
  if (space == Space::shared) shared_.push_back(&region);
  return region;
}

Region* Regions::find(std::uintptr_t address, std::size_t bytes) {
  // Shared variables and their guards lie inside the module's data, so they come first.
  for (Region* region : shared_) {
    if (distance(*region, address) < shared_guard_) return region->holds(address, bytes) ? region : nullptr;
  }
  const auto found = std::ranges::find_if(regions_, [&](const Region& r) { return r.holds(address, bytes); });
  return found == regions_.end() ? nullptr : &*found;
}

std::string Regions::describe_stray(std::uintptr_t address) const {
  if (address < far_away) return "through a null pointer";
  const Region* nearest = nullptr;
  for (const Region& region : regions_) {
    if (region.space != Space::global && region.space != Space::shared) continue;
    if (nearest == nullptr || distance(region, address) < distance(*nearest, address)) nearest = &region;
  }
  if (nearest == nullptr || distance(*nearest, address) > far_away) {
    return "far from any device memory: the index is wild, or the pointer is the host's";
  }
  if (address < nearest->begin) {
    return std::to_string(nearest->begin - address) + " bytes before " + describe_region(*nearest);
  }
  return "at " + describe_place(*nearest, address);
}

void Regions::refine(Region& region, std::uintptr_t address, std::size_t bytes, Time launch_start) {
  // A sparse region starts with the finest cells, since copying them would cost the most.
  const unsigned shift = region.is_sparse() ? 0 : std::countr_zero((address - region.begin) | bytes | 16U);
  const std::size_t count = (region.size >> shift) + 1;
  Shadow finer = take_shadow(count);
  if (region.cells != nullptr) {
    const unsigned split = region.shift - shift;
    for (std::size_t i = 0; i <= region.size >> region.shift; ++i) {
      const Cell& cell = region.cells[i];
      if (std::max(cell.write.time, cell.latest.time) < launch_start) continue;
      std::fill(&finer.cells[i << split], finer.cells.get() + std::min(count, (i + 1) << split), cell);
    }
  }
  // The old shadow is freed and not reused, because its stamps are from this launch.
  region.shadow = std::move(finer);
  region.cells = region.shadow.cells.get();
  region.shift = shift;
}

void Regions::drop_shadows() {
  regions_.clear();
  shared_.clear();
  spare_.clear();
}

Shadow Regions::take_shadow(std::size_t cells) {
  const auto fitting = std::ranges::lower_bound(spare_, cells, {}, &Shadow::capacity);
  if (fitting != spare_.end() && fitting->capacity <= 4 * cells) {
    Shadow shadow = std::move(*fitting);
    spare_.erase(fitting);
    return shadow;
  }
  Shadow shadow{.capacity = cells};
  if (cells >> 31 == 0) {
    shadow.cells.reset(static_cast<Cell*>(std::calloc(cells, sizeof(Cell))));
  } else {
    // The system refuses to reserve so much, and only a few pages will be touched.
    const std::size_t bytes = cells * sizeof(Cell);
    void* pages =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    madvise(pages, bytes, MADV_DONTDUMP);
    shadow.cells = {static_cast<Cell*>(pages), FreeCells{bytes}};
  }
  if (shadow.cells == nullptr) throw std::bad_alloc();
  return shadow;
}

void Regions::keep_shadow(Shadow shadow) {
  if (shadow.cells == nullptr) return;
  const auto place = std::ranges::lower_bound(spare_, shadow.capacity, {}, &Shadow::capacity);
  spare_.insert(place, std::move(shadow));
  std::size_t total = 0;
  std::erase_if(spare_, [&](const Shadow& spare) { return (total += spare.capacity) > spare_cells_kept; });
}

std::string describe_place(const Region& region, std::uintptr_t address) {
  if (region.space == Space::statics) return describe_region(region);
  return "byte " + std::to_string(address - region.begin) + " of " + describe_region(region);
}

}  // namespace crossref::sim
