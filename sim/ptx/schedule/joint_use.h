// What several Machines have done to global memory in one launch, and whether they kept out of each other's
// way. If they did, each has seen the values, and found the faults, that one Machine would have.
#pragma once

#include <map>

#include "sim/ptx/machine.h"

namespace crossref::sim::ptx {

class JointUse {
 public:
  /// Whether the machine writes a byte that those added so far access, or accesses one that they write. Two
  /// atomics do not count.
  [[nodiscard]] bool meets(const Machine& machine) const;
  /// Returns false if the machines are not independent. They may share atomics of the device's scope, which
  /// must have run in the order of their blocks, on memory that was set before the launch.
  [[nodiscard]] bool add(const Machine& machine);
  /// Notes the instructions that have first used each allocation. The lowest `rank` wins.
  void note_instructions(const Machine& machine, u64 rank);

  /// Leaves the machine as if it had made all the accesses.
  void move_to(Machine& machine);

 private:
  struct FirstUser {
    u64 rank{};
    const Instruction* instruction{};
  };
  struct Use {
    ByteSet set, read, written, atomic;
    FirstUser read_by, written_by, atomic_by;
  };

  std::map<Allocation*, Use> uses_;
  bool shares_atomics_{}, has_other_atomics_{};
};

}  // namespace crossref::sim::ptx
