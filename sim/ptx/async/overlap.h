// How a launch may overlap the kernels before and after it on its stream, which the device and the engine
// work out together. A dependent launch may start once every block of the kernel before it has run
// griddepcontrol.launch_dependents, which is its trigger, or has exited.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "sim/memory/allocation.h"

namespace crossref::sim::ptx {

/// Bytes that an earlier kernel may still be using.
struct UnfinishedUse {
  const ByteSet* bytes{};
  bool writes{}, is_atomic{};
  std::string description;  ///< Such as "kernel scale on stream 2 writes it at scale.cu:4".
};

/// Bytes that a kernel has accessed after the trigger of their block.
struct LateUse {
  ByteSet read, written, atomic;
};

struct Overlap {
  /// For a dependent launch.
  std::function<std::vector<UnfinishedUse>(const Allocation&)> find_unfinished;

  // The engine fills in the rest. Its threads hold the mutex.
  std::mutex mutex;
  std::map<const Allocation*, std::vector<UnfinishedUse>> unfinished;
  std::map<const Allocation*, LateUse> late;
  bool waits_before_trigger{};   ///< So the earlier kernels have finished when the next one starts.
  bool fences_before_trigger{};  ///< So the next one sees the writes that are not late.
};

}  // namespace crossref::sim::ptx
