// Keeps what a launch overwrites, so that the launch can be run again from the same memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <unordered_set>
#include <vector>

namespace crossref::sim {

/// The bytes of several ranges of memory, by their addresses.
using Contents = std::map<std::byte*, std::vector<std::byte>>;

class SharedUndoLog;

class UndoLog {
 public:
  void clear() { saved_.clear(); }
  /// Call it before the range is written.
  void save(std::byte* place, std::size_t size);

  /// From now on it keeps nothing itself.
  void forward_to(SharedUndoLog& shared) { shared_ = &shared; }
  /// For writes that came after all those of this log.
  void append(SharedUndoLog&& later);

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
  SharedUndoLog* shared_{};
};

/// One log for several threads, whose ranges are either the same or apart. Only the first save of a range
/// counts, since another thread may be writing it by the second.
class SharedUndoLog {
 public:
  void save(std::byte* place, std::size_t size);
  /// Call it when the threads have ended.
  void undo() { log_.undo(); }

 private:
  friend class UndoLog;

  std::mutex mutex_;
  std::unordered_set<std::byte*> places_;
  UndoLog log_;
};

}  // namespace crossref::sim
