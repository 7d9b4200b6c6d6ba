// Which of a kernel's registers are computed from which, wherever in the kernel that happens. A register is
// named by its offset.
#pragma once

#include <cstdint>
#include <set>
#include <unordered_map>
#include <vector>

namespace crossref::sim::ptx {

struct Dataflow {
  using Registers = std::vector<std::uint32_t>;

  /// The registers of one memory instruction.
  struct Access {
    Registers operands, results;
    bool writes{};
  };

  std::unordered_multimap<std::uint32_t, std::uint32_t> computed_from;
  std::vector<Access> accesses;  ///< By their sites.
  Registers read, guards, compared;
  Registers swapped;  ///< The values that a compare-and-swap expects.

  /// These registers and all that they are computed from. With `through_loads`, a load counts as computing
  /// its results from its address.
  [[nodiscard]] std::set<std::uint32_t> with_inputs(Registers registers, bool through_loads) const;
};

}  // namespace crossref::sim::ptx
