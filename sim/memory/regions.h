// The memory that one launch may touch, and the shadow that records who touched it last.
#pragma once

#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "sim/memory/buffer.h"
#include "sim/memory/ordering.h"

namespace crossref::sim {

/// The last plain write to a piece of memory, and two of the reads and atomics since: the latest, and one
/// that is not ordered before it.
struct Cell {
  Stamp write, latest, earlier;
};

struct FreeCells {
  std::size_t mapped_bytes;  ///< 0 if they are from calloc.
  void operator()(Cell* cells) const;
};

/// Cells that outlive a launch, so that the next need neither map nor clear them.
struct Shadow {
  std::unique_ptr<Cell[], FreeCells> cells{nullptr, FreeCells{0}};
  std::size_t capacity{};
};

enum class Space {
  global,
  shared,
  statics,   ///< __device__ variables
  constant,  ///< Arguments, literals and constant tables, which have no shadow.
};

struct Region {
  std::uintptr_t begin{};
  std::size_t size{};
  Cell* cells{};
  /// A cell covers 2^shift bytes: as many as the narrowest access so far.
  unsigned shift{};
  Space space{};
  bool written{};
  bool has_atomics{};
  std::string name;
  Shadow shadow;

  [[nodiscard]] bool holds(std::uintptr_t address, std::size_t bytes) const {
    return address - begin < size && bytes <= size - (address - begin);
  }
  /// Whether it is too large to copy, and mostly untouched: a module's data, or a tensor with a huge stride.
  [[nodiscard]] bool is_sparse() const { return space == Space::statics || size >> 31 != 0; }
  [[nodiscard]] std::byte* data() const { return reinterpret_cast<std::byte*>(begin); }  // NOLINT
};

class Regions {
 public:
  /// Replaces the last launch's regions with these buffers of global memory. Nothing else may lie within
  /// `shared_guard` bytes of a shared variable.
  void reset(const std::vector<Buffer>& buffers, std::size_t shared_guard);
  Region& add(Space space, const void* begin, std::size_t size, std::string name);

  /// The region that holds the whole access, or null.
  Region* find(std::uintptr_t address, std::size_t bytes);
  /// "at byte 64 of 'x' (64 bytes)", for an access that find() did not place.
  [[nodiscard]] std::string describe_stray(std::uintptr_t address) const;

  /// Gives the region cells that fit an access, keeping what the old ones said.
  void refine(Region& region, std::uintptr_t address, std::size_t bytes, Time launch_start);
  /// Forgets all recorded accesses. Call it when the ordering's clock restarts.
  void drop_shadows();

  [[nodiscard]] const std::vector<Region*>& shared() const { return shared_; }

 private:
  Shadow take_shadow(std::size_t cells);
  void keep_shadow(Shadow shadow);

  std::size_t shared_guard_{};
  std::deque<Region> regions_;
  std::vector<Region*> shared_;
  std::vector<Shadow> spare_;
};

/// "byte 12 of shared 'tile' (64 bytes)"
std::string describe_place(const Region& region, std::uintptr_t address);

}  // namespace crossref::sim
