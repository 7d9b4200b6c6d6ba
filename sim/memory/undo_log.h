// Keeps what a launch overwrites, so that the launch can be run again from the same memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace crossref::sim {

/// The bytes of several ranges of memory, by their addresses.
using Contents = std::map<std::byte*, std::vector<std::byte>>;

class UndoLog {
 public:
  void clear() { saved_.clear(); }
  /// Call it before the range is written.
  void save(std::byte* place, std::size_t size);

  /// What the saved ranges hold now.
  [[nodiscard]] Contents written() const;
  /// Restores the saved ranges, and empties the log.
  void undo();

 private:
  struct Saved {
    std::byte* place{};
    std::size_t size{};
    std::byte first{};
    std::vector<std::byte> bytes;  ///< Empty if all equal `first`, as in a fresh output.
  };

  std::vector<Saved> saved_;
};

}  // namespace crossref::sim
