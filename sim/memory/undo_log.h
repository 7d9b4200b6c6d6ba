// Keeps what a launch overwrites, so that the launch can be run again from the same memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace crossref::sim {

/// A copy of a range of memory.
struct Saved {
  std::byte* place{};
  std::vector<std::byte> bytes;
};

/// The bytes of several ranges of memory, by their addresses.
using Contents = std::map<std::uintptr_t, std::vector<std::byte>>;

class UndoLog {
 public:
  void clear() { saved_.clear(); }
  /// Call it before the range is written.
  void save(std::byte* place, std::size_t size) { saved_.push_back({place, {place, place + size}}); }

  /// What the saved ranges hold now.
  [[nodiscard]] Contents written() const;
  /// Restores the saved ranges, and empties the log.
  void undo();

 private:
  std::vector<Saved> saved_;
};

}  // namespace crossref::sim
