// A range of memory that a launch may touch, and the shadow that records who touched it last.
#pragma once

#include <array>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "sim/memory/access.h"

namespace crossref::sim {

inline constexpr std::size_t shadow_page_bytes = 4096;

/// The shadow of a page has a cell for every few bytes, and a cell has one stamp in each plane. A plane takes
/// memory only once it is used, and memory that each thread has to itself uses only the first.
enum Plane : std::uint8_t {
  first_plane,        ///< The last plain write, or else a plain read.
  read_planes,        ///< Two more plain reads: the latest, and one that is not ordered before it.
  poll_planes = 3,    ///< Two such strong reads.
  update_planes = 5,  ///< Two such strong writes.
  release_plane = 7,  ///< What the strong writes have released.
  plane_count,
};

struct ShadowPage {
  std::array<Stamp*, plane_count> planes{};
  std::uint32_t bytes{};
  std::uint8_t shift{};   ///< A cell covers 2^shift bytes: as many as the narrowest access so far.
  std::uint8_t finest{};  ///< The planes have room for cells of this shift.
  bool has_plain_reads{}, has_strong{};  ///< Beyond the first plane.
  bool is_saved{};                       ///< The undo log has the page's contents, or need not have them.
};

enum class Space : std::uint8_t {
  global,
  shared,
  statics,   ///< The data of a host library, which holds its __device__ variables.
  constant,  ///< Arguments, literals and constant tables, which have no shadow.
};

struct Region {
  std::uintptr_t begin{};  ///< As kernels see it.
  std::size_t size{};
  std::byte* data{};
  Space space{};
  std::string name;
  /// Its pages, each null until it is accessed. A tensor with a huge stride has millions and uses a few.
  std::shared_ptr<ShadowPage*[]> pages;

  [[nodiscard]] bool holds(std::uintptr_t address, std::size_t bytes) const {
    return address - begin < size && bytes <= size - (address - begin);
  }
  [[nodiscard]] std::size_t distance(std::uintptr_t address) const;
};

Region make_region(Space space, std::uintptr_t begin, std::size_t size, std::byte* data, std::string name);

/// The same memory, with the same shadow, at another address.
inline Region alias_of(Region region, std::uintptr_t begin) {
  region.begin = begin;
  return region;
}

/// "byte 12 of shared 'tile' (64 bytes)"
std::string describe_place(const Region& region, std::size_t offset);
/// "at byte 64 of 'x' (64 bytes)", for an access outside every region. `nearest` may be null.
std::string describe_stray(const Region* nearest, std::uintptr_t address);

/// The memory of one launch's shadows. The next launch reuses it without clearing it, since old stamps have
/// old times. All that takes memory throws std::bad_alloc if the shadows would fill half of the machine's.
class Shadows {
 public:
  /// Forgets every page. With `zeroes`, it also forgets their stamps, as it must when the clock restarts.
  void reset(bool zeroes);

  /// For a region whose stamps are all too old to count. The next access to each page chooses its cells anew,
  /// so one block's narrow accesses do not slow the wide ones of the next.
  static void forget(Region& region);

  /// The page that holds `offset`, with cells of at most 2^shift bytes.
  ShadowPage& page(Region& region, std::size_t offset, unsigned shift);
  Stamp* plane(ShadowPage& page, int plane) {
    if (page.planes[plane] == nullptr) page.planes[plane] = take(page);
    return page.planes[plane];
  }

 private:
  struct Unmap {
    void operator()(Stamp* chunk) const;
  };

  Stamp* take(const ShadowPage& page);

  std::deque<ShadowPage> pages_;
  std::vector<std::unique_ptr<Stamp, Unmap>> chunks_;
  std::size_t chunk_{}, used_{};  ///< The next free stamp.
};

}  // namespace crossref::sim
